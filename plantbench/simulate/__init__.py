"""Simulated trays and time-lapses, written in the real layouts."""

from plantbench.simulate.timelapse import simulate_timelapse
from plantbench.simulate.trays import simulate_trays

__all__ = ["simulate_timelapse", "simulate_trays"]
