"""Frozen benchmarks, submissions and leaderboards."""
