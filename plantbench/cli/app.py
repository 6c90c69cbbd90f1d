"""What the commands share. Each imports its work only when called, so that `--help` is instant."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    help="Train, cross-validate and score plant-image models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Stages = Annotated[str | None, typer.Option(help="The stage names in order, with commas between.")]
Pots = Annotated[Path | None, typer.Option(help="A time-lapse's pots.csv, if it is not in its folder.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1 or mps.")]
OVERRIDES = {"allow_extra_args": True, "ignore_unknown_options": True}


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False))


def names(text: str | None) -> list[str]:
    return [name.strip() for name in text.strip("[]").split(",")] if text else []
