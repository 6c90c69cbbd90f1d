"""From a configuration to a finished run. This is the only package that composes Hydra configs."""
