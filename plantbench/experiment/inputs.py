"""What a fold's network is fed: its preprocessing, and the cached pixels or features of its parts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
import xxhash
from filelock import FileLock

from plantbench.datamodules.cache import Pixels, load_arrays, save_arrays
from plantbench.datamodules.pyramid import fit_pyramid
from plantbench.datamodules.sources import CutOuts, PotCrops, Scenes, Source, fitted_size
from plantbench.errors import InputError
from plantbench.experiment.networks import PREDICTORS, build_network, on_device
from plantbench.experiment.study import Study
from plantbench.files import digest, progress
from plantbench.models.classifiers import FrozenBackbone
from plantbench.splits import ids_in
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth
from plantbench.tasks.hardware import Hardware
from plantbench.tasks.predictors import Part, Predictor, SpeciesPredictor


class Inputs:
    """Opened once for all of a study's folds."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._ids = pd.Index(study.truth.samples["id"])
        self._pixels: dict[Source, Pixels] = {}
        self._known_features: dict[str, np.ndarray] = {}

    def truth(self, fold: int, part: str) -> Truth:
        return self.study.truth.only(ids_in(self.study.folds, fold, part))

    def preprocessing(self, training: Truth) -> tuple[Source, dict[str, Any]]:
        """The source, and the predictor's own settings. Only the training part has a say in either."""
        settings, data = self.study.settings, self.study.settings.data
        size = data.size or fitted_size(training.table)
        if training.task == "species":
            return CutOuts(size), {}
        if training.task == "stages":
            depth = data.depth_as if data.depth and "depth" in training.table else None
            return PotCrops(size, depth), {"decoder": settings.decoder}
        plants = training.table.dropna(subset="label").query("not crowd")
        if plants.empty:
            raise InputError(f"{self.study.root}: a fold's training part has no plants. Use fewer folds, or more data.")
        if data.sides:
            return Scenes(sides=tuple(data.sides)), {}
        scale, pyramid = fit_pyramid(plants[BOX].to_numpy(float), size, data.plant_px)
        return Scenes(scale), {"crop": pyramid.crop, "levels": pyramid.levels}

    def seed(self, fold: int) -> int:
        return int(np.random.SeedSequence([self.study.settings.seed, fold]).generate_state(1)[0])

    def new_predictor(self, fold: int, hardware: Hardware) -> Predictor:
        """The untrained network. It has outputs only for the classes that it will see: a test label changes nothing."""
        settings, training = self.study.settings, self.truth(fold, "train")
        source, options = self.preprocessing(training)
        present = set(training.table["label"].dropna().unique())
        known = [name for name in training.classes if name in present or training.task == "stages"]
        torch.manual_seed(self.seed(fold))
        network = build_network(settings.model, len(known), source)
        if getattr(source, "depth", None) == "raw" and not getattr(network, "keeps_input_in_float32", False):
            hardware = Hardware(hardware.device, "32-true")
        return PREDICTORS[training.task](
            on_device(network, hardware), source, training.classes, known, hardware, **options
        )

    def pixels(self, source: Source) -> Pixels:
        if source not in self._pixels:
            self._pixels[source] = Pixels(source, self.study.root, self.study.truth.samples, self.study.settings.cache)
        return self._pixels[source]

    def items(self, predictor: Predictor) -> Pixels | np.ndarray:
        pixels = self.pixels(predictor.source)
        if isinstance(predictor.network, FrozenBackbone) and type(predictor) is SpeciesPredictor:
            return self._features(pixels, predictor, predictor.network)
        return pixels

    def part(self, truth: Truth, items: Pixels | np.ndarray) -> Part:
        return Part(truth, items, self._ids.get_indexer(truth.samples["id"]))

    @torch.no_grad()
    def _features(self, pixels: Pixels, predictor: SpeciesPredictor, network: FrozenBackbone) -> np.ndarray:
        weights = xxhash.xxh3_128()
        for value in network.frozen.state_dict().values():
            weights.update(value.cpu().contiguous().numpy().tobytes())
        key = digest([pixels.key, weights.hexdigest(), self.study.settings.model, predictor.hardware.precision])
        path = self.study.settings.cache.path / "features" / f"{key}.npz"
        if key in self._known_features:
            return self._known_features[key]
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not (stored := load_arrays(path)):
                items = (pixels[row] for row in progress(range(len(pixels)), "Computing features"))
                with predictor.hardware.autocast():
                    blocks = [network.frozen(inputs).float().cpu() for _, inputs in predictor.batches(items)]
                save_arrays(path, **(stored := {"features": torch.cat(blocks).numpy()}))
        self._known_features = {key: stored["features"]}
        return stored["features"]
