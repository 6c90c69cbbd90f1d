"""Ctrl-C and a scheduler's signals, held back until the work is saved."""

import signal
import threading
from typing import Any

from plantbench.errors import Interrupted

_WATCHED = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Signals:
    """Within its `with` block, a signal only sets `received`. One that is still pending at the end is passed on."""

    def __init__(self) -> None:
        self.received = 0
        self._before: dict[int, Any] = {}

    def watch(self) -> None:
        for number in self._before:
            signal.signal(number, self._note)

    def _note(self, number: int, frame: Any) -> None:
        self.received = number

    def pass_on(self, number: int) -> None:
        """Do what the signal asked. Under submitit, its handler requeues the job, or lets it run until it is killed."""
        self.received, handler = 0, self._before.get(number)
        if number == signal.SIGINT or not callable(handler):
            raise Interrupted(f"Stopped by {signal.Signals(number).name} and saved. Repeat the command to resume.")
        handler(number, None)

    def __enter__(self) -> Signals:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.getsignal(number) for number in _WATCHED}
        self.watch()
        return self

    def __exit__(self, kind: Any, *details: Any) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if self.received and kind is None:
            self.pass_on(self.received)
