"""The LightningModule for species classification."""

from plantbench.specs import SPECS
from plantbench.tasks.classification import ClassificationTask


class SpeciesTask(ClassificationTask):
    """Trains a classifier on a `SpeciesDataModule`. It monitors `val/loss`, the cross-entropy of the predictions.

    Args:
        network: Takes (B, 3, S, S) images from 0 to 1, and returns (B, `num_classes`) logits.
        loss: Takes logits and labels. The default is cross-entropy.
        **settings: `mixup` and `cutmix`, as for `ClassificationTask`, and those of `PlantTask`, such as `optimizer`.
    """

    spec = SPECS["species"]
