"""The LightningModule for seedling growth stages."""

from typing import Any

from torch import nn

from plantbench.errors import InputError
from plantbench.specs import SPECS
from plantbench.tasks.classification import ClassificationTask, Loss


class StageTask(ClassificationTask):
    """Trains a classifier of frames on a `StageDataModule`, and decodes each pot's frames together.

    It monitors `val/loss`, the cross-entropy of the predictions before decoding.

    Args:
        network: Takes (B, `in_channels`, S, S) crops, and returns (B, `num_classes`) logits. If the datamodule
            has a `window` of T frames, it takes (B, T, `in_channels`, S, S), and (B, T) `hours` if it names that
            argument, and returns (B, T, `num_classes`).
        loss: Takes logits and labels. The default is cross-entropy; `plantbench.losses` has ordinal ones.
        decoder: `path` for the likeliest sequence of stages that never goes back, `paper` for the RGB-D paper's
            filter, or `raw` for each frame's own likeliest stage. It has no effect on training.
        **settings: `mixup` and `cutmix`, as for `ClassificationTask`, and those of `PlantTask`, such as `optimizer`.
    """

    spec = SPECS["stages"]

    def __init__(self, network: nn.Module, loss: Loss | None = None, decoder: str = "path", **settings: Any) -> None:
        if decoder not in ("path", "paper", "raw"):
            raise InputError(f"decoder={decoder} is not one of path, paper, raw.")
        super().__init__(network, loss, **settings)
        self.decoder = decoder

    def predictor_settings(self) -> dict[str, Any]:
        return {"decoder": self.decoder}
