"""Which samples belong together, and so must never lie in different parts of a fold."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plantbench.errors import InputError, listed
from plantbench.formats.images import color_of_row
from plantbench.tables.columns import GROUPS
from plantbench.tables.dataset import BOX

NO_GROUPS = (
    "No groups are known, so each image stands alone. If one plant, tray or video appears in several images, "
    "scores are too high: set data.group."
)
SOME_GROUPS = (
    "No groups are known for {alone:,} of {all:,} images, which have no {column}, so each of those stands alone. If "
    "one shows the same plants as another, scores are too high: fill in its {column}, or set data.group."
)
_NO_GROUP = {"id", "image", "label", "species", "given", "width", "height", "digest", "color_bits", *BOX}
_ROBOFLOW_COPY = r"([^/]+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$"
_VIDEO_FRAME = r"(?i)([^/]+?)(?:[_-]frame[_-]?|_(?:mp4|mov|avi)-)\d+[^/]*$"


def is_about_groups(note: str) -> bool:
    """Whether a note warns that groups are missing."""
    return note.startswith("No groups are known")


def with_groups(root: Path, samples: pd.DataFrame, setting: str | None, notes: list[str]) -> pd.DataFrame:
    """`samples` with the `group` column: the chosen groups, joined wherever they share a photograph."""
    samples = samples.reset_index(drop=True)
    names = _chosen(samples, setting) if setting else _natural(samples, notes)
    links = [names, _identical(root, samples, names), _in_path(samples, _ROBOFLOW_COPY)]
    links += [samples[column] for column in ("pot", "tracked") if column in samples]
    groups = _joined(names, links)
    if merged := names.nunique() - groups.nunique():
        notes.append(
            f"{merged:,} group(s) were joined to others with which they share a photograph, a copy or a plant."
        )
    return samples.drop(columns="tracked", errors="ignore").assign(group=groups)


def _in_path(samples: pd.DataFrame, pattern: str) -> pd.Series:
    """What `pattern` captures, or else matches, in each sample's path."""
    codes, paths = pd.factorize(samples["image"])
    matches = map(re.compile(pattern).search, paths)
    found = [match and "/".join(part or "" for part in match.groups() or [match[0]]) for match in matches]
    return pd.Series(np.array(found, object)[codes])


def _chosen(samples: pd.DataFrame, setting: str) -> pd.Series:
    try:
        names = samples[setting] if setting in samples else _in_path(samples, setting)
    except re.error as error:
        raise InputError(f"data.group={setting} is neither a column nor a regular expression ({error}).") from error
    if names.isna().any() or (setting not in samples and setting.isidentifier()):
        raise InputError(
            f"data.group={setting} gives no group for {samples['image'][names.isna().idxmax()]}. Name a column "
            f"({listed(samples.columns, 30)}) or a regular expression that captures part of every path."
        )
    return names.astype(str)


def _natural(samples: pd.DataFrame, notes: list[str]) -> pd.Series:
    columns = [column for column in GROUPS if column in samples and samples[column].notna().any()]
    for column in columns:
        if samples[column].notna().all():
            return samples[column].astype(str)
    # A cut-out's id is its image's id and its box, so the first of an image's cut-outs can name them all.
    photograph = samples.sort_values("id").groupby("image")["id"].transform("first").sort_index()
    names = samples[columns[0]] if columns else _in_path(samples, _VIDEO_FRAME)
    alone = photograph[names.isna()].nunique()
    if names.isna().all():
        notes.append(NO_GROUPS)
    elif not columns:
        notes.append(f"File names show frames of {names.nunique()} video(s), and each video is kept as one group.")
    if alone and names.notna().any():
        notes.append(
            SOME_GROUPS.format(alone=alone, all=photograph.nunique(), column=columns[0] if columns else "video")
        )
    if not columns and (candidates := _could_be_groups(samples)):
        notes.append(f"These columns are not used as groups unless data.group names one: {listed(candidates)}.")
    return names.fillna(photograph).astype(str)


def _could_be_groups(samples: pd.DataFrame) -> list[str]:
    own = [column for column in samples if column not in _NO_GROUP]
    return [column for column in own if 1 < samples[column].nunique() < samples["image"].nunique()]


def _identical(root: Path, samples: pd.DataFrame, names: pd.Series) -> pd.Series:
    """A key shared by samples with the same pixels, unless those are blank."""
    # Plants and pots share their photographs by design; there, only the same place in it is the same sample.
    by_place = "xmin" in samples and ("plant" in samples or "pot" in samples)
    keys = samples.groupby(["digest", *BOX] if by_place else ["digest"], sort=False).ngroup()
    keys = keys.where(pd.Series(pd.factorize(names)[0]).groupby(keys).transform("nunique") > 1)
    shared = samples[keys.notna()].drop_duplicates("digest")
    blank = [row.digest for row in shared.itertuples() if color_of_row(root, row, 0.25).std(axis=(0, 1)).max() < 3]
    return keys.mask(samples["digest"].isin(blank))


def _joined(names: pd.Series, links: list[pd.Series]) -> pd.Series:
    """For each sample, the first of the names that it can reach through any of the links."""
    codes, ordered = pd.factorize(names, sort=True)
    starts, ends, nodes = [], [], len(ordered)
    for link in links:
        keys, values = pd.factorize(link)
        starts.append(codes[keys >= 0])
        ends.append(nodes + keys[keys >= 0])
        nodes += len(values)
    edges = np.concatenate(starts), np.concatenate(ends)
    _, component = connected_components(coo_array((np.ones(len(edges[0])), edges), (nodes, nodes)), directed=False)
    first = np.unique(component, return_index=True)[1]
    return pd.Series(ordered.take(first[component[codes]]), dtype=str)
