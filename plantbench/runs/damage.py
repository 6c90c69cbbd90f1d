"""Opening the files of a stored run or benchmark, any of which may be missing, empty or cut off."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import yaml

from plantbench.errors import InputError, listed, shortened


@contextmanager
def opening(path: Path, remedy: str = "Restore it from a copy.") -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path}: the file is missing. {remedy}") from error
    except (ValueError, KeyError, TypeError, OSError, pa.ArrowException, yaml.YAMLError) as error:
        raise InputError(f"{path}: the file is damaged or cut off ({shortened(error)}). {remedy}") from error


def with_keys(record: Any, keys: Iterable[str]) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise ValueError("it holds no named values")
    if missing := [key for key in keys if key not in record]:
        raise ValueError(f"it lacks {listed(missing)}")
    return record


def read_json(path: Path, keys: Iterable[str], remedy: str = "Restore it from a copy.") -> dict[str, Any]:
    with opening(path, remedy):
        return with_keys(json.loads(path.read_bytes()), keys)


def read_parquet(path: Path, remedy: str = "Restore it from a copy.") -> pd.DataFrame:
    with opening(path, remedy):
        return pd.read_parquet(path)
