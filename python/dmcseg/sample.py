"""A weighted sample of voxels that keeps the rare ones, on which candidate classes are judged."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import _core
from .control import Control
from .features import Features
from .gaussians import Gaussians
from .search import Density
from .space import Space

EVEN = 5000
"""About this many voxels are drawn evenly, and a tenth of a larger pool ..."""
PER_CELL = 2
"""... and at least this many from each cell of the feature space."""

VARIANCE_FLOOR = 0.05
"""In squared noise units. No class is taken to be tighter than this."""


@dataclass(frozen=True, eq=False)
class Sample:
    voxels: NDArray[np.intp]
    values: NDArray[np.float32]
    weights: NDArray[np.float32]
    """How many voxels of the pool each stands for."""
    edges: NDArray[np.float32]
    """The distance from each to its neighbors in the image, root mean square."""

    @classmethod
    def draw(cls, features: Features, density: Density, space: Space, control: Control) -> "Sample":
        total = len(features.pool)
        odds = np.clip(PER_CELL / density.counts, max(EVEN / total, 0.1), None).clip(max=1)[density.of_point]
        drawn = np.flatnonzero(np.random.default_rng(0).random(total, np.float32) < odds)
        voxels, grid = features.pool[drawn], features.grid
        squared = features.edges(voxels, grid.steps(grid.fine_axes), control)
        present = squared < _core.OUTSIDE
        edges = np.sqrt(
            np.einsum("nj,nj->n", squared.clip(max=_core.OUTSIDE), present)
            / np.einsum("nj->n", present, dtype=np.float32).clip(min=1)
        )
        return cls(voxels, features.values.take(voxels, axis=1), 1 / odds[drawn], edges)

    def moments(self, labels: NDArray[np.uint8], count: int, control: Control) -> NDArray[np.float64]:
        """For labels 1 to `count`. Label 0 marks voxels that describe no class."""
        return _core.moments(self.values, self.weights, labels, count + 1, control)[1:]

    def fit(self, labels: NDArray[np.uint8], control: Control) -> tuple[NDArray[np.uint8], Gaussians]:
        """A Gaussian for each label in use, and the labels renumbered to match."""
        moments = self.moments(labels, int(labels.max()), control)
        used = moments[:, 0, 0] > 0
        if not used.all():
            labels = np.concatenate([[0], used.cumsum()]).astype(np.uint8)[labels]
        return labels, Gaussians.from_moments(moments[used], VARIANCE_FLOOR)
