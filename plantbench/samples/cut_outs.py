"""A sample for each labelled box."""

import pandas as pd

from plantbench.tables.dataset import BOX


def cut_outs(images: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """A row for each box. Its id is its image's id and its box, plus its label if two boxes coincide."""
    table = boxes.drop(columns="crowd").merge(images, on="image")
    for side in BOX:
        table["id"] += "_" + table[side].round().astype(int).astype(str)
    table = table.sort_values(["id", "label"]).drop_duplicates(["id", "label"])
    return table.assign(id=table["id"].mask(table["id"].duplicated(keep=False), table["id"] + "_" + table["label"]))
