"""What a task is asked to predict."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xxhash

ONE_CLASS = "plant"


@dataclass(frozen=True)
class Truth:
    """`table` has `id, group, label` and any metadata, sorted by id.

    For detection it has a row per box, and one with an empty label and box for an image without plants.
    """

    task: str
    table: pd.DataFrame
    classes: list[str]
    notes: list[str] = field(default_factory=list)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row per id."""
        return self.table.drop_duplicates("id").reset_index(drop=True)

    def only(self, ids: pd.Series) -> Truth:
        return replace(self, table=self.table[among(self.table["id"], ids)].reset_index(drop=True))


def among(values: pd.Series, others: pd.Series) -> pd.Series:
    """`isin`, which pandas runs element by element on Arrow strings."""
    return pd.Series(pd.Index(others.unique()).get_indexer(values) >= 0, index=values.index)


def probability_columns(classes: list[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def table_digest(table: pd.DataFrame) -> str:
    """A hash of the cells, the same for every version of pandas and Arrow."""
    hashed = xxhash.xxh3_128()
    for name, column in table.items():
        hashed.update(str(name).encode())
        if pd.api.types.is_numeric_dtype(column):
            hashed.update(np.nan_to_num(column.to_numpy("<f8"), nan=-np.inf).tobytes())
        elif pd.api.types.is_datetime64_dtype(column):
            hashed.update(column.to_numpy("<M8[us]").tobytes())
        else:
            hashed.update("\0".join(column.astype("string").fillna("").tolist()).encode())
    return hashed.hexdigest()
