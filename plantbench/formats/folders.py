"""One folder of images per class, with or without train, valid and test folders above or below."""

import re
import unicodedata
from collections import Counter, defaultdict

import pandas as pd

from plantbench.errors import listed
from plantbench.formats.parts import part_named
from plantbench.formats.tree import IMAGE_FOLDERS, LABEL_FOLDERS, Tree
from plantbench.tables.dataset import Dataset, Fault, Reading

# Names that say what kind of file a folder holds, and not what the images show.
_NOT_A_CLASS = re.compile(
    "(?:.*[ _-])?(?:{})|dcim|data|dataset|raw|rgb|input|output|all|\\d{{3}}[a-z]{{5}}|\\d{{4}}-\\d\\d-\\d\\d".format(
        "|".join([*IMAGE_FOLDERS, *LABEL_FOLDERS, "photos", "pictures", "frames", "masks?", "gt", "ground_?truth"])
    ),
    re.IGNORECASE,
)


def recognises(tree: Tree) -> bool:
    return not tree.given_labels and any("/" in name for name in tree.images) and not doubt(tree)


def _placed(tree: Tree) -> dict[str, tuple[str | None, list[str]]]:
    """Each image's part, and its other folders from the class down."""
    placed = {}
    for name in tree.images:
        folders = name.split("/")[:-1]
        parts = [part for folder in folders if (part := part_named(folder))]
        placed[name] = (parts[-1] if parts else None, [folder for folder in folders if not part_named(folder)])
    # An unpacked archive wraps everything in one more folder, and some datasets wrap each part in `images`.
    paths = [folders for _, folders in placed.values() if folders]
    while paths and all(len(folders) > 1 and folders[0] == paths[0][0] for folders in paths):
        for folders in paths:
            del folders[0]
    return placed


def doubt(tree: Tree) -> str | None:
    """Why the folders cannot be taken for classes, if there is a reason."""
    below = defaultdict(set)
    for _, folders in _placed(tree).values():
        if folders:
            below[folders[0]].update(folders[1:2])
    if not below:
        return "Its folders name only parts, not classes."
    if generic := [name for name in below if _NOT_A_CLASS.fullmatch(name) and not _has_peers(name, list(below))]:
        return f"A folder called {listed(generic, 3)} is not a class."
    inner = [name for names in below.values() for name in names if not _NOT_A_CLASS.fullmatch(name)]
    # plant1 and plant2 under each class are a series. crop and weed under each site are the classes themselves.
    recurring = {re.sub(r"\d+", "", name) for name, count in Counter(inner).items() if count > 1}
    if len(recurring) > 1 or len(set(inner) & set(below)) > 1:
        return f"Either {listed(sorted(below), 3)} or {listed(sorted(set(inner)), 3)} below them could be the classes."
    if masks := [name for names in below.values() for name in names if re.search("(?i)mask|label|annot", name)]:
        return f"The folder {masks[0]} seems to hold segmentation masks, which are not read."
    return None


def _has_peers(name: str, names: list[str]) -> bool:
    """Whether it is one of several folders like maize_images and bean_images."""
    last_word = re.split("[ _-]", name)[-1].lower()
    is_compound = last_word != name.lower()
    return is_compound and len(names) > 1 and all(other.lower().endswith(last_word) for other in names)


def read(tree: Tree, settings: Reading) -> Dataset:
    placed = _placed(tree)
    has_parts = any(part for part, _ in placed.values())
    rows, faults, without_part, deeper = [], [], defaultdict(list), set[str]()
    for name, (part, folders) in placed.items():
        if not folders:
            faults.append(Fault(name, "the image is in no class folder. Move it into one, or out of the dataset."))
        elif has_parts and not part:
            without_part[folders[0]].append(name)
        else:
            rows.append((name, name, unicodedata.normalize("NFC", folders[0]), part))
            deeper.update(folder for folder in folders[1:] if not _NOT_A_CLASS.fullmatch(folder))
    for folder, names in without_part.items():
        message = "the folder lies beside train, valid or test, but is none of them. Rename it, or move it away."
        faults.append(Fault(f"{folder}/", message))
        tree.claimed.update(names)
    images = pd.DataFrame(rows, columns=["image", "file", "label", "given"])
    dataset = Dataset(tree.root, "folders", images if has_parts else images.drop(columns="given"), None, faults)
    if deeper:
        dataset.note(
            f"the folders within the classes ({listed(sorted(deeper), 3)}) are neither classes nor groups. "
            "If each is one plant or tray, set data.group='(.*)/'."
        )
    return dataset
