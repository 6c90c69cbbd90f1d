"""RGB-D time-lapses of seedling trays, with the true onset of every stage."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.files import in_threads
from plantbench.formats.images import encode
from plantbench.outputs import Outputs
from plantbench.phenotyping.pots import pot_grid
from plantbench.simulate.drawing import blotches, paint, soil
from plantbench.simulate.folder import simulated_folder
from plantbench.simulate.hardships import Hardships
from plantbench.simulate.seedlings import LOTS, SPECIES, Seedling
from plantbench.tables.dataset import BOX, PAPER_STAGES
from plantbench.tables.writing import spreadsheet_csv, xlsx_bytes

SOWN = datetime(2022, 4, 4, 9)
_NIGHT = (22, 23, 0, 1, 2, 3, 4, 5)
_CAMERA_MM = 700
_LATE_START = 24  # hours from sowing to the first frame of a hard simulation
_LABEL_ERROR = 1.0  # the standard deviation, in hours, of a hard simulation's noted onsets
_LATER = PAPER_STAGES[1:]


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
    *,
    hard: bool = False,
    slowness: float = 1.0,
    delay_hours: float = 0.0,
    layout: str = "folders",
) -> Path:
    """Write a camera's `color` and `depth` folders for each tray.

    Beside them go `pots.csv`, `samples.xlsx` (pot, lot, sown), `onsets.csv`, and `true_onsets.csv`, which has the hours
    from sowing for every pot.

    Args:
        root: The folder to write.
        trays: The number of trays.
        grid: The rows and columns of pots in a tray.
        days: How long after sowing the time-lapse ends.
        minutes: The time between frames, apart from outages.
        pot_px: The side of a pot in pixels.
        labelled: How many pots have labels. The default is all.
        depth: Whether there are depth frames.
        seed: The seed of the simulation.
        hard: Whether leaves grow over other pots; seedlings fall over, die or are up when filming begins, a day after
            sowing; soil dries, is watered and turns green; the light changes; hands get in the way; trays are bumped;
            and noted onsets are off by about an hour.
        slowness: The factor on the time that seedlings take for everything.
        delay_hours: By how much all of that begins later.
        layout: `folders`; `frames` for the same with neither `pots.csv` nor `onsets.csv`, as an experiment begins;
            or `archive` for the shape in which the RGB-D paper's data is said to come: a zip for each
            trial of two cameras, and zips of labels with a file for each plant.
    """
    if layout not in ("folders", "frames", "archive") or not slowness > 0:
        raise InputError(f"layout={layout} must be folders, frames or archive, and slowness={slowness} above 0.")
    root, generator = Path(root), np.random.default_rng(seed)
    outputs, (rows, columns) = simulated_folder(root), grid
    corners = (np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]]) + 0.25) * pot_px
    tables, films = [], []
    for number in range(trays):
        tray, species = f"tray{number + 1}", list(SPECIES)[number % 3]
        camera = tray if layout != "archive" else f"trial{number // 2 + 1}.zip/{SOWN:%Y-%m-%d}/camera{number % 2 + 1}"
        pots = pot_grid(rows, columns, corners, tray).assign(camera=camera, species=species)
        pots["lot"] = np.array(list(LOTS))[(pots["row"] + pots["column"]) % 3]
        seedlings = [
            Seedling.sown(generator, species, pot.lot, np.array([pot.xmin, pot.ymin]), pot_px)
            for pot in pots.itertuples()
        ]
        for seedling in seedlings if hard else []:
            seedling.make_hard(generator)
        hours = np.arange(_LATE_START if hard else 0, days * 24, minutes / 60)
        outage = generator.uniform(0.2, 0.8) * days * 24
        hours = hours[(hours < outage) | (hours > outage + 5)]
        films.append(
            _Film(pots, seedlings, hours, (hours - delay_hours) / slowness, pot_px, depth, hard, [seed, number])
        )
        onsets = delay_hours + slowness * np.array([each.onsets for each in seedlings])
        tables.append(pots.join(pd.DataFrame(onsets, columns=_LATER)))
    pots = pd.concat(tables, ignore_index=True).replace(np.inf, np.nan)
    if layout != "frames":
        outputs.write("pots.csv", spreadsheet_csv(pots[["pot", "tray", "camera", "species", *BOX]]))
    outputs.write("true_onsets.csv", spreadsheet_csv(pots[["pot", "lot", *_LATER]]))
    outputs.write("samples.xlsx", xlsx_bytes({"pots": pots[["pot", "lot"]].assign(sown=SOWN)}))
    noted = pots.iloc[np.sort(generator.permutation(len(pots))[:labelled])].copy()
    if hard:
        noted[_LATER] = np.sort(
            noted[_LATER] + generator.normal(0, _LABEL_ERROR, (len(noted), len(_LATER))), axis=1
        ).clip(0.1)
    if layout == "archive":
        _write_archive(outputs, films, noted)
    else:
        for film in films:
            for name, data in film.files():
                outputs.write(f"{film.camera}/{name}", data, durable=False)
    if layout == "folders":
        times = {
            stage: SOWN + pd.to_timedelta(noted[stage].where(noted[stage] < days * 24), "h").dt.round("s")
            for stage in _LATER
        }
        outputs.write("onsets.csv", spreadsheet_csv(noted[["pot"]].assign(**times)))
    outputs.remove_stale()
    return root


def _write_archive(outputs: Outputs, films: list[_Film], noted: pd.DataFrame) -> None:
    for trial in dict.fromkeys(film.camera.partition("/")[0] for film in films):
        with outputs.writing(trial) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for film in (film for film in films if film.camera.startswith(f"{trial}/")):
                for name, data in film.files():
                    archive.writestr(f"{film.camera.partition('/')[2]}/{name}", data)
    for film in films:
        trial, _, camera = film.camera.split("/")
        frames = pd.DataFrame({"image": [_name("color", _time_of(hours)) for hours in film.hours]})
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for _, pot in noted[noted["camera"] == film.camera].iterrows():
                codes = (film.hours[:, None] >= pot[_LATER].to_numpy(float)).sum(axis=1)
                archive.writestr(f"{pot['pot'].partition('-')[2]}.csv", spreadsheet_csv(frames.assign(label=codes)))
        outputs.write(f"labels/{trial.removesuffix('.zip')}_{camera}.zip", buffer.getvalue())


def _time_of(hours: float) -> datetime:
    return SOWN + timedelta(hours=float(hours))


def _name(channel: str, time: datetime) -> str:
    return f"{channel}_{time:%Y-%m-%d_%H-%M-%S}.png"


@dataclass
class _Film:
    """One camera's frames of one tray."""

    pots: pd.DataFrame
    seedlings: list[Seedling]
    hours: np.ndarray
    ages: np.ndarray  # the seedlings' own hours at each frame
    pot_px: int
    depth: bool
    hard: bool
    seed: list[int]

    @property
    def camera(self) -> str:
        return self.pots["camera"].iloc[0]

    def files(self) -> Iterator[tuple[str, bytes]]:
        generator, pot_px = np.random.default_rng(self.seed), self.pot_px
        width, height = (int(self.pots[side].max()) + pot_px // 4 for side in ("xmax", "ymax"))
        ground = soil(generator, width, height, pot_px / 36)
        # Soil is uneven, pots are filled to different heights, and the camera is not quite level.
        floor = _CAMERA_MM + generator.uniform(-40, 40) + 1.2 * blotches(generator, width, height, pot_px / 6)
        floor = floor + np.linspace(-8, 8, width, dtype=np.float32)
        for xmin, ymin, xmax, ymax in self.pots[BOX].to_numpy().tolist():
            floor[ymin:ymax, xmin:xmax] += generator.normal(0, 4)
            cv2.rectangle(ground, (xmin, ymin), (xmax, ymax), (32, 32, 34), max(1, pot_px // 24))
        hardships = Hardships(generator, self.pots, (width, height), self.hours, pot_px) if self.hard else None
        for files in in_threads(lambda number: self._frame(number, ground, floor, hardships), range(len(self.hours))):
            yield from files.items()

    def _frame(
        self, number: int, ground: np.ndarray, floor: np.ndarray, hardships: Hardships | None
    ) -> dict[str, bytes]:
        generator, hours, pot_px = np.random.default_rng([*self.seed, number]), self.hours[number], self.pot_px
        time, (height, width) = _time_of(hours), floor.shape
        color = hardships.soil(ground, hours) if hardships else ground.copy()
        raised = np.zeros((height, width), np.float32)
        parts = [part for seedling in self.seedlings for part in seedling.parts(self.ages[number])]
        for outline, tint, millimetres in sorted(parts, key=lambda part: part[2]):
            paint(color, outline, tint)
            paint(raised, outline, millimetres)
        is_night = time.hour in _NIGHT
        light = np.float32(0.01 if is_night else generator.uniform(0.8, 1.15))
        if hardships:
            color, raised, floor = (hardships.as_it_stands(plane, hours) for plane in (color, raised, floor))
            if not is_night:
                hardships.maybe_add_hand(generator, color, raised)
        lit = color * light * (hardships.light(hours) if hardships else np.float32(1))
        noisy = lit + 3 * generator.standard_normal(color.shape, np.float32)
        files = {f"color/{_name('color', time)}": encode(noisy.clip(0, 255).astype(np.uint8), ".png")}
        if self.depth:
            seen = floor - cv2.GaussianBlur(raised, (0, 0), pot_px / 64) + 1.2 * blotches(generator, width, height, 2)
            # A stereo camera loses the soil beside a leaf, and patches elsewhere.
            shadow = (np.roll(raised, 2, axis=1) - raised > 12) & (generator.random(raised.shape) < 0.7)
            seen[shadow | (blotches(generator, width, height, pot_px / 10) > 1.7)] = 0
            time += timedelta(seconds=int(generator.integers(3)))  # The two streams are not stamped together.
            files[f"depth/{_name('depth', time)}"] = encode(seen.round().astype(np.uint16), ".png")
        return files
