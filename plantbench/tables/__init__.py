"""The tables that all other parts exchange, and the one way in for users' sheets."""
