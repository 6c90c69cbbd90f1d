"""Plain networks. docs/models.md gives the contract that each meets."""
