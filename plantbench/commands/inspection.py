"""`plantbench inspect`: what is in a dataset, and what is wrong with it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.formats import read_dataset
from plantbench.outputs import OutputFile
from plantbench.reports.text import TextTable
from plantbench.samples.groups import with_groups
from plantbench.tables.dataset import BOX, Dataset, Fault, Reading, longer_sides


def inspect(
    path: Path | str, out: Path | str | None = None, group: str | None = None, settings: Reading | None = None
) -> dict[str, Any]:
    """What is in a dataset, and what is wrong with it.

    Args:
        path: The dataset.
        out: An HTML file for sample images and distributions.
        group: A column, or a regular expression on the path, as for `data.group`.
        settings: How the files are read.

    Returns:
        Counts, groups, sizes, duplicates, every fault, harmless notes, and the files that were not used.
    """
    file = OutputFile("inspect", out) if out else None
    dataset = read_dataset(path, settings or Reading(stages=[]))
    images, boxes, notes = dataset.images, dataset.boxes, list[str]()
    labelled = images if boxes is None else boxes
    groups = with_groups(dataset.root, images, group, notes)["group"].value_counts()
    files = images.drop_duplicates("image")
    copies = files[files.duplicated("digest", keep=False)].groupby("digest")
    for _, same in copies if "label" in files and "pot" not in files else []:
        if same["label"].nunique() > 1:
            message = f"the same image is also {', '.join(same['image'].iloc[1:])}, with another label."
            dataset.note(message, same["image"].iloc[0])
    summary = {
        "format": dataset.format,
        "simulated": dataset.simulated,
        "images": len(files),
        "boxes": 0 if boxes is None else len(boxes),
        "classes": labelled["label"].value_counts().sort_index().to_dict() if "label" in labelled else {},
        "parts": images["given"].value_counts().to_dict() if "given" in images else {},
        "groups": len(groups),
        "spread": {
            "image width (px)": _spread(files["width"]),
            "image height (px)": _spread(files["height"]),
            "samples in a group": _spread(groups),
        },
        "duplicates": [sorted(same["image"]) for _, same in copies],
        "faults": [asdict(fault) for fault in dataset.errors],
        "notes": [*notes, *map(str, dataset.notes)],
        "unused": dataset.unused,
    }
    if boxes is not None and len(boxes):
        per_image = boxes["image"].value_counts().reindex(images["image"], fill_value=0)
        summary["spread"] |= {
            "boxes in an image": _spread(per_image),
            "longer side of a box (px)": _spread(_sizes(dataset)),
        }
        summary["images_without_plants"] = int((per_image == 0).sum())
    for column in ("pot", "tray", "plant"):
        if (table := labelled if column in labelled else images).get(column) is not None:
            summary[f"{column}s"] = table[column].nunique()
    if file:
        file.write(_page(Path(path).resolve().name, dataset, summary))
    return summary


def _spread(values: Any) -> dict[str, float]:
    return dict(
        zip(
            ["min", "p10", "median", "p90", "max"],
            np.quantile(values, [0, 0.1, 0.5, 0.9, 1]).round(1).tolist(),
            strict=True,
        )
    )


def _sizes(dataset: Dataset) -> np.ndarray:
    return longer_sides(dataset.images if dataset.boxes is None or dataset.boxes.empty else dataset.boxes)


def headline(summary: dict[str, Any]) -> str:
    counts = [
        f"{summary[key]:,} {key.replace('_', ' ')}"
        for key in ("images", "boxes", "images_without_plants", "pots", "trays", "plants", "groups")
        if summary.get(key)
    ]
    parts = ", ".join(f"{part} {count:,}" for part, count in summary["parts"].items())
    text = f"{summary['format']}{' (simulated)' if summary['simulated'] else ''}: {', '.join(counts)}"
    return f"{text} ({parts})" if parts else text


def summary_tables(summary: dict[str, Any]) -> list[TextTable]:
    spread = [[name, *(f"{value:,g}" for value in values.values())] for name, values in summary["spread"].items()]
    classes = [[name, f"{count:,}"] for name, count in summary["classes"].items()]
    copies, unused, notes = ([" = ".join(same) for same in summary["duplicates"]], summary["unused"], summary["notes"])
    return [
        TextTable(headline(summary), ["", "Least", "10%", "Median", "90%", "Most"], spread),
        TextTable(f"{len(classes)} classes", ["Class", "Count"], classes),
        TextTable(f"{len(copies):,} sets of identical images", [], [], _first(copies)),
        TextTable(f"{len(unused):,} files not used", [], [], _first(unused)),
        TextTable(f"{len(notes):,} notes", [], [], notes),
        TextTable(f"{len(summary['faults']):,} faults", [], [], [str(Fault(**fault)) for fault in summary["faults"]]),
    ]


def _first(lines: list[str]) -> list[str]:
    return [*lines[:20], "--json lists all."] if len(lines) > 20 else lines


def _page(name: str, dataset: Dataset, summary: dict[str, Any]) -> bytes:
    from plantbench.reports import plots
    from plantbench.reports.mistakes import sample_picture
    from plantbench.reports.pages import Chapter, Picture, Section, page
    from plantbench.reports.pictures import color_of, overlay

    images, boxes, pictures = dataset.images, dataset.boxes, []
    if boxes is not None:
        colors = {label: color_of(number) for number, label in enumerate(dataset.classes)}
        for row in images.sample(min(9, len(images)), random_state=0).itertuples():
            own = boxes[boxes["image"] == row.image]
            marks = zip(own[BOX].to_numpy(), own["label"], own["label"].map(colors), strict=True)
            pictures.append(Picture.of_pixels(overlay(dataset.root, row, marks, 900), row.image))
    else:
        labels = images.get("label", pd.Series(index=images.index, dtype=object)).fillna("unlabelled")
        chosen = (
            images.assign(label=labels)
            .sample(frac=1, random_state=0)
            .groupby("label")
            .head(max(1, 48 // labels.nunique()))
        )
        pictures = [
            sample_picture(dataset.root, row, row["label"]) for _, row in chosen.sort_values("label").iterrows()
        ]
    spread, _, *lists = summary_tables(summary)
    spread.title = ""
    charts = plots.bars(summary["classes"], "count", "Classes") if summary["classes"] else []
    sections = [
        Section("Classes and sizes", tables=[spread], plots=charts + plots.size_histogram(_sizes(dataset), "Sizes")),
        Section("Samples", pictures=pictures, small_pictures=boxes is None),
        *(Section(table.title, code="\n".join(table.notes)) for table in reversed(lists) if table.notes),
    ]
    return page(name, [Chapter(name, headline(summary), sections)])
