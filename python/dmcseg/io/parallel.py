"""Work on several items within one call's threads, deadline and progress."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ..control import Control
from ..errors import Error

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Part(Control):
    """A stretch of a call's progress. With no stretch it reports nothing, as suits a worker thread."""

    def __init__(self, whole: Control, stretch: tuple[float, float] | None = None) -> None:
        super().__init__(whole.threads)
        self._whole, self._stretch = whole, stretch
        self.canceled = False

    def check(self) -> None:
        if self.canceled:
            raise Error("canceled")
        self._whole.check()

    def remaining(self) -> float | None:
        return self._whole.remaining()

    def report(self, stage: str, fraction: float) -> None:
        self.check()
        if self._stretch is not None:
            start, end = self._stretch
            self._whole.report(stage, start + fraction * (end - start))


def each(
    work: Callable[[Item, Control], Outcome],
    items: Sequence[Item],
    control: Control,
    stage: str,
    threaded: bool = True,
) -> list[Outcome]:
    """Map `work` over `items`, in order. The threads end with the call, so a later fork is safe."""
    count = len(items)

    def collect(outcomes: Iterable[Outcome]) -> list[Outcome]:
        done = []
        for outcome in outcomes:
            done.append(outcome)
            control.report(stage, len(done) / count)
        return done

    control.report(stage, 0.0)
    workers = min(control.threads, count) if threaded else 1
    if workers <= 1:
        return collect(
            work(item, Part(control, (n / count, (n + 1) / count))) for n, item in enumerate(items)
        )
    from concurrent.futures import ThreadPoolExecutor

    part, pool = Part(control), ThreadPoolExecutor(workers)
    try:
        return collect(pool.map(lambda item: work(item, part), items))
    finally:
        part.canceled = True  # After an error or Ctrl-C, the other workers stop at their next check.
        pool.shutdown(cancel_futures=True)
