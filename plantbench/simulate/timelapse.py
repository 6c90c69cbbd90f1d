"""RGB-D time-lapses of seedling trays, with the true onset of every stage."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from plantbench.files import in_threads
from plantbench.formats.images import encode
from plantbench.outputs import Outputs
from plantbench.phenotyping.pots import pot_grid
from plantbench.simulate.drawing import blotches, leaf, paint, soil
from plantbench.simulate.folder import simulated_folder
from plantbench.tables.dataset import BOX, PAPER_STAGES
from plantbench.tables.writing import spreadsheet_csv, xlsx_bytes

SOWN = datetime(2022, 4, 4, 9)
# Cotyledon length as a share of the pot, its width as a share of that, height in mm, colour.
_SPECIES = {
    "rapeseed": (0.25, 0.95, 22, (84, 142, 72)),
    "tomato": (0.3, 0.36, 18, (70, 128, 58)),
    "bean": (0.42, 0.7, 36, (104, 156, 66)),
}
# A lot's median hours to emergence, and the share of its seeds that ever emerge.
_LOTS = {"early": (56, 0.92), "middle": (68, 0.85), "late": (82, 0.7)}
_NIGHT = (22, 23, 0, 1, 2, 3, 4, 5)
_CAMERA_MM = 700


@dataclass
class _Seedling:
    species: str
    onsets: np.ndarray  # hours from sowing to stages 1, 2 and 3; infinite if it never emerges
    place: np.ndarray
    angle: float
    size: float  # of a pot, in px, times the seedling's vigour
    color: np.ndarray

    def parts(self, hours: float) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """Each visible part's outline, colour, and height in mm."""
        appears, opens, leafs = self.onsets
        if hours < appears:
            return []
        length, width, height, _ = _SPECIES[self.species]
        length *= self.size
        angle = self.angle + 0.12 * np.sin(hours / 3 + self.angle)
        if hours < opens:
            grown = (hours - appears) / (opens - appears)
            hook = leaf(self.place, angle, length * (0.3 + 0.35 * grown), 0.6, bend=0.3)
            return [(hook, self.color * [1.5 - 0.4 * grown, 1.15, 1.2], height * (0.2 + 0.35 * grown))]
        grown = 1 - np.exp(-(hours - opens) / 30)
        height *= 0.6 + 0.6 * grown
        parts = [
            (leaf(self.place, angle + turn, length * (0.55 + 0.75 * grown), width, 0.6), self.color, height)
            for turn in (0, np.pi)
        ]
        if hours >= leafs:
            grown = 1 - np.exp(-(hours - leafs) / 40)
            first = leaf(self.place, angle + np.pi / 2, length * (0.45 + 1.2 * grown), 0.6, lobes=2)
            parts.append((first, self.color * [0.8, 1.05, 0.8], height + 6 + 10 * grown))
        return parts


def simulate_timelapse(
    root: Path | str,
    trays: int = 3,
    grid: tuple[int, int] = (4, 6),
    days: float = 7,
    minutes: float = 120,
    pot_px: int = 48,
    labelled: int | None = None,
    depth: bool = True,
    seed: int = 0,
) -> Path:
    """Write a camera's `color` and `depth` folders for each tray.

    Beside them go `pots.csv`, `samples.xlsx` (pot, lot, sown), `onsets.csv`, and `true_onsets.csv`, which has the hours
    from sowing for every pot.

    Args:
        root: The folder to write.
        trays: The number of trays.
        grid: The rows and columns of pots in a tray.
        days: How long the time-lapse lasts.
        minutes: The time between frames, apart from outages.
        pot_px: The side of a pot in pixels.
        labelled: How many pots `onsets.csv` lists. The default is all.
        depth: Whether there are depth frames.
        seed: The seed of the simulation.
    """
    root, generator = Path(root), np.random.default_rng(seed)
    outputs = simulated_folder(root)
    rows, columns = grid
    corners = (np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]]) + 0.25) * pot_px
    tables = []
    for number in range(trays):
        tray, species = f"tray{number + 1}", list(_SPECIES)[number % 3]
        pots = pot_grid(rows, columns, corners, tray).assign(camera=tray, species=species)
        pots["lot"] = np.array(list(_LOTS))[(pots["row"] + pots["column"]) % 3]
        seedlings = [
            _sow(generator, species, pot.lot, np.array([pot.xmin, pot.ymin]), pot_px) for pot in pots.itertuples()
        ]
        hours = np.arange(0, days * 24, minutes / 60)
        outage = generator.uniform(0.2, 0.8) * days * 24
        _film(
            outputs,
            tray,
            pots,
            seedlings,
            hours[(hours < outage) | (hours > outage + 5)],
            pot_px,
            depth,
            [seed, number],
        )
        tables.append(pots.join(pd.DataFrame([each.onsets for each in seedlings], columns=PAPER_STAGES[1:])))
    pots, later = pd.concat(tables, ignore_index=True).replace(np.inf, np.nan), PAPER_STAGES[1:]
    outputs.write("pots.csv", spreadsheet_csv(pots[["pot", "tray", "camera", "species", *BOX]]))
    outputs.write("true_onsets.csv", spreadsheet_csv(pots[["pot", "lot", *later]]))
    outputs.write("samples.xlsx", xlsx_bytes({"pots": pots[["pot", "lot"]].assign(sown=SOWN)}))
    noted = pots.iloc[np.sort(generator.permutation(len(pots))[:labelled])]
    times = {
        stage: SOWN + pd.to_timedelta(noted[stage].where(noted[stage] < days * 24), "h").dt.round("s")
        for stage in later
    }
    outputs.write("onsets.csv", spreadsheet_csv(noted[["pot"]].assign(**times)))
    outputs.remove_stale()
    return root


def _sow(generator: np.random.Generator, species: str, lot: str, corner: np.ndarray, pot_px: int) -> _Seedling:
    median, viable = _LOTS[lot]
    appears = median * np.exp(generator.logistic(0, 1 / 12)) if generator.random() < viable else np.inf
    return _Seedling(
        species,
        onsets=appears + np.cumsum([0, *(np.array([22, 50]) * generator.lognormal(0, 0.2, 2))]),
        place=corner + pot_px * generator.uniform(0.32, 0.68, 2),
        angle=generator.uniform(0, 2 * np.pi),
        size=pot_px * generator.lognormal(0, 0.12),
        color=np.array(_SPECIES[species][3]) * generator.uniform(0.85, 1.15),
    )


def _film(
    outputs: Outputs,
    tray: str,
    pots: pd.DataFrame,
    seedlings: list[_Seedling],
    hours: np.ndarray,
    pot_px: int,
    depth: bool,
    seed: list[int],
) -> None:
    generator = np.random.default_rng(seed)
    width, height = (int(pots[side].max()) + pot_px // 4 for side in ("xmax", "ymax"))
    ground = soil(generator, width, height, pot_px / 36)
    # Soil is uneven, pots are filled to different heights, and the camera is not quite level.
    floor = _CAMERA_MM + generator.uniform(-40, 40) + 1.2 * blotches(generator, width, height, pot_px / 6)
    floor = floor + np.linspace(-8, 8, width, dtype=np.float32)
    for xmin, ymin, xmax, ymax in pots[BOX].to_numpy().tolist():
        floor[ymin:ymax, xmin:xmax] += generator.normal(0, 4)
        cv2.rectangle(ground, (xmin, ymin), (xmax, ymax), (32, 32, 34), max(1, pot_px // 24))

    def write_frame(number: int) -> None:
        generator, time = np.random.default_rng([*seed, number]), SOWN + timedelta(hours=float(hours[number]))
        color, raised = ground.copy(), np.zeros((height, width), np.float32)
        parts = [part for seedling in seedlings for part in seedling.parts(hours[number])]
        for outline, tint, millimetres in sorted(parts, key=lambda part: part[2]):
            paint(color, outline, tint)
            paint(raised, outline, millimetres)
        light = 0.01 if time.hour in _NIGHT else generator.uniform(0.8, 1.15)
        noisy = color * np.float32(light) + 3 * generator.standard_normal(color.shape, np.float32)
        outputs.write(
            f"{tray}/color/color_{time:%Y-%m-%d_%H-%M-%S}.png",
            encode(noisy.clip(0, 255).astype(np.uint8), ".png"),
        )
        if depth:
            seen = floor - cv2.GaussianBlur(raised, (0, 0), pot_px / 64) + 1.2 * blotches(generator, width, height, 2)
            # A stereo camera loses the soil beside a leaf, and patches elsewhere.
            shadow = (np.roll(raised, 2, axis=1) - raised > 12) & (generator.random(raised.shape) < 0.7)
            seen[shadow | (blotches(generator, width, height, pot_px / 10) > 1.7)] = 0
            time += timedelta(seconds=int(generator.integers(3)))  # the two streams are not stamped together
            outputs.write(
                f"{tray}/depth/depth_{time:%Y-%m-%d_%H-%M-%S}.png", encode(seen.round().astype(np.uint16), ".png")
            )

    list(in_threads(write_frame, range(len(hours))))
