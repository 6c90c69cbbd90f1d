"""What differs between the tasks and needs no torch: samples, metrics, and the rules for submissions."""

from plantbench.specs.base import Sampling, TaskSpec
from plantbench.specs.detection import DetectionSpec
from plantbench.specs.species import SpeciesSpec
from plantbench.specs.stages import StageSpec

SPECS: dict[str, TaskSpec] = {spec.name: spec for spec in (DetectionSpec(), SpeciesSpec(), StageSpec())}

__all__ = ["SPECS", "Sampling", "TaskSpec"]
