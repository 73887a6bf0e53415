"""One line on a terminal, which says why a first call is slow."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

# Seconds of compiling before the line appears, and of quiet before the count starts again.
PATIENCE = 2.0
QUIET = 10.0


class _Progress:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = self._done = self._width = 0
        self._busy, self._changed = 0.0, monotonic()

    def update(self, started: int, finished: int) -> None:
        with self._lock:
            now = monotonic()
            if self._running:
                self._busy += now - self._changed
            elif now - self._changed > QUIET:
                self._busy, self._done = 0.0, 0
            self._changed = now
            self._running += started - finished
            self._done += finished
            if self._busy >= PATIENCE and sys.stderr is not None and sys.stderr.isatty():
                self._draw()

    def _draw(self) -> None:
        """The line is erased between compilations, so it never mixes with the program's output."""
        line = f"cupy_kernels: compiling kernels for their first use, {self._done} done"
        line *= self._running > 0
        print(f"\r{line.ljust(self._width)}\r", end="", file=sys.stderr, flush=True)
        self._width = len(line)


_progress = _Progress()


@contextmanager
def compiling() -> Iterator[None]:
    _progress.update(1, 0)
    try:
        yield
    finally:
        _progress.update(0, 1)
