"""`cluster`: dynamic mean shift for points with no image behind them."""

from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .control import Control, Progress
from .errors import InputError
from .grid import SLAB, spread_out
from .limits import MAX_AXES, check_size
from .search import Density, Modes, find_modes, ladder
from .settings import Settings, checked
from .study import real_array
from .valley import validate

POOL = 1 << 16
CELLS = 3000
PROBES, PROBED = 48, 2000
FAR = 1e6
"""In radii. Coordinates are clipped there, so that squared distances fit float32."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Clusters:
    """Clusters are numbered from 0, largest first."""

    labels: NDArray[np.intp] = field(repr=False)
    centers: NDArray[np.float64]
    """(clusters, axes) modes of the density."""
    radius: float
    """The smallest radius of the search."""
    notes: tuple[str, ...]
    _modes: Modes = field(repr=False)
    _frame: tuple[NDArray[np.float64], float] = field(repr=False)
    _neighbors: int = field(repr=False)

    def predict(
        self, points: ArrayLike, *, threads: int | None = None, timeout: float | None = None
    ) -> NDArray[np.intp]:
        """The cluster of each of (n, axes) points, by the rule that gave `labels`."""
        control, array = Control(threads, timeout), _as_points(points)
        if array.shape[1] != self.centers.shape[1]:
            raise InputError(
                f"the points have {array.shape[1]} columns but the clusters have {self.centers.shape[1]}"
            )
        return _assign(array, self._modes, self._frame, self._neighbors, control)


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
    pool = array[spread_out(len(array), POOL)] if len(array) > POOL else array
    few = _finite(pool[spread_out(len(pool), PROBED)].astype(np.float64))
    given = settings.search.radii if radius is None else ladder(float(radius))
    frame = (np.median(few, axis=0), given[0] if given else _usual_radius(few, len(pool)))

    radii = given and tuple(r / given[0] for r in given)
    density = Density.of(_scaled(pool, frame), radii, CELLS, control)
    candidates = density.cells.take(np.argsort(-density.counts, kind="stable"), axis=1)
    modes = find_modes(density, density.tree, candidates, None, settings, control)
    modes = validate(
        modes,
        density.tree,
        density.radii[:3] if settings.search.adaptive else density.radii[:1],
        settings.valley,
        control,
    )

    control.report("labeling points", 0.6)
    k = settings.refinement.neighbors
    labels = _assign(array, modes, frame, k, control)
    sizes = sum(
        np.bincount(labels[part], minlength=len(modes)) for part in control.chunks(len(labels), 4 * SLAB)
    )
    order = np.lexsort((*modes.centers[::-1], -np.asarray(sizes)))[: np.count_nonzero(sizes)]
    renumbered = np.full(len(modes), -1)
    renumbered[order] = np.arange(len(order))
    for part in control.chunks(len(labels), 4 * SLAB):
        labels[part] = renumbered[labels[part]]
    of_seed = renumbered[modes.of_seed]
    modes = replace(
        modes,
        centers=modes.centers[:, order],
        seeds=modes.seeds.compress(of_seed >= 0, axis=1),
        of_seed=of_seed[of_seed >= 0].astype(np.uint32),
    )
    control.report("done", 1.0)
    return Clusters(
        labels=labels,
        centers=frame[0] + frame[1] * modes.centers.T.astype(np.float64),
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


def _finite(values: NDArray) -> NDArray:
    if not np.isfinite(values).all():
        raise InputError("the points hold NaN or infinity; drop those rows")
    return values


def _usual_radius(few: NDArray[np.float64], total: int) -> float:
    """The median distance within which a point has about sqrt(total) / 3 neighbors."""
    size = float(np.abs(few - few[0]).max())
    if size == 0:
        return 1.0
    planes = np.ascontiguousarray((few - few[0]).T / size)
    squared = np.zeros((min(PROBES, len(few)), len(few)))
    for axis in planes:
        squared += (axis[spread_out(len(few), PROBES), None] - axis) ** 2
    rank = min(max(round(max(total**0.5 / 3, 8) * len(few) / total), 3), len(few) // 5 + 1, len(few) - 1)
    # Copies of a point say nothing about the scale.
    apart = np.where(squared > 0, squared, np.inf)
    reach = np.partition(squared, rank, axis=1)[:, rank]
    return size * float(np.sqrt(np.median(np.where(reach > 0, reach, apart.min(axis=1) / 16))))


def _scaled(points: NDArray, frame: tuple[NDArray[np.float64], float]) -> NDArray[np.float32]:
    """(axes, n) points in radii from the middle."""
    planes = np.empty(points.shape[::-1], np.float32)
    for start in range(0, len(points), step := max(SLAB // 8 // len(planes), 1)):
        part = np.subtract(_finite(points[start : start + step]).T, frame[0][:, None], order="C")
        with np.errstate(over="ignore"):
            part *= 1 / frame[1]
        part.clip(-FAR, FAR, out=planes[:, start : start + step], casting="same_kind")
    return planes


def _assign(
    points: NDArray, modes: Modes, frame: tuple[NDArray[np.float64], float], k: int, control: Control
) -> NDArray[np.intp]:
    labels = np.empty(len(points), np.intp)
    for part in control.chunks(len(points), 4 * SLAB // points.shape[1]):
        labels[part] = modes.assign(_scaled(points[part], frame), k, control)
    return labels
