"""Weed trays in OPPD's layout, with its quirks and its spread of counts and sizes."""

import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from plantbench.errors import InputError
from plantbench.files import in_threads, json_bytes
from plantbench.formats.images import encode
from plantbench.outputs import Outputs
from plantbench.simulate.drawing import leaf, paint, soil
from plantbench.simulate.folder import simulated_folder
from plantbench.tables.dataset import BOX

# Leaf width, where it is widest, lobes, bend. The codes are real; the shapes only loosely follow them.
_SHAPES = {
    "ALOMY": (0.09, 0.4, 0, 0.3),
    "CHEAL": (0.55, 0.35, 0, 0.0),
    "CAPBP": (0.42, 0.65, 4, 0.0),
    "STEME": (0.6, 0.62, 0, 0.0),
    "GERMO": (0.9, 0.68, 3, 0.0),
    "PLALA": (0.24, 0.55, 0, 0.08),
    "SONOL": (0.5, 0.7, 2, 0.1),
    "POAAN": (0.14, 0.5, 0, 0.1),
    "SONAS": (0.45, 0.7, 3, 0.1),  # never sown on its own: it grows in SONOL's trays
}
# Size and colour when grown ideally, in drought, and short of nutrients.
_CONDITIONS = {"G1": (1.0, (78, 140, 62)), "G2": (0.75, (56, 108, 62)), "G3": (0.85, (128, 148, 60))}
_SIDE = 2540  # of a real tray, in px
_GROWTH = 1.3  # of a leaf's length between two images, at most


@dataclass
class _Plant:
    id: str
    eppo: str | None
    shape: np.ndarray
    place: np.ndarray  # on the full-size tray, from its middle
    emerges: int  # the first image that shows it
    first_length: float
    full_length: float
    angles: np.ndarray
    color: np.ndarray

    def leaves(self, image: int) -> list[np.ndarray]:
        age = image - self.emerges
        length = min(self.first_length * _GROWTH**age, self.full_length * (1 + 0.03 * age))
        width, widest, lobes, bend = self.shape
        return [
            leaf(self.place, angle, length * (1 - 0.06 * n), width, widest, int(lobes), bend * (-1) ** n)
            for n, angle in enumerate(self.angles[: 3 + age // 2])
        ]


def simulate_trays(
    root: Path | str,
    species: int = 4,
    trays: int = 3,
    images: int = 6,
    scale: float = 1.0,
    plants: float = 22,
    layout: str = "oppd",
    seed: int = 0,
) -> Path:
    """Write photographs of trays with a box for each plant, in the layout of OPPD.

    Args:
        root: The folder to write.
        species: The number of species, up to 8.
        trays: The trays of each species.
        images: How often each tray is photographed.
        scale: The size of the images, where 1 gives 4096×3000.
        plants: The median number of plants in a tray.
        layout: `oppd` or `supervisely`.
        seed: The seed of the simulation.
    """
    if not 1 <= species < len(_SHAPES):
        raise InputError(f"species={species}: from 1 to {len(_SHAPES) - 1} species can be simulated.")
    if layout not in ("oppd", "supervisely"):
        raise InputError(f"layout={layout} is not one of oppd, supervisely.")
    root = Path(root)
    outputs = simulated_folder(root)
    if layout == "supervisely":
        outputs.write("meta.json", json_bytes({"classes": [{"title": code, "shape": "rectangle"} for code in _SHAPES]}))

    def write_tray(number: int) -> None:
        generator = np.random.default_rng([seed, number])
        kind, repeat = divmod(number, trays)
        sown, condition = list(_SHAPES)[kind], list(_CONDITIONS)[repeat % 3]
        trial, box = f"T{1 + kind % 2:02d}", f"Box{1 + kind // 2 * trays + repeat:03d}"  # numbers repeat between trials
        growing = _sow(generator, sown, condition, plants, images)
        ground = _tray(generator, round(_SIDE * scale), scale)
        for image in range(images):
            time = datetime(2017, 5, 15, 8) + timedelta(
                days=2 * image, milliseconds=int(generator.integers(8 * 3600_000))
            )
            time = time.replace(microsecond=0) if trial == "T01" else time
            name = f"{trial}_{box}_{time:%Y-%m-%dT%H-%M-%S}-{time.microsecond // 1000:03d}"
            pixels, boxes = _photograph(generator, ground, growing, image, scale)
            if number == 0 and image == images - 1:
                boxes += [(growing[0], [0, 0, 0, 0])]
            record = {"date": time.isoformat(), "trial_id": trial, "box_id": box, "upload_id": 600 + number}
            record["image_id"] = 1000 * number + image
            _write(outputs, layout, name, pixels, record | {"growth_condition": condition}, sown, boxes)

    list(in_threads(write_tray, range(species * trays)))
    outputs.remove_stale()
    return root


def _sow(generator: np.random.Generator, sown: str, condition: str, median: float, images: int) -> list[_Plant]:
    count = int(np.clip(median * generator.lognormal(0, 1.1), 2, 44 * median))
    vigour, color = _CONDITIONS[condition]
    # Crowded plants stay small. In a sparse tray, one may come to fill it.
    usual = vigour * np.clip(430 / np.sqrt(count), 12, 130)
    plants, places = [], np.empty((0, 2))
    for number in range(count):
        giant = number == 0 and count <= median and condition != "G2"
        tries = generator.uniform(-1, 1, (8, 2)) * _SIDE * (0.15 if giant else 0.43)
        place = tries[np.linalg.norm(tries[:, None] - places, axis=2).min(axis=1, initial=_SIDE).argmax()]
        places = np.vstack([places, place])
        code = "SONAS" if sown == "SONOL" and generator.random() < 0.3 else sown
        full = generator.uniform(500, 1200) if giant else usual * generator.lognormal(0, 0.5)
        eppo = str(generator.choice([code + " ", code, "PPPDD ", "PPPMM "], p=[0.86, 0.08, 0.03, 0.03]))
        plants.append(
            _Plant(
                id=f"{eppo}_{uuid.UUID(bytes=generator.bytes(16), version=4)}",
                eppo=None if number == 5 and sown == "ALOMY" and condition == "G1" else eppo,
                shape=np.array(_SHAPES[code]) * [generator.lognormal(0, 0.15), generator.uniform(0.9, 1.1), 1, 1],
                place=place,
                # One tray in three starts bare.
                emerges=int(condition == "G2") + (0 if giant else int(generator.integers(max(1, images // 3)))),
                first_length=max(9, full / _GROWTH ** (0.75 * images)),
                full_length=max(9, full),
                angles=generator.uniform(0, 7) + 2.4 * np.arange(8) + generator.normal(0, 0.2, 8),
                color=np.array(color) * generator.uniform(0.8, 1.2) + generator.normal(0, 6, 3),
            )
        )
    return plants


def _tray(generator: np.random.Generator, side: int, scale: float) -> np.ndarray:
    pixels = soil(generator, side, side, max(5 * scale, 1.5))
    cv2.rectangle(pixels, (0, 0), (side - 1, side - 1), (232, 232, 228), max(2, round(side * 0.08)))
    return pixels


def _photograph(
    generator: np.random.Generator, ground: np.ndarray, plants: list[_Plant], image: int, scale: float
) -> tuple[np.ndarray, list[tuple[_Plant, list[int]]]]:
    size, turn = (np.array([4096, 3000]) * scale).round().astype(int), np.radians(generator.uniform(-4, 4))
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    middle = size / 2 + generator.uniform(-1, 1, 2) * [450, 110] * scale
    tray, boxes = ground.copy(), []
    for plant in sorted(plants, key=lambda plant: -plant.full_length):
        if image < plant.emerges:
            continue
        outlines = [(outline * scale).clip(-len(tray) / 2, len(tray) / 2) for outline in plant.leaves(image)]
        for n, outline in enumerate(outlines):
            paint(tray, outline + len(tray) / 2, plant.color * (0.88 + 0.06 * (n % 4)))
        points = np.concatenate(outlines) @ rotation.T + middle
        boxes.append(
            (
                plant,
                [*np.floor(points.min(axis=0)).astype(int).tolist(), *np.ceil(points.max(axis=0)).astype(int).tolist()],
            )
        )
    tray = cv2.convertScaleAbs(tray, alpha=generator.uniform(0.85, 1.1))
    return cv2.warpAffine(tray, np.c_[rotation, middle - rotation.sum(axis=1) * len(tray) / 2], size.tolist()), boxes


def _write(
    outputs: Outputs, layout: str, name: str, pixels: np.ndarray, record: dict[str, Any], sown: str, boxes: list[Any]
) -> None:
    if layout == "oppd":
        folder = f"DATA/images_full/{sown}"
        plants = [
            {
                "plant_id": plant.id,
                "eppo": plant.eppo,
                "bndbox_id": f"{name}-{n}",
                "bndbox": dict(zip(BOX, box, strict=True)),
            }
            for n, (plant, box) in enumerate(boxes)
        ]
        outputs.write(f"{folder}/{name}.json", json_bytes({"filename": f"{name}.jpg", **record, "plants": plants}))
    else:
        folder = "ds0/img"
        tags = [
            {"name": key, "value": value}
            for key, value in (record | {"eppo": sown}).items()
            if key != "growth_condition"
        ]
        objects = [
            {
                "classTitle": (plant.eppo or "1PLAK").strip(),
                "geometryType": "rectangle",
                "points": {"exterior": [box[:2], box[2:]], "interior": []},
            }
            for plant, box in boxes
        ]
        size = {"height": pixels.shape[0], "width": pixels.shape[1]}
        outputs.write(f"ds0/ann/{name}.jpg.json", json_bytes({"size": size, "tags": tags, "objects": objects}))
    outputs.write(f"{folder}/{name}.jpg", encode(pixels, ".jpg"))
