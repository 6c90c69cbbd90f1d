"""One LightningDataModule for each task. Each reads a dataset, splits it, and serves one fold."""

from plantbench.datamodules.base import PlantDataModule
from plantbench.datamodules.detection import DetectionDataModule
from plantbench.datamodules.species import SpeciesDataModule
from plantbench.datamodules.stages import StageDataModule

DATAMODULES: dict[str, type[PlantDataModule]] = {
    kind.spec.name: kind for kind in (DetectionDataModule, SpeciesDataModule, StageDataModule)
}

__all__ = ["DATAMODULES", "DetectionDataModule", "PlantDataModule", "SpeciesDataModule", "StageDataModule"]
