"""A network with its classes and preprocessing, which turns batches into the predictions table.

Validation, testing and `plantbench predict` all go through these classes. They do not import Lightning.
"""

from plantbench.predictors.base import Predictor
from plantbench.predictors.detection import DetectionPredictor
from plantbench.predictors.species import SpeciesPredictor
from plantbench.predictors.stages import StagePredictor

PREDICTORS: dict[str, type[Predictor]] = {
    kind.task: kind for kind in (DetectionPredictor, SpeciesPredictor, StagePredictor)
}

__all__ = ["PREDICTORS", "DetectionPredictor", "Predictor", "SpeciesPredictor", "StagePredictor"]
