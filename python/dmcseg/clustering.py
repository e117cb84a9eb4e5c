"""`cluster`: dynamic mean shift for points with no image behind them."""

from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from .control import Control, Progress
from .errors import InputError
from .grid import SLAB, spread_out
from .limits import MAX_AXES, check_size
from .search import Density, Modes, find_modes, ladder, nearest
from .settings import Settings, checked
from .study import real_array
from .valley import validate

POOL = 1 << 14
"""The clusters are found in an even sample of at most this many points."""
CELLS = 3000
PROBES, PROBED = 48, 1000
"""The radius comes from the distances of so many points to so many others."""
CONDENSING_ROUNDS = 10

Frame = tuple[list[float], float]
"""The origin and unit of the space that is searched."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Clusters:
    """Clusters are numbered from 0, largest first."""

    labels: NDArray[np.int64] = field(repr=False)
    centers: NDArray[np.float64]
    """(clusters, axes) modes of the density."""
    radius: float
    """The smallest radius of the search."""
    notes: tuple[str, ...]
    _modes: Modes = field(repr=False)
    _frame: Frame = field(repr=False)
    _neighbors: int = field(repr=False)

    def predict(
        self, points: ArrayLike, *, threads: int | None = None, timeout: float | None = None
    ) -> NDArray[np.int64]:
        """The cluster of each of (n, axes) points, by the rule that gave `labels`."""
        control, array = Control(threads, timeout), _as_points(points)
        if array.shape[1] != self.centers.shape[1]:
            raise InputError(
                f"the points have {array.shape[1]} columns but the clusters have {self.centers.shape[1]}"
            )
        return _assign(array, self._modes, self._frame, self._neighbors, control)[0]


def cluster(
    points: ArrayLike,
    radius: float | None = None,
    *,
    settings: Settings | None = None,
    threads: int | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Clusters:
    """Find the clusters in (n, axes) points. Distances are Euclidean, so the axes should share a scale.

    `radius` is the smallest radius of the search, in the points' units: detail finer than it is ignored.
    By default it is taken from the distances between points.
    """
    control, settings, array = Control(threads, timeout, progress), checked(settings), _as_points(points)
    if radius is not None and not (isinstance(radius, Real) and 0 < radius < np.inf):
        raise InputError(f"radius must be a positive number, not {radius!r}")
    control.report("finding clusters", 0.0)
    pool = np.require(array.take(spread_out(len(array), POOL), axis=0), np.float64, "CA")
    given = settings.search.radii if radius is None else ladder(float(radius))
    frame = _frame(pool, given and given[0], control)
    density = Density.of(
        _core.framed(pool, frame, control), given and tuple(r / given[0] for r in given), CELLS, control
    )
    candidates = density.cells.take(np.argsort(-density.counts, kind="stable"), axis=1)
    modes = find_modes(density, density.tree, candidates, None, settings, control)
    radii = density.radii if settings.search.adaptive else density.radii[:1]
    modes = validate(modes, density.tree, radii, settings.valley, control)

    control.report("labeling points", 0.6)
    k = settings.refinement.neighbors
    modes = _condensed(modes, control) if k == 1 else modes
    # Numbering by the sample's sizes nearly always spares a pass over all the labels.
    owners = nearest(density.cells, modes.seeds, modes.of_seed, k, control)
    modes = _by_size(modes, np.bincount(owners, density.counts, len(modes)) + 1)[0]
    labels, sizes = _assign(array, modes, frame, k, control)
    modes, renumbered = _by_size(modes, sizes)
    if (renumbered != np.arange(len(renumbered))).any():
        for part in control.chunks(len(labels), 4 * SLAB):
            labels[part] = renumbered.take(labels[part])
    control.report("done", 1.0)
    return Clusters(
        labels=labels,
        centers=np.array(frame[0]) + frame[1] * modes.centers.T.astype(np.float64),
        radius=frame[1] * density.radii[0],
        notes=tuple(modes.notes()),
        _modes=modes,
        _frame=frame,
        _neighbors=k,
    )


def _as_points(points: ArrayLike) -> NDArray:
    array = real_array("points", points)
    if array.ndim != 2 or 0 in array.shape:
        raise InputError(
            f"points must be an (n, axes) array with at least one of each, not shape {array.shape}"
        )
    if array.shape[1] > MAX_AXES:
        raise InputError(f"the points have {array.shape[1]:,} columns and the limit is {MAX_AXES}")
    check_size("points", array.shape)
    return array


def _frame(pool: NDArray[np.float64], radius: float | None, control: Control) -> Frame:
    """With no `radius`, the median distance within which a point has about sqrt(n) / 2 neighbors."""
    few = pool.take(spread_out(len(pool), PROBED), axis=0)
    origin = np.sort(few[spread_out(len(few), PROBES)], axis=0)[min(PROBES, len(few)) // 2]
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = np.sort(np.abs(few - origin).ravel())
    offsets = offsets[(offsets > 1e-300) & (offsets < 1e300)]
    frame = (
        np.nan_to_num(origin).tolist(),
        radius or (float(offsets[len(offsets) // 2]) if len(offsets) else 1.0),
    )
    if radius or not len(offsets):
        return frame
    squared = np.zeros((min(PROBES, len(few)), len(few)), np.float32)
    for axis in _core.framed(few, frame, control):
        squared += np.square(axis[spread_out(len(few), PROBES), None] - axis)
    neighbors = round(max(len(pool) ** 0.5 / 2, 8) * len(few) / len(pool))
    rank = min(max(neighbors, 3), len(few) // 5 + 1, len(few) - 1)
    reach = np.partition(squared, rank, axis=1)[:, rank]
    # Copies of a point say nothing about the scale.
    for probe in np.flatnonzero(reach == 0):
        reach[probe] = squared[probe][squared[probe] > 0].min(initial=16) / 16
    return frame[0], frame[1] * float(np.sort(reach)[len(reach) // 2]) ** 0.5


def _condensed(modes: Modes, control: Control) -> Modes:
    """Only the centers and the seeds that are needed to label the other seeds right, as Hart proposed."""
    kept, labels = modes.centers, np.arange(len(modes), dtype=np.uint32)
    for _ in range(CONDENSING_ROUNDS):
        wrong = np.flatnonzero(nearest(modes.seeds, kept, labels, 1, control) != modes.of_seed)
        if not len(wrong):
            return replace(modes, seeds=kept, of_seed=labels)
        kept = np.concatenate([kept, modes.seeds.take(wrong, axis=1)], axis=1)
        labels = np.concatenate([labels, modes.of_seed[wrong]])
    return modes


def _by_size(modes: Modes, sizes: NDArray) -> tuple[Modes, NDArray[np.intp]]:
    """The centers that have points, largest first, and each old center's new number."""
    order = np.lexsort((*modes.centers[::-1], -sizes))[: np.count_nonzero(sizes)]
    renumbered = np.full(len(modes), -1)
    renumbered[order] = np.arange(len(order))
    of_seed = renumbered[modes.of_seed]
    seeds = modes.seeds.compress(of_seed >= 0, axis=1)
    centers = modes.centers.take(order, axis=1)
    return Modes(centers, seeds, of_seed[of_seed >= 0].astype(np.uint32), modes.capped), renumbered


def _assign(
    points: NDArray, modes: Modes, frame: Frame, k: int, control: Control
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each point's label, and the number of points with each."""
    labels, sizes = np.empty(len(points), np.int64), np.zeros(len(modes), np.int64)
    for part in control.chunks(len(points), 16 * SLAB // points.shape[1]):
        rows = np.require(points[part], np.float32 if points.dtype == np.float32 else np.float64, "CA")
        counts = _core.nearest_rows(rows, frame, modes.seeds, modes.of_seed, k, labels[part], control)
        sizes[: len(counts)] += counts
    return labels, sizes
