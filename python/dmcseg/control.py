"""What bounds and observes one call: its threads, its deadline and its progress callback."""

import math
import time
from collections.abc import Callable, Iterator
from numbers import Integral, Real

from . import _core
from .errors import InputError, Timeout

MAX_THREADS = 1024

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the fraction of the call that is done, from 0 to 1."""


class Control:
    """The clock starts when this is built."""

    def __init__(
        self, threads: int | None = None, timeout: float | None = None, progress: Progress | None = None
    ) -> None:
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise InputError(f"threads must be a whole number of at least 1, not {threads!r}")
        if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of (stage, fraction), not {progress!r}")
        self.threads = _core.available_threads() if threads is None else min(int(threads), MAX_THREADS)
        self._timeout = timeout
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._progress = progress

    def check(self) -> None:
        """Raise `Timeout` once the deadline has passed. Long loops call this every few milliseconds."""
        if time.monotonic() > self._deadline:
            raise Timeout(f"stopped after the timeout of {self._timeout:g} s")

    def remaining(self) -> float | None:
        """The `timeout` to hand to a nested call."""
        self.check()
        return None if self._timeout is None else max(self._deadline - time.monotonic(), 1e-9)

    def report(self, stage: str, fraction: float) -> None:
        self.check()
        if self._progress is not None:
            self._progress(stage, fraction)

    def chunks(self, length: int, size: int) -> Iterator[slice]:
        """Slices that cover `range(length)`, with a check before each.

        NumPy cannot be interrupted inside a call, and its temporaries are as large as its operands.
        """
        size = max(size, 1)
        for start in range(0, length, size):
            self.check()
            yield slice(start, min(start + size, length))
