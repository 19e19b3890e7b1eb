"""Shows how far a long computation has come, on one line of a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from symbayes.budget import listeners

# Seconds before the first report, and between reports.
DELAY, PAUSE = 1.0, 0.2
CLEAR = "\r\x1b[K"


@contextmanager
def showing_progress() -> Iterator[None]:
    due, is_shown = monotonic() + DELAY, False

    def show(text: str) -> None:
        nonlocal due, is_shown
        if sys.stderr.isatty() and (monotonic() >= due if text else is_shown):
            print(CLEAR + text, end="", file=sys.stderr, flush=True)
            due, is_shown = monotonic() + PAUSE * bool(text), bool(text)

    listeners.append(show)
    try:
        yield
    finally:
        show("")
        listeners.remove(show)
