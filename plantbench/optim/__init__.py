"""The optimisers and learning-rate schedules of the stock recipes. All are ordinary torch classes."""

from plantbench.optim.muon import Muon
from plantbench.optim.schedules import ConstantSchedule, CosineSchedule, PlateauSchedule, StepSchedule

__all__ = ["ConstantSchedule", "CosineSchedule", "Muon", "PlateauSchedule", "StepSchedule"]
