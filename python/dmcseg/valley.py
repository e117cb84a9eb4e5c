"""The valley decision: a center stays only if the density dips between it and every denser center."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from . import _core
from .control import Control
from .search import Modes
from .settings import Valley

PATH_NEIGHBORS, LINE_NEIGHBORS = 5, 32
"""How many of its nearest centers each center is tested against, with and without paths through others."""


def validate(
    modes: Modes, tree: _core.Tree, radii: Sequence[float], valley: Valley, control: Control
) -> Modes:
    """Remove centers with no valley. One that shows at any of the `radii` counts."""
    if len(modes) < 2:
        return modes
    a, b = nearby_pairs(modes.centers.T, PATH_NEIGHBORS if valley.widest_path else LINE_NEIGHBORS, control)
    starts, ends = modes.centers.take(a, axis=1), modes.centers.take(b, axis=1)
    peaks = np.stack([tree.mass(modes.centers, radius, control) for radius in radii], axis=1)
    floors = np.stack([tree.lowest_along(starts, ends, valley.step * r, r, control) for r in radii], axis=1)
    # An Epanechnikov sum of m has variance 4 m / (D + 4).
    variance = 4 / (len(modes.centers) + 4)

    def dips(peak: float, floor: float) -> bool:
        return (
            peak > valley.ratio * floor
            and peak - floor > valley.significance * (variance * (peak + floor)) ** 0.5
        )

    parent, tops = list(range(len(modes))), peaks.tolist()

    def root(center: int) -> int:
        while parent[center] != center:
            center = parent[center]
        return center

    # Taking the highest passes first finds the widest path between any two groups of centers.
    parted: dict[int, set[int]] = {center: set() for center in parent}
    order = np.lexsort((np.linalg.norm(starts - ends, axis=0), -floors.sum(axis=1)))
    for first, second, floor in zip(
        a[order].tolist(), b[order].tolist(), floors[order].tolist(), strict=True
    ):
        if valley.widest_path:
            first, second = root(first), root(second)
        low, high = sorted((first, second), key=lambda center: (tops[center][0], -center))
        if low == high or parent[low] != low or high in parted[low]:
            continue
        if any(map(dips, map(min, tops[low], tops[high]), floor)):
            parted[low].add(high)
            continue
        parent[low] = high
        if valley.widest_path:
            tops[high] = list(map(max, tops[low], tops[high]))
    return modes.joined(np.array([root(center) for center in range(len(modes))]))


def nearby_pairs(points: NDArray, count: int, control: Control) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Index pairs a < b that link each of (n, axes) points to its `count` nearest."""
    n = len(points)
    if n <= count + 1:
        return np.nonzero(np.arange(n)[:, None] < np.arange(n))
    linked = np.zeros((n, n), bool)
    for part in control.chunks(n, (1 << 20) // points.size):
        offsets = points[part, None] - points
        nearest = np.einsum("abd,abd->ab", offsets, offsets).argpartition(count, axis=1)[:, : count + 1]
        np.put_along_axis(linked[part], nearest, True, axis=1)
    return np.nonzero(np.triu(linked | linked.T, 1))
