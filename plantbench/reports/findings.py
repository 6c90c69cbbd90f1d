"""What a reader must know before trusting a score, and the tables behind it."""

from typing import Any

from plantbench.errors import listed
from plantbench.metrics.names import is_fraction, usual_name
from plantbench.reports.text import BASELINES, TextTable, print_lines, scores_table
from plantbench.samples.groups import is_about_groups
from plantbench.scoring import shown
from plantbench.specs import SPECS
from plantbench.specs.detection import AS_ONE_CLASS
from plantbench.splits import is_about_validation

NOT_TESTED = "not tested"
_MOST_GROUPS = 12


def is_warning(note: str) -> bool:
    """Whether one of a run's notes bears on how far its scores can be trusted."""
    return is_about_groups(note) or is_about_validation(note) or note.startswith(("Left out", AS_ONE_CLASS))


def warnings_about(scores: dict[str, Any]) -> list[str]:
    return [*_missed_classes(scores), *_against_baselines(scores), *_uneven_counts(scores)]


def _missed_classes(scores: dict[str, Any]) -> list[str]:
    never = [
        name.removeprefix("recall/")
        for name, metric in scores["metrics"].items()
        if name.startswith("recall/") and metric["mean"] == 0
    ]
    rarely = []
    for name, count in scores.get("counts", {}).items():
        if count["true"] and not count["found"]:
            never.append(f"{name} (0 of {count['true']:,})")
        elif 2 * count["found"] < count["true"]:
            rarely.append(f"{name} ({count['found']:,} of {count['true']:,})")
    texts = {"Never found in testing": never, "Found less than half the time in testing": rarely}
    return [f"{text}: {listed(names, 12)}." for text, names in texts.items() if names]


def count_cautions(
    scores: dict[str, Any], species: list[str], classifier_scores: dict[str, Any] | None = None
) -> dict[str, str]:
    """For each species whose count the tests do not support, what they showed.

    Args:
        scores: The detector's.
        species: The species that are counted.
        classifier_scores: Those of a second model, if that names the plants that the detector finds.
    """
    counts, cautions = scores.get("counts", {}), {}
    for name in species:
        count, recall = counts.get(name), 1.0
        if classifier_scores:
            count = {key: sum(each[key] for each in counts.values()) for key in ("true", "found", "false")}
            recall = classifier_scores["metrics"].get(f"recall/{name}", {}).get("mean")
        if not count or not count["true"] or recall is None:
            cautions[name] = NOT_TESTED
        elif 2 * count["found"] < count["true"]:
            cautions[name] = f"found {count['found']:,} of {count['true']:,} in testing"
        elif count["false"] > count["found"]:
            cautions[name] = f"found {count['found']:,} of {count['true']:,} in testing, and {count['false']:,} false"
        elif recall < 0.5:
            cautions[name] = f"named right {recall:.0%} of the time in testing"
    return cautions


def _against_baselines(scores: dict[str, Any]) -> list[str]:
    metric = SPECS[scores["task"]].baseline_metric
    values = {name: own[metric] for name, own in scores.get("baselines", {}).items() if own.get(metric) is not None}
    if not values or scores["metrics"].get(metric, {}).get("mean") is None:
        return []
    sign, ours = 1 if is_fraction(metric) else -1, scores["metrics"][metric]
    name = max(values, key=lambda name: sign * values[name])
    figures = f"{usual_name(metric)} {shown(metric, ours['mean'])} against {shown(metric, values[name])}"
    blind = f"always answering {BASELINES[name].lower()}, which needs no image"
    if sign * ours["mean"] <= sign * values[name] + 1e-12:
        return [f"The model does not beat {blind}: {figures}."]
    if ours["ci95"] and ours["ci95"][0] <= values[name] <= ours["ci95"][1]:
        return [f"The model does not clearly beat {blind}: {figures}, which is within its 95% interval."]
    return []


def _uneven_counts(scores: dict[str, Any]) -> list[str]:
    """Errors of opposite sign cancel in the pooled bias. Groups with few plants are too noisy to tell."""
    groups = {name: count for name, count in scores.get("counts_by_group", {}).items() if count["true"] >= 20}
    errors = {name: count["counted"] / count["true"] - 1 for name, count in groups.items()}
    if len(errors) < 2 or max(errors.values()) - min(errors.values()) < 0.25:
        return []
    low, high = min(errors, key=errors.__getitem__), max(errors, key=errors.__getitem__)
    return [f"Counts are off by {errors[low]:+.0%} in the group {low}, and by {errors[high]:+.0%} in {high}."]


def count_tables(scores: dict[str, Any]) -> list[TextTable]:
    """For a detector: by species, and by group with the largest errors first."""
    if "counts" not in scores:
        return []
    keys = ("true", "counted", "found", "false")
    species = [[name, *(f"{count[key]:,}" for key in keys), _error(count)] for name, count in scores["counts"].items()]
    meaning = "Found: counted, and on a plant of that species at an IoU of 0.5. False: counted, but not found."
    groups = sorted(scores["counts_by_group"].items(), key=lambda pair: -abs(pair[1]["counted"] - pair[1]["true"]))
    rows = [
        [name, *(f"{count[key]:,}" for key in ("images", "true", "counted")), _error(count)] for name, count in groups
    ]
    rest = (
        [f"The {_MOST_GROUPS} largest errors of {len(rows):,} groups. The JSON has all."] if rows[_MOST_GROUPS:] else []
    )
    return [
        TextTable("Counts by species", ["", "True", "Counted", "Found", "False", "Error"], species, [meaning]),
        TextTable("Counts by group", ["", "Images", "True", "Counted", "Error"], rows[:_MOST_GROUPS], rest),
    ]


def _error(count: dict[str, int]) -> str:
    return f"{count['counted'] / count['true'] - 1:+.0%}" if count["true"] else "–"


def print_scores(name: str, scores: dict[str, Any], notes: list[str]) -> None:
    """The warnings come last, where a terminal leaves them in sight."""
    for table in (scores_table(name, scores), *count_tables(scores)):
        table.print()
    warnings = [*filter(is_warning, notes), *warnings_about(scores)]
    print_lines(["", *(note for note in notes if not is_warning(note)), *(f"Warning: {text}" for text in warnings)])
