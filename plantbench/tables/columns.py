"""The names that people give to columns, and the one way in which a header is matched to ours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from plantbench.errors import InputError, listed

Names = Mapping[str, Sequence[str]]  # our name for a column → other names that people give it, the likeliest first

PATH: Names = {
    "path": [
        *("image", "file", "filename", "filepath", "image_path", "image_name", "image_file", "image_filename"),
        *("img", "img_path", "img_name", "photo", "picture", "image_id", "id"),
    ]
}
LABEL: Names = {"label": ["species", "class", "class_name", "label_name", "labels", "category", "target"]}
SIDES: Names = {
    "xmin": ["x1", "left", "xtl"],
    "ymin": ["y1", "top", "ytl"],
    "xmax": ["x2", "right", "xbr"],
    "ymax": ["y2", "bottom", "ybr"],
}
SPLIT: Names = {"split": ["part", "set", "subset", "partition"]}
#: The columns that can say which samples belong together, in the order in which they are preferred.
GROUPS: Names = {
    "group": ["group_id"],
    "pot": ["pot_id"],
    "plant": ["plant_id", "plant_no", "plant_number", "individual", "specimen", "specimen_id"],
    "tray": ["tray_id"],
    "plot": ["plot_id"],
    "video": ["video_id", "sequence", "sequence_id"],
}
POT: Names = {"pot": ["pot_id", "plant", "plant_id"]}
TIME: Names = {"time": ["date", "datetime", "timestamp"]}
STAGE: Names = {"stage": ["label", "class"]}
SOWN: Names = {"sown": ["sowing", "sowing_time", "sowing_date", "sown_at", "sown_on", "date_sown"]}
#: Columns whose values make different lots, when no column is called `lot`.
FACTORS = [
    *("seed_lot", "batch", "treatment", "trt", "genotype", "species", "variety", "cultivar", "accession", "line"),
    *("population", "provenance", "ecotype", "condition", "temperature", "temp", "water", "water_potential", "psi"),
    *("salinity", "salt", "nacl", "dose", "concentration", "light", "priming", "ph", "substrate"),
]
REPLICATES = ["replicate", "rep", "replication", "repetition", "dish", "petri_dish", "plate", "tray", "block", "pot"]

_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")


def plain(name: object) -> str:
    """A name without the letter case, spacing and dashes in which spellings differ."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def bare(heading: object) -> str:
    """A heading without a unit in brackets, and with its words run together: `Time Bef. (h)` is `timebef`."""
    return re.sub(r"[_.]", "", plain(_UNIT.sub("", str(heading).strip())))


def in_natural_order(name: str) -> list[float | str]:
    """A sorting key by which 8 °C comes before 16 °C."""
    return [float(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]


def unit_of(heading: str) -> str:
    found = _UNIT.search(heading.strip())
    return found[1].strip() if found else ""


def is_one_of(heading: str, names: Iterable[str]) -> bool:
    return bare(heading) in map(bare, names)


@dataclass
class ChosenColumns:
    """The user's own names for columns, from `data.columns` or `--column`. They outrank every other spelling."""

    names: Mapping[str, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)

    def match(self, header: Sequence[str], wanted: Names) -> dict[str, list[int]]:
        """For each wanted column that the header has, its position. Several positions mean that it is there twice."""
        plains, bares = [plain(cell) for cell in header], [bare(cell) for cell in header]
        found: dict[str, list[int]] = {}
        taken: set[int] = set()

        def take(ours: str, spelling: str, cells: Sequence[str]) -> None:
            if ours not in found and spelling in cells:
                positions = [number for number, cell in enumerate(cells) if cell == spelling and number not in taken]
                if positions:
                    found[ours] = positions
                    taken.update(positions)

        for ours in wanted:
            if ours in self.names:
                take(ours, plain(self.names[ours]), plains)
        for ours in wanted:
            take(ours, ours, header)
        for ours in wanted:
            take(ours, plain(ours), plains)
        for ours, others in wanted.items():
            for spelling in (ours, *others):
                take(ours, bare(spelling), bares)
        return found

    def note_use(self, spellings: Mapping[str, str]) -> None:
        """`spellings` maps our name for each column of a sheet to the file's."""
        self.used |= {ours for ours, theirs in self.names.items() if plain(spellings.get(ours)) == plain(theirs)}

    def refuse_unused(self, source: object) -> None:
        if unused := [f"{ours}={theirs}" for ours, theirs in self.names.items() if ours not in self.used]:
            raise InputError(
                f"{source}: the column setting {listed(unused)} fits no sheet that was read. "
                "Write it as OURS=YOURS, with one of the names in docs/data.md on the left."
            )
