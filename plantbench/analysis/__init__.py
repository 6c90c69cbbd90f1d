"""The commands that need no model."""
