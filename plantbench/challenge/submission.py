"""Submissions: a zip of `submission.json` and `predictions.csv`. Nothing in one is run or unpacked to disk."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from plantbench.challenge.benchmark import Benchmark
from plantbench.challenge.entries import ABOUT, Entry, from_coco, from_csv, limits
from plantbench.errors import InputError, listed, shortened
from plantbench.files import json_bytes
from plantbench.outputs import OutputFile
from plantbench.runs.folder import FORMAT_VERSION, Run
from plantbench.scoring import score_folds
from plantbench.tables.writing import exact_csv

_MEMBERS = ["predictions.csv", "submission.json"]
_LONGEST_NAME = 100
_LONGEST_REMARK = 300
_MOST_ABOUT_BYTES = 10**5


def read_entry(
    source: Run | Path | str,
    benchmark: Benchmark,
    absent_is_empty: bool = False,
    columns: Mapping[str, str] | None = None,
) -> Entry:
    """From a run, a submission, a predictions CSV or a COCO results file, or a folder that one was unpacked to."""
    if columns and not str(source).lower().endswith((".csv", ".tsv")):
        raise InputError(f"--column has no effect, since {getattr(source, 'path', source)} is not a table. Remove it.")
    if isinstance(source, Run) or (Path(source) / "run.json").exists():
        return _from_run(Run(source), benchmark)
    path, most_bytes = Path(source), limits(benchmark)[1]
    if path.is_dir():
        return _from_folder(path, benchmark, absent_is_empty)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path}: the file is over this benchmark's limit of {most_bytes / 1e6:,.0f} MB.")
    if path.suffix.lower() == ".zip":
        return _from_zip(path, benchmark)
    if path.suffix.lower() == ".json":
        return from_coco(path.read_bytes(), str(path), benchmark, absent_is_empty)
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(
            f"{path}: give a run, a submission (.zip), a predictions table (.csv) or COCO results (.json)."
        )
    return from_csv(path.read_bytes(), str(path), benchmark, columns)


def is_entry_folder(path: Path) -> bool:
    return (path / "run.json").exists() or (path / "submission.json").exists()


def _from_folder(path: Path, benchmark: Benchmark, absent_is_empty: bool) -> Entry:
    """Codabench unpacks what is uploaded: a submission, or a zip of one table, with or without a folder around it."""
    found = [file for file in path.rglob("*") if file.is_file() and not file.is_symlink()]
    files = [file for file in found if not file.name.startswith(".") and file.name not in ("metadata", "metadata.yaml")]
    if len(files) == 1 and files[0].name != "submission.json":
        return read_entry(files[0], benchmark, absent_is_empty)
    members = {file.name: file for file in files}
    if len(files) != len(_MEMBERS) or sorted(members) != _MEMBERS:
        raise InputError(
            f"{path}: this is not a run, as it has no run.json. An unpacked submission holds {' and '.join(_MEMBERS)}, "
            f"or one table of predictions; found: {listed(sorted(members), 4) or 'nothing'}."
        )
    if members["submission.json"].stat().st_size > _MOST_ABOUT_BYTES:
        raise InputError(f"{path}: submission.json is over the limit of {_MOST_ABOUT_BYTES:,} bytes.")
    name, about = _described(members["submission.json"].read_bytes(), path, benchmark)
    return replace(read_entry(members["predictions.csv"], benchmark), name=name, about=about)


def _described(data: bytes, path: Path, benchmark: Benchmark) -> tuple[str, dict[str, str]]:
    """The team's name in a submission.json, and what it says of its entry."""
    try:
        record = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: submission.json is damaged ({shortened(error)}). Make it again.") from error
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{path}: submission.json has no format_version. Make the file with `plantbench submit`.")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path}: a newer plantbench wrote this submission. Upgrade plantbench.")
    if record.get("benchmark") != benchmark.identity:
        raise InputError(f"{path}: it was made for another benchmark, not for {benchmark.name} ({benchmark.identity}).")
    return _checked_text(record.get("name"), "the team's name", _LONGEST_NAME, path), _checked_about(record, path)


def _checked_about(record: dict[str, Any], source: Path | str) -> dict[str, str]:
    return {key: _checked_text(record[key], f"the {key}", _LONGEST_REMARK, source) for key in ABOUT if record.get(key)}


def _from_run(run: Run, benchmark: Benchmark) -> Entry:
    if run.record["benchmark"] != benchmark.identity:
        raise InputError(
            f"{run.path}: this run's data or folds are not those of the benchmark {benchmark.name}. "
            f"Train with cv=benchmark cv.file={benchmark.path}."
        )
    predictions = run.predictions
    if (tested := predictions["fold"].nunique()) < run.record["folds"]:
        raise InputError(
            f"{run.path}: only {tested} of {run.record['folds']} folds are tested. Repeat its command to finish it."
        )
    return Entry(run.name, predictions)


def _checked_text(text: Any, what: str, longest: int, source: Path | str) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > longest or not text.isprintable():
        raise InputError(f"{source}: {what} must be 1 to {longest} printable characters.")
    return text.strip()


def _from_zip(path: Path, benchmark: Benchmark) -> Entry:
    def member(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
        info = archive.getinfo(name)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & 1:
            raise InputError(
                f"{path}: {name} is encrypted or oddly compressed. Make the file with `plantbench submit`."
            )
        if info.file_size > most:
            raise InputError(
                f"{path}: {name} expands to {info.file_size / 1e6:,.1f} MB, over the limit of {most / 1e6:,.1f} MB."
            )
        with archive.open(info) as file:
            return file.read(info.file_size + 1)  # a size that lies is cut short here, and fails its checksum

    try:
        with zipfile.ZipFile(path) as archive:
            if sorted(archive.namelist()) != _MEMBERS:
                raise InputError(
                    f"{path}: a submission holds {' and '.join(_MEMBERS)} only, not {listed(archive.namelist(), 4)}."
                )
            name, about = _described(member(archive, "submission.json", _MOST_ABOUT_BYTES), path, benchmark)
            data = member(archive, "predictions.csv", limits(benchmark)[1])
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        RecursionError,
        NotImplementedError,
    ) as error:
        raise InputError(f"{path}: the submission is damaged ({shortened(error)}). Make it again.") from error
    return replace(from_csv(data, f"{path}/predictions.csv", benchmark), name=name, about=about)


def submit(
    source: Run | Path | str,
    against: Path | str,
    name: str,
    out: Path | str,
    absent_is_empty: bool = False,
    columns: Mapping[str, str] | None = None,
    *,
    method: str | None = None,
    pretraining: str | None = None,
    link: str | None = None,
) -> Path:
    """Check predictions against a benchmark, which need not hold the truth, and pack them.

    Args:
        source: A run, a predictions CSV or COCO results.
        against: The benchmark's folder.
        name: The team's name.
        out: The .zip file to write.
        absent_is_empty: Whether, in COCO results, an image without results had no plants.
        columns: For a CSV, your names for its columns, like `{"predicted": "guess"}`.
        method: A few words on the model, for the leaderboard.
        pretraining: The data or weights that it started from.
        link: The address of its code or paper. It is shown as text.
    """
    benchmark, out = Benchmark(against), Path(out)
    if out.suffix.lower() != ".zip":
        raise InputError(f"{out}: a submission's name ends in .zip.")
    file = OutputFile("submit", out, [] if isinstance(source, Run) else [Path(source)])
    about = {
        "format_version": FORMAT_VERSION,
        "benchmark": benchmark.identity,
        "name": _checked_text(name, "the team's name", _LONGEST_NAME, "--name"),
    }
    about |= _checked_about({"method": method, "pretraining": pretraining, "link": link}, out)
    predictions = read_entry(source, benchmark, absent_is_empty, columns).predictions
    data = exact_csv(predictions.drop(columns=["image", "pot", "time", "raw", "smoothed", "dark"], errors="ignore"))
    from_csv(data, str(getattr(source, "path", source)), benchmark)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        archive.writestr("submission.json", json.dumps(about))
        archive.writestr("predictions.csv", data)
    file.write(buffer.getvalue())
    return out


def with_truth(against: Path | str) -> Benchmark:
    benchmark = Benchmark(against, "private")
    if benchmark.is_blind:
        raise InputError(
            f"{benchmark.path} has no test labels. `submit` checks a file against it; scoring needs private/."
        )
    return benchmark


def score(
    source: Run | Path | str,
    against: Path | str,
    reference: bool = False,
    codabench: Path | str | None = None,
    absent_is_empty: bool = False,
    columns: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Score predictions against a benchmark's truth.

    Args:
        source: A submission, a predictions CSV, COCO results, a run, or the folder that a submission was unpacked to.
        against: The benchmark's folder.
        reference: Whether boxes are scored with pycocotools itself.
        codabench: A file for the flat means that Codabench reads.
        absent_is_empty: Whether, in COCO results, an image without results had no plants.
        columns: For a CSV, your names for its columns, like `{"predicted": "guess"}`.

    Returns:
        Scores in the shape of scores.json, all worked out anew.
    """
    benchmark, file = with_truth(against), OutputFile("score", codabench) if codabench else None
    entry = read_entry(source, benchmark, absent_is_empty, columns)
    scores = score_folds(benchmark.truth, benchmark.folds, entry.predictions, reference)
    if entry.notes:
        scores["notes"] = entry.notes
    scores["simulated"] = benchmark.record["simulated"]
    if file:
        means = {name: metric["mean"] for name, metric in scores["metrics"].items() if metric["mean"] is not None}
        file.write(json_bytes(means))
    return scores
