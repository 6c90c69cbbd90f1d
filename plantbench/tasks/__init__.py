"""One LightningModule for each task. Each trains any network that meets the contract in docs/models.md."""

from plantbench.tasks.base import PlantTask
from plantbench.tasks.detection import DetectionTask
from plantbench.tasks.species import SpeciesTask
from plantbench.tasks.stages import StageTask

TASKS: dict[str, type[PlantTask]] = {kind.spec.name: kind for kind in (DetectionTask, SpeciesTask, StageTask)}

__all__ = ["TASKS", "DetectionTask", "PlantTask", "SpeciesTask", "StageTask"]
