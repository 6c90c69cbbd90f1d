"""`plantbench pots`: where the pots are in a time-lapse's frames."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from plantbench.commands.pots_file import add_pots
from plantbench.errors import InputError, listed
from plantbench.formats import require_images
from plantbench.formats.images import encode, header, is_dark, read_color
from plantbench.formats.reading import read_bytes
from plantbench.formats.timelapse import list_frames
from plantbench.formats.tree import OVERLAY, Tree
from plantbench.outputs import Outputs
from plantbench.phenotyping.pots import pot_grid
from plantbench.reports.pictures import color_of, overlay
from plantbench.tables.dataset import BOX, Fault, Reading
from plantbench.tables.points import points


def pots(
    path: Path | str,
    grid: str | Sequence[str],
    corners: str | Sequence[str],
    out: Path | str | None = None,
    trays: Sequence[str] = (),
    camera: str | None = None,
    time_format: str | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Write `pots.csv` and a numbered overlay for one camera. The file's other trays and cameras are kept.

    Args:
        path: The time-lapse.
        grid: Rows by columns, like `7x12`, for all trays or for each.
        corners: For each tray, `"x,y x,y x,y x,y"` around it, from pot A1 along row A.
        out: A folder or a CSV file. The default is `path`.
        trays: A name for each tray.
        camera: The camera's folder, where `path` has several.
        time_format: How file names hold the time, such as `%d.%m.%Y_%H-%M`.
        **reading: Other settings of `plantbench.Reading`, such as `start` and `interval_minutes`.
    """
    settings = Reading(time_format=time_format, depth=False, **reading)
    tree = Tree(Path(path), settings)
    require_images(tree)
    grids, outlines = ([given] if isinstance(given, str) else list(given) for given in (grid, corners))
    frames = frames_of(tree, settings)
    cameras = sorted(frames["camera"].unique())
    if camera not in cameras and (camera or len(cameras) > 1):
        raise InputError(f"{path}: say which camera's pots these are with --camera: one of {listed(cameras, 30)}.")
    camera = camera or cameras[0]
    names = list(trays) or [tray_name(camera, number) for number in range(len(outlines))]
    if len(grids) not in (1, len(outlines)) or len(set(names)) != len(outlines):
        raise InputError(
            f"There are corners for {len(outlines)} trays. Give one --grid for all or one for each, "
            "and a different --tray for each or none."
        )

    tables = []
    for number, (name, outline) in enumerate(zip(names, outlines, strict=True)):
        shape = re.fullmatch(r"\s*([1-9]\d{0,2})\s*[xX×]\s*([1-9]\d{0,2})\s*", grids[number % len(grids)])
        if not shape or len(four := points(outline, "--corners")) != 4:
            raise InputError(
                "Give --grid as rows x columns, like 7x12, and --corners as four x,y points, starting at pot A1."
            )
        tables.append(pot_grid(int(shape[1]), int(shape[2]), four, name).assign(camera=camera))
    table = pd.concat(tables, ignore_index=True)

    name = first_lit_frame(tree, frames[frames["camera"] == camera])
    width, height, *_ = header(read_bytes(tree.root, name), name)
    outside = table[(table[BOX] < 0).any(axis=1) | (table["xmax"] > width) | (table["ymax"] > height)]
    if len(outside):
        raise InputError(
            f"{name}: pots {listed(outside['pot'])} reach outside the {width}×{height} frame. Check --corners."
        )

    file = Path(out or tree.root)
    file = file if file.suffix.lower() == ".csv" else file / "pots.csv"
    picture_name = f"{tray_name(camera, 0)}-{OVERLAY}" if len(cameras) > 1 else OVERLAY
    outputs = Outputs("pots", file.parent, [picture_name])
    shown = add_pots(outputs, file, table)
    marks = zip(shown[BOX].to_numpy(), shown["pot"], map(color_of, pd.factorize(shown["tray"])[0]), strict=True)
    frame = pd.Series({"image": name, "width": width, "height": height})
    outputs.write(picture_name, encode(overlay(tree.root, frame, marks, 2400, 1200), ".jpg"))
    table.attrs["file"] = str(file)
    return table


def frames_of(tree: Tree, settings: Reading) -> pd.DataFrame:
    faults: list[Fault] = []
    frames = list_frames(tree, settings, faults)
    if frames.empty:
        raise InputError(f"{tree.path}: there are no frames. {listed(faults, 1)}")
    return frames


def first_lit_frame(tree: Tree, frames: pd.DataFrame) -> str:
    """Trays are followed from their place in this frame, so that is where their corners must fit."""
    lit = (name for name in frames["image"] if not is_dark(read_color(tree.root, name, 1 / 8)))
    return next(lit, frames["image"].iloc[0])


def tray_name(camera: str, number: int) -> str:
    """A camera's first tray is named after its folder, and later ones add T2, T3. More trays then change no name."""
    return re.sub(r"\W+", "_", camera) + (f"T{number + 1}" if number else "")
