"""A frozen backbone's features, which are computed once and then serve every fold and run."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch import nn

from plantbench.files import CANNOT_WRITE, digest, progress
from plantbench.hardware import Hardware
from plantbench.predictors.classification import crop_batches
from plantbench.preprocessing.cache import Pixels, load_arrays, locked, save_arrays
from plantbench.preprocessing.sources import CutOuts


@torch.no_grad()
def cached_features(
    pixels: Pixels, source: CutOuts, backbone: nn.Module, hardware: Hardware, cache: Path
) -> np.ndarray:
    """(samples, width) float32."""
    weights = xxhash.xxh3_128()
    for value in backbone.state_dict().values():
        weights.update(value.cpu().contiguous().numpy().tobytes())
    key = digest([pixels.key, weights.hexdigest(), repr(backbone), hardware.precision])
    path = cache / "features" / f"{key}.npz"
    with locked(path):
        if stored := load_arrays(path):
            return stored["features"]
        backbone.to(hardware.device)
        items = ((row, pixels[row]) for row in progress(range(len(pixels)), "Computing features"))
        with hardware.autocast():
            batches = crop_batches(items, source, hardware.device)
            features = torch.cat([backbone(batch.inputs(hardware.device)).float().cpu() for batch in batches]).numpy()
        with suppress(*CANNOT_WRITE):
            save_arrays(path, features=features)
    return features
