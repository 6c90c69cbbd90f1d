"""`plantbench review`: a page on which to mark a time-lapse's trays, and then to set and correct its onsets."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from plantbench.commands.pot_grids import first_lit_frame, frames_of, tray_name
from plantbench.errors import InputError, listed
from plantbench.files import digest
from plantbench.formats import frames as frames_sheet
from plantbench.formats import read_dataset, require_images
from plantbench.formats.images import encode, header, read_color
from plantbench.formats.reading import read_bytes
from plantbench.formats.stage_labels import NO_LABELS
from plantbench.formats.timelapse import pots_file
from plantbench.formats.tree import Tree
from plantbench.outputs import Outputs
from plantbench.reviewing.earlier_work import TIME_FORMAT, EarlierWork
from plantbench.reviewing.filmstrips import COLUMNS, MARGIN, Filmstrip, filmstrips
from plantbench.reviewing.site import FILES, PAGE, write_page
from plantbench.reviewing.suggestions import Suggestion, from_green, from_model, read_predictions
from plantbench.tables.columns import in_natural_order
from plantbench.tables.dataset import PAPER_STAGES, Reading
from plantbench.tables.writing import guarded

_LONGEST_SIDE = 2400  # px, of a frame on which corners are clicked


@dataclass
class Review:
    """
    Attributes:
        page: The file to open in a browser.
        saves: The sheet that it saves, `pots.csv` or `onsets.csv`.
        suggested: Each pot's suggested onsets and its `doubt`, most doubtful first. It is empty for corners.
        notes: What else the user should know.
    """

    page: Path
    saves: str
    suggested: pd.DataFrame
    notes: list[str]


def review(
    path: Path | str,
    out: Path | str,
    predictions: Path | str | None = None,
    stages: list[str] | None = None,
    corners: bool = False,
    pots: Path | str | None = None,
    **reading: Any,
) -> Review:
    """Write a folder with a page for reviewing onsets or, if there is no `pots.csv` yet, for marking the trays.

    Args:
        path: The time-lapse.
        out: The folder for the page.
        predictions: The `predictions.csv` of a stage model, to suggest onsets from. Without it, emergence is suggested
            from the green in each pot.
        stages: The stage names in order, from bare soil. By default they are the model's, those of the time-lapse's
            `onsets.csv`, or else `soil` and `emergence`.
        corners: Whether to mark the trays although there is a `pots.csv`.
        pots: The time-lapse's `pots.csv`, if it is not in its folder.
        **reading: Other settings of `plantbench.Reading`, such as `time_format`.
    """
    if stages is not None and (len(stages) < 2 or len(set(stages)) < len(stages)):
        raise InputError(f"--stages needs two or more different names, from bare soil on, not {listed(stages)}.")
    settings = Reading(labels=NO_LABELS, pots=str(pots) if pots else None, **reading)
    tree, outputs = (
        Tree(Path(path).expanduser(), settings),
        Outputs("review", Path(out), [*FILES, *_pictures_in(Path(out))]),
    )
    require_images(tree)
    if corners or not (pots or pots_file(tree) or frames_sheet.recognises(tree)):
        if predictions:
            raise InputError("--predictions has no effect while the trays are marked. Remove it, or give --pots.")
        return _corners_page(tree, replace(settings, depth=False), outputs)
    return _onsets_page(tree, settings, outputs, Path(predictions) if predictions else None, stages)


def _pictures_in(out: Path) -> list[str]:
    """Which of them will be replaced is not known yet, so all must be ours."""
    return [path.relative_to(out).as_posix() for folder in ("strips", "frames") for path in (out / folder).glob("*")]


def _corners_page(tree: Tree, settings: Reading, outputs: Outputs) -> Review:
    cameras = []
    for number, (camera, frames) in enumerate(frames_of(tree, settings).groupby("camera")):
        name = first_lit_frame(tree, frames)
        width, height, *_ = header(read_bytes(tree.root, name), name)
        pixels = read_color(tree.root, name, min(1, _LONGEST_SIDE / max(width, height)))
        outputs.write(picture := f"frames/{number}.jpg", encode(pixels, ".jpg"))
        size = {"width": width, "height": height}
        cameras.append({"folder": camera, "firstTray": tray_name(camera, 0), "picture": picture, **size})
    write_page(outputs, "corners", {"key": digest([str(tree.root.resolve()), cameras]), "cameras": cameras})
    return Review(outputs.folder / PAGE, "pots.csv", pd.DataFrame(), [])


def _onsets_page(
    tree: Tree, settings: Reading, outputs: Outputs, predictions: Path | None, stages: list[str] | None
) -> Review:
    dataset = read_dataset(tree, settings)
    dataset.refuse_errors()
    names = sorted(dataset.images["pot"].unique(), key=in_natural_order)
    predicted = read_predictions(predictions, stages, names, tree.conventions) if predictions else None
    if predicted is not None:
        of_model = list(predicted["stage"].unique())
        if stages and stages[1:] != of_model:
            raise InputError(f"{predictions} has the stages {listed(of_model)}. Remove --stages.")
        stages = [PAPER_STAGES[0], *of_model]
    earlier = EarlierWork.of(tree, names, stages)
    later = (earlier.noted.stages if earlier else stages or [PAPER_STAGES[0], "emergence"])[1:]
    of_pot = {} if predicted is None else dict(list(predicted.groupby("pot")))

    write = partial(outputs.write, durable=False)
    strips = filmstrips(tree.root, dataset.images, write, find_green=len(of_pot) < len(names))
    notes = [str(note) for note in dataset.notes]
    if unlit := [name for name in names if not strips[name].times]:
        if len(unlit) == len(names):
            raise InputError(f"{tree.path}: every frame is dark, so there is nothing to review.")
        notes.append(f"{listed(unlit, 4)} have only dark frames, and are not shown.")
    suggestions = {
        name: from_model(strips[name], of_pot[name]) if name in of_pot else from_green(strips[name], later)
        for name in names
        if strips[name].times
    }
    suggestions = dict(sorted(suggestions.items(), key=lambda pair: -pair[1].doubt))
    data = _page_data(strips, suggestions, later, earlier)
    title = tree.root.resolve().name + " (simulated)" * dataset.simulated
    write_page(outputs, "onsets", data | {"key": digest([str(tree.root.resolve()), later]), "title": title})
    rows = [
        [name, *(pd.NaT if frame is None else strips[name].times[frame] for frame in frames), doubt]
        for name, (frames, doubt, _) in suggestions.items()
    ]
    return Review(outputs.folder / PAGE, "onsets.csv", pd.DataFrame(rows, columns=["pot", *later, "doubt"]), notes)


def _page_data(
    strips: dict[str, Filmstrip], suggestions: dict[str, Suggestion], later: list[str], earlier: EarlierWork | None
) -> dict[str, Any]:
    """reviewing/pages/types.d.ts describes it."""
    timelines: dict[tuple[pd.Timestamp, ...], int] = {}  # The pots under one camera share theirs.
    pots = []
    for name, suggestion in suggestions.items():
        strip = strips[name]
        pots.append(
            {
                "name": name,
                "strip": strip.number,
                "timeline": timelines.setdefault(tuple(strip.times), len(timelines)),
                "moments": list(strip.moments.values()),
                "suggested": suggestion.frames,
                "firstStageOnly": suggestion.first_stage_only,
                "saved": earlier.answer(name, strip) if earlier and name in earlier.row_of else None,
            }
        )
    afters, own = [f"{stage}_after" for stage in later], earlier.own_columns if earlier else []
    return {
        "stages": later,
        "columns": [guarded(column) for column in ("pot", *later, *afters, "until", "status", *own)],
        "rows": [[pot, earlier.cells(pot)] for pot in earlier.row_of] if earlier else [],
        "sheetColumns": COLUMNS,
        "margin": MARGIN,
        "timelines": [pd.DatetimeIndex(times).strftime(TIME_FORMAT).tolist() for times in timelines],
        "pots": pots,
    }
