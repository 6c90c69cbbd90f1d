"""Starting a loader's worker processes, on any system."""

import signal
import sys
from functools import cache
from pathlib import Path

import cv2

from plantbench.files import console

#: It is named because joblib's own, which a sweep's jobs inherit, cannot start workers.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


@cache
def can_start() -> bool:
    """A spawned worker runs the user's script again. Without a guard, it would begin to train, and all would hang."""
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    if (
        START_METHOD == "fork"
        or script.stem == "__main__"
        or not script.is_file()
        or b"__main__" in script.read_bytes()
    ):
        return True
    console.print(f'{script} has no `if __name__ == "__main__":`, so data is loaded without workers, which is slower.')
    return False


def start_worker(ignore_signals: bool, number: int) -> None:
    cv2.setNumThreads(0)
    if ignore_signals:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
