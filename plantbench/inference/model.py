"""`plantbench.load`: a trained run as an object to call."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import nn

from plantbench.errors import InputError
from plantbench.formats.tree import IMAGES
from plantbench.inference.ensemble import Ensemble, Folds
from plantbench.inference.job import Predicted, PredictionJob
from plantbench.inference.loose_images import LooseImage, LooseImages
from plantbench.inference.prediction import carry_out, new_images
from plantbench.inference.scaling import Scale
from plantbench.predictors.detection import Threshold
from plantbench.runs.folder import Run


class Model:
    """The stored model of one fold, or the mean of several. Get one from `plantbench.load`."""

    def __init__(self, run: Run, ensemble: Ensemble) -> None:
        self.run, self._ensemble = run, ensemble

    def __repr__(self) -> str:
        return f"<{self.run.task} model of {self.run.path}, folds {self._ensemble.folds}>"

    @property
    def classes(self) -> list[str]:
        return self._ensemble.predictor.classes

    @property
    def networks(self) -> list[nn.Module]:
        """Each fold's `nn.Module`, in evaluation mode."""
        return [model.predictor.network for model in self._ensemble.models]

    @property
    def network(self) -> nn.Module:
        """The `nn.Module`. If several folds were loaded, that of the first."""
        return self.networks[0]

    def __call__(
        self,
        images: LooseImage | Iterable[LooseImage],
        *,
        depth: LooseImage | Iterable[LooseImage] | None = None,
        times: Sequence[Any] | None = None,
        pots: Path | str | None = None,
        time_format: str | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Predict, and write nothing.

        Args:
            images: A folder or a time-lapse, as for `predict`. Or one or more images, each a path, a PIL image or a
                (height, width, 3) RGB array. For a stage model, each of those shows one pot.
            depth: For a stage model that uses depth, a 16-bit depth image in millimetres for each of the images.
            times: For a stage model, the time of each image. They are then decoded together as frames of one pot.
            pots: For a time-lapse, its pots.csv if that is not in its folder.
            time_format: How a time-lapse's file names hold the time, such as `%d.%m.%Y_%H-%M`.
            **reading: For a folder, other settings of `plantbench.Reading`, such as `color_bits`.

        Returns:
            The table that `predict` writes as predictions.csv, in the order of the images. Those that are not files
            are named `image-0`, `image-1` and so on, by their position.
        """
        if isinstance(images, str | os.PathLike) and not str(images).lower().endswith(IMAGES):
            if depth is not None or times is not None:
                raise InputError(f"{images}: a folder brings its own depth and times. Leave those arguments out.")
            return self._predict_folder(Path(images).expanduser(), pots, time_format, reading)
        if pots or time_format or reading:
            raise InputError("pots, time_format and the settings for reading are for a folder, not for single images.")
        if self._ensemble.needs_depth != (depth is not None):
            remedy = "needs depth. Give it as depth=[...]" if depth is None else "takes no depth"
            raise InputError(f"The model of {self.run.path} {remedy}.")
        loose = LooseImages(_as_list(images), None if depth is None else _as_list(depth))
        samples = self._ensemble.predictor.loose_samples(loose.table, times)
        return self._ensemble.predict(loose, samples, failures=None)

    def _predict_folder(
        self, path: Path, pots: Path | str | None, time_format: str | None, reading: dict[str, Any]
    ) -> pd.DataFrame:
        tree, settings = new_images(self.run, path, pots, time_format, reading)
        chunks = []

        def keep(name: str, rows: pd.DataFrame) -> None:
            if name == "predictions":
                chunks.append(rows)

        result = Predicted(Path())
        carry_out(PredictionJob(self.run, self._ensemble, tree, result, keep, settings))
        if result.unreadable:
            causes = list(map(str, result.unreadable))
            remedy = "`plantbench.predict` leaves such files out, and lists them."
            raise InputError("\n".join([f"{path}: {len(causes):,} file(s) cannot be used.", *causes[:20], remedy]))
        if not chunks:
            raise InputError(f"{path}: there is nothing to predict. {' '.join(result.notes)}")
        return pd.concat(chunks, ignore_index=True)


def _as_list(images: Any) -> list[LooseImage]:
    is_one_array = isinstance(images, np.ndarray) and (images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4))
    if is_one_array or isinstance(images, str | os.PathLike | Image.Image) or not isinstance(images, Iterable):
        return [images]
    if not (several := list(images)):
        raise InputError("There are no images to predict.")
    return several


def load(
    run: Run | Path | str,
    fold: Folds = 0,
    device: str = "auto",
    *,
    scale: Scale = "auto",
    threshold: Threshold | None = None,
) -> Model:
    """Open a trained run for prediction. This imports the class of its model, so load only runs that you trust.

    Args:
        run: The run, or its folder.
        fold: One fold's model, or the mean of several: a list, or `all`.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        scale: For a detector, how photographs of another size are brought to the scale of its training images: `frame`
            if they show as much ground, `pixels` if their pixels are as fine, or a factor. `auto` tries the first two.
        threshold: For a detector, the score from which plants are counted: one for all classes, or some by name.

    Example:
        >>> load("runs/first")(["a.jpg", pil_image, array])[["id", "predicted"]]
    """
    run = Run(run)
    return Model(run, Ensemble(run, fold, device, scale, threshold))
