"""A census as tables to read."""

import pandas as pd

from plantbench.reports.text import TextTable


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _with_interval(value: float, low: float, high: float) -> list[str]:
    if pd.isna(low):
        return ["–" if pd.isna(value) else _figure(value), "–"]
    return [_figure(value), f"{_figure(low)} or more" if pd.isna(high) else f"{_figure(low)} to {_figure(high)}"]


def census_tables(census: pd.DataFrame) -> list[TextTable]:
    """One for each species."""
    tables = []
    for species, own in census.groupby("species", sort=False):
        header, rows = ["Treatment", "Plots", "Per m²", "95% interval"], []
        for row in own.itertuples():
            rows.append([row.treatment, str(row.plots), *_with_interval(row.per_m2, row.low, row.high)])
            if "percent_of_control" in own:
                rows[-1] += _with_interval(row.percent_of_control, row.percent_low, row.percent_high)
        if "percent_of_control" in own:
            header += ["% of control", "95% interval"]
        if own["per_m2"].isna().all():
            tables.append(TextTable(species, header, [], [f"Not reported: {own['note'].iloc[0]}."]))
        elif own["note"].nunique() == 1:
            tables.append(TextTable(species, header, rows, [f"Note: {note}." for note in own["note"][:1] if note]))
        else:
            notes = [f"{row.treatment}: {row.note}." for row in own.itertuples() if row.note]
            tables.append(TextTable(species, header, rows, notes))
    return tables
