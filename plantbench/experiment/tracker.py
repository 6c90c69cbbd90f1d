"""Sending a run to an experiment tracker. This default sends nothing anywhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from plantbench.runs.folder import Fold


@dataclass
class Following:
    """A tracker's part in the training of one fold."""

    on_history: Callable[[], None] = lambda: None
    loggers: list[Any] = field(default_factory=list)


class Tracker:
    def awaits(self, fold: Fold) -> bool:
        """Whether the tracker lacks something that the fold has."""
        return False

    @contextmanager
    def following(self, fold: Fold) -> Iterator[Following]:
        """The fold is trained and tested inside this block, as far as it is not yet."""
        yield Following()

    def summarise(self, folds: list[Fold]) -> None:
        """Called when a job has finished its `folds`, while it holds the run's lock."""
