"""Shading: a smooth gain over the image, fitted without labels and removed only where that helps.

Nearby voxels are mostly the same tissue, so their ratio is the ratio of the gain. Distant pairs would
flatten real anatomy. The log of the gain is quadratic in position.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import _core
from .control import Control
from .grid import Grid, spread_out
from .region import Region

PAIRS = 3000
REACH = 0.1
"""How far apart a pair may be, as a share of the mask's extent."""
MIN_PAIRS = 200
ROUNDS = 5

SHARED_GAIN = 0.25
"""The entropy, in nats, that one field for all contrasts must take out of the histogram to be used."""
OWN_GAIN = 0.7
"""What a field per contrast must gain beyond that. It can also flatten a tissue's real variation."""

_POWERS = np.array([p for p in np.ndindex(3, 3, 3) if sum(p) <= 2])
"""The exponents of (slice, row, column) in each term; the first is the constant."""


@dataclass(frozen=True, eq=False)
class Field:
    grid: Grid
    coefficients: NDArray[np.float64]
    """(1 or planes, terms) of the log gain."""
    bounds: tuple[float, float]
    """The log gain's range within the mask. Beyond it, a quadratic runs wild."""

    @property
    def span(self) -> float:
        """The highest gain over the lowest."""
        return float(np.exp((self.bounds[1] - self.bounds[0]) / 1.2))

    def gain(self, z: NDArray, y: NDArray, x: NDArray) -> NDArray[np.float32]:
        """(1 or planes, z, y, x) gains at the given indices along each axis of the box."""
        z, y, x = (_positions(self.grid, axis, index) for axis, index in enumerate((z, y, x)))
        # Horner's rule along the rows; the other two axes go into its three coefficients.
        rows = np.zeros((3, len(self.coefficients), len(z), len(y), 1), np.float32)
        for (a, b, c), weights in zip(_POWERS, self.coefficients.T, strict=True):
            rows[c, ..., 0] += np.multiply.outer(weights, np.outer(z**a, y**b))
        x = x.astype(np.float32)
        log = (rows[2] * x + rows[1]) * x + rows[0]
        return np.exp(log.clip(*self.bounds, out=log), out=log)

    def remove(self, values: NDArray[np.float32], control: Control) -> None:
        z, y, x = map(np.arange, self.grid.extent)
        for slices, rows in self.grid.slabs(control):
            self.grid.unpadded(values)[:, slices, rows] /= self.gain(z[slices], y[rows], x)


def _positions(grid: Grid, axis: int, index: NDArray) -> NDArray[np.float64]:
    """Distance from the box's middle, where its longest side runs from -1 to 1."""
    longest = max(grid.extent[a] * grid.spacing[a] for a in grid.axes)
    return (index - (grid.extent[axis] - 1) / 2) * (2 * grid.spacing[axis] / longest)


def _terms(grid: Grid, coordinates: NDArray) -> NDArray[np.float64]:
    """(terms, n), without the constant."""
    along = [_positions(grid, axis, index) for axis, index in enumerate(coordinates)]
    z, y, x = ((1.0, values, values * values) for values in along)
    return np.stack([z[a] * y[b] * x[c] for a, b, c in _POWERS[1:]])


def fit_field(region: Region, values: NDArray[np.float32], control: Control) -> Field | None:
    """One field for all contrasts, one for each, or None, by how much each sharpens the histogram."""
    grid, random = region.grid, np.random.default_rng(0)
    first = region.pool[spread_out(len(region.pool), PAIRS)]
    here, extent = grid.coordinates(first), np.array(grid.extent)[:, None]
    reach = np.array(
        [[max(2 * REACH / (_positions(grid, a, 1) - _positions(grid, a, 0)), 1)] for a in range(3)]
    )
    there = (here + np.rint(random.uniform(-1, 1, here.shape) * reach).astype(np.intp)).clip(0, extent - 1)
    second = first + np.array(grid.strides) @ (there - here)
    levels, others = (values.take(voxels, axis=1).astype(np.float64) for voxels in (first, second))
    # A gain shows only where there is signal, and only in images whose zero means no signal.
    bright = (levels > 2).all(axis=0)
    usable = bright & (others > 2).all(axis=0) & region.inside[second] & (first != second)
    if usable.sum() < MIN_PAIRS or (levels < -2).mean(axis=1).max() > 0.02:
        return None

    terms, logs = _terms(grid, here), np.log(levels.clip(min=2))
    design = (terms - _terms(grid, there))[:, usable]
    ratios = logs[:, usable] - np.log(others[:, usable])
    middle = terms.mean(axis=1)
    terms -= middle[:, None]
    cell = 0.3 * logs[:, bright].std(axis=1, keepdims=True) + 1e-6

    def entropy(coefficients: NDArray) -> float:
        corrected = (logs - np.einsum("pt,tn->pn", coefficients, terms))[:, bright]
        return _entropy((corrected - corrected.mean(axis=1, keepdims=True)) / cell, control)

    shared, own = _regress(design, ratios)
    options = [np.zeros_like(shared), shared, own]
    best = int(
        np.argmin(
            [entropy(o) + c for o, c in zip(options, (0, SHARED_GAIN, SHARED_GAIN + OWN_GAIN), strict=True)]
        )
    )
    if best == 0:
        return None
    log = np.einsum("pt,tn->pn", options[best], terms)
    margin = 0.1 * np.ptp(log)
    coefficients = np.column_stack([-options[best] @ middle, options[best]])
    return Field(
        grid, coefficients, (max(float(log.min() - margin), -4.0), min(float(log.max() + margin), 4.0))
    )


def _regress(design: NDArray, ratios: NDArray) -> tuple[NDArray, NDArray]:
    """Robust (1, terms) and (planes, terms) fits. Pairs that straddle a border get no weight."""
    ridge = 1e-2 * np.eye(len(design))
    residuals, scatter = ratios, np.diag(np.median(ratios**2, axis=1))
    for _ in range(ROUNDS):
        precision = np.linalg.inv(scatter + 1e-8 * np.eye(len(scatter)))
        misfit = (np.einsum("pq,qn->pn", precision, residuals) * residuals).sum(axis=0)
        weights = np.maximum(1 - misfit / (3 * np.median(misfit) + 1e-12), 0) ** 2
        weighted = design * weights
        normal = np.einsum("sn,tn->st", weighted, design) + ridge
        own = np.linalg.solve(normal, np.einsum("tn,pn->tp", weighted, ratios)).T
        residuals = ratios - np.einsum("pt,tn->pn", own, design)
        scatter = np.einsum("pn,qn->pq", residuals * weights, residuals) / weights.sum()
    # Generalized least squares: anatomy moves the contrasts in its own direction, a gain moves all alike.
    trust = precision.sum(axis=0)
    return (trust @ own / trust.sum())[np.newaxis], own


def _entropy(points: NDArray, control: Control) -> float:
    """Up to a constant, from the counts in unit cells."""
    counts = _core.collapse(np.ascontiguousarray(points, np.float32), 1.0, points.shape[1], control)[1]
    return -float((counts * np.log(np.maximum(counts - 1, 0.5))).sum() / points.shape[1])
