"""The best of several runs."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

BUDGET = 2.0
"""Seconds after which a call is not repeated."""


def best_time(call: Callable[[], T]) -> tuple[float, T]:
    """Seconds, and what the call returns."""
    times: list[float] = []
    while sum(times) < BUDGET and len(times) < 50:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result
