"""From a configuration to a finished run, and from a run to predictions."""
