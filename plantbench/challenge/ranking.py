"""`plantbench leaderboard`: submissions in order of score, and which of them cannot be told apart."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from plantbench.challenge.benchmark import Benchmark
from plantbench.challenge.entries import ABOUT
from plantbench.challenge.submission import is_entry_folder, read_entry, with_truth
from plantbench.errors import InputError
from plantbench.metrics.names import explanations, is_fraction
from plantbench.outputs import Outputs
from plantbench.reports.pages import Chapter, Section, page
from plantbench.reports.text import BASELINES, SIMULATED, TextTable, as_range, with_unit
from plantbench.scoring import baselines_over_folds, shown
from plantbench.scoring.comparison import COVERS, Resampled, too_few_groups
from plantbench.specs import SPECS
from plantbench.tables.writing import spreadsheet_csv

_FILES = ["leaderboard.csv", "leaderboard.md", "index.html"]
_TIES = (
    "Entries are ranked by score, and = marks equal scores. An entry cannot be told from the best of its tier unless "
    "it is worse than that one at the 5% level."
)
_SELF_REPORTED = "The test labels of this benchmark are public, so these results are self-reported."


def leaderboard(folder: Path | str, against: Path | str, out: Path | str, metric: str | None = None) -> dict[str, Any]:
    """Rank submissions, and write index.html, leaderboard.csv and leaderboard.md.

    Args:
        folder: The folder of submissions. Its subfolders are searched too.
        against: The benchmark's folder.
        out: The folder for the three files.
        metric: The metric to rank by. The default is the task's headline metric.

    Returns:
        The ranked `entries`, the `baselines` that see no image, and the files that were `refused` with their causes.
    """
    benchmark, folder, out = with_truth(against), Path(folder), Path(out)
    outputs = Outputs("leaderboard", out, _FILES)
    metric, rows, refused = metric or benchmark.spec.headline, list[dict[str, Any]](), {}
    resampled = Resampled(benchmark.truth, benchmark.folds, metric)
    not_entries = {(out / name).resolve() for name in _FILES} | {benchmark.path.resolve()}
    for path in _entries_in(folder, not_entries) if folder.is_dir() else []:
        file = path.relative_to(folder).as_posix()
        try:
            entry = read_entry(path, benchmark)
            means = resampled.add(entry.predictions, path)
        except InputError as error:  # The page is for the public, so it shows no path of this machine.
            refused[file] = str(error).replace(str(path), file).replace(str(benchmark.path), benchmark.name)
            continue
        low, high = resampled.interval(len(rows)) or (None, None)
        about = {key: entry.about.get(key, "") for key in ABOUT}
        rows.append(
            {"team": entry.name, metric: None, "ci95_low": low, "ci95_high": high, **means, "file": file, **about}
        )
    if not rows:
        raise InputError("\n".join([f"{folder}: there is no valid submission in this folder.", *refused.values()]))

    flags = {"simulated": benchmark.record["simulated"], "self_reported": benchmark.record["side"] == "open"}
    board = {"benchmark": benchmark.name, "task": benchmark.truth.task, "metric": metric, **flags}
    board |= {"groups": resampled.groups, "entries": _ranked(rows, resampled), "refused": refused}
    board["baselines"] = baselines_over_folds(benchmark.truth, benchmark.folds, benchmark.tests["fold"].unique())
    outputs.write("leaderboard.csv", spreadsheet_csv(pd.DataFrame(board["entries"]).assign(**flags)))
    outputs.write("leaderboard.md", leaderboard_table(board).markdown().encode())
    outputs.write("index.html", _page(board, benchmark))
    return board


def _entries_in(folder: Path, not_entries: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX" or path.resolve() in not_entries:
            continue
        if path.is_dir() and not is_entry_folder(path):
            yield from _entries_in(path, not_entries | {folder.resolve(), path.resolve()})  # A link may lead back up.
        else:
            yield path


def _ranked(rows: list[dict[str, Any]], resampled: Resampled) -> list[dict[str, Any]]:
    """With `rank`, `tied`, and `tier`: the rank of the best entry that this one cannot be told from."""
    scores = pd.Series(resampled.means).round(12)
    ranks = scores.rank(method="min", ascending=not is_fraction(resampled.metric), na_option="bottom").astype(int)
    ranked, leader = [], None
    for number, rank in ranks.sort_values(kind="stable").items():
        if leader is None or (rank != ranks[leader] and resampled.difference(number, leader)[2] < 0.05):
            leader = number
        ranked.append(
            {"rank": int(rank), **rows[number], "tied": bool((ranks == rank).sum() > 1), "tier": int(ranks[leader])}
        )
    return ranked


def _warnings(board: dict[str, Any]) -> list[str]:
    flags = [text for flag, text in (("self_reported", _SELF_REPORTED), ("simulated", SIMULATED)) if board[flag]]
    return [*flags, *too_few_groups(board["groups"])]


def leaderboard_table(board: dict[str, Any]) -> TextTable:
    metric, entries = board["metric"], board["entries"]
    others = [name for name in SPECS[board["task"]].metrics if name != metric]
    teams = [row["team"].casefold() for row in entries]
    described = [key for key in ABOUT if any(row[key] for row in entries)]
    rows = [
        [
            f"{row['rank']}=" if row["tied"] else str(row["rank"]),
            f"{row['team']} ({row['file']})" if teams.count(row["team"].casefold()) > 1 else row["team"],
            shown(metric, row[metric]),
            as_range(metric, None if row["ci95_low"] is None else [row["ci95_low"], row["ci95_high"]]),
            f"rank {row['tier']}" if row["tier"] != row["rank"] else "–",
            *(shown(name, row[name]) for name in others),
            *(row[key] for key in described),
        ]
        for row in entries
    ]
    for name, scores in board["baselines"].items():
        figures = [shown(each, scores.get(each)) for each in (metric, *others)]
        rows.append(
            ["", f"No image: {BASELINES[name].lower()}", figures[0], "–", "–", *figures[1:], *[""] * len(described)]
        )
    notes = [*_warnings(board), _TIES, COVERS, *(f"Not ranked: {cause}" for cause in board["refused"].values())]
    header = ["Rank", "Team", with_unit(metric), "95% interval", "Cannot be told from", *map(with_unit, others)]
    header += [key.capitalize() for key in described]
    return TextTable(f"{board['benchmark']} leaderboard", header, rows, notes, names=2, texts=len(described))


def _page(board: dict[str, Any], benchmark: Benchmark) -> bytes:
    table = leaderboard_table(board)
    title, width = table.title, len(table.header) - table.texts
    ranking = TextTable("", table.header[:width], [row[:width] for row in table.rows], [_TIES, COVERS], names=2)
    sections = [Section("Ranking", tables=[ranking], terms=explanations(list(benchmark.spec.metrics)))]
    if described := [[*row[:2], *row[width:]] for row in table.rows if any(row[width:])]:
        header = [*table.header[:2], *table.header[width:]]
        sections.append(
            Section("As the teams describe them", tables=[TextTable("", header, described, names=len(header))])
        )
    if causes := [[cause] for cause in board["refused"].values()]:
        sections.append(Section("Not ranked", tables=[TextTable("", ["Cause"], causes)]))
    summary = f"{board['task'].capitalize()}: {len(benchmark.tests):,} test samples in {board['groups']:,} groups."
    return page(title, [Chapter(title, f"{summary} Version {benchmark.identity}.", sections, _warnings(board))])
