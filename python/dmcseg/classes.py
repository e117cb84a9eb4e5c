"""The classes of an image: the method's steps from the quad-tree to the validated centers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import _core
from .control import Control
from .errors import InputError
from .features import Features
from .gaussians import Gaussians
from .grid import SLAB
from .sample import Sample
from .search import Density, Modes, find_modes
from .settings import Settings, Valley
from .shoulders import consolidate
from .space import Space
from .valley import validate

CELLS = 2000
BLOCKS = 4000
"""The quad-tree stops at blocks so large that about this many fill the mask."""

POOLING = 0.5
"""The share of the common covariance in each class's own. A border blurred by partial volume lies halfway
between two tissues; with covariances of their own alone, the broader class would take all of the blur."""

FINAL=2
FPOOL=.5
FPRIOR=1
STRAY = 3.0
"""A voxel this many top radii from every seed is an outlier, and describes no class."""


@dataclass(frozen=True, eq=False)
class Classes:
    """What labels a voxel."""

    gaussians: Gaussians
    seeds: NDArray[np.float32] | None = None
    """(planes, n) features. If given, the nearest of these label a voxel, and the Gaussians only refine."""
    seed_labels: NDArray[np.uint32] | None = None
    metric: NDArray[np.float64] | None = None
    """Takes features to the space in which nearness is measured."""

    def take(self, rows: NDArray) -> "Classes":
        """Only the given classes, numbered in that order."""
        if self.seeds is None or self.seed_labels is None:
            return Classes(self.gaussians.take(rows))
        renumbered = np.zeros(len(self.gaussians) + 1, np.uint32)
        renumbered[rows + 1] = np.arange(1, len(rows) + 1)
        labels = renumbered[self.seed_labels]
        return Classes(
            self.gaussians.take(rows),
            self.seeds.compress(labels > 0, axis=1),
            labels[labels > 0],
            self.metric,
        )

    def assign(
        self, values: NDArray[np.float32], k: int, control: Control
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Labels, and a lower bound on what any other label would cost more."""
        labels, margins = self.gaussians.classify(values, control)
        if self.seeds is not None and self.seed_labels is not None and self.metric is not None:
            space = Space(self.gaussians.means.mean(axis=0).round(), self.metric, np.ones(0))
            seeds = space.to_points(self.seeds)
            for part in control.chunks(len(labels), SLAB):
                voxels = np.flatnonzero(labels[part]) + part.start
                nearest = np.empty(len(voxels), np.uint32)
                _core.nearest(
                    space.to_points(values.take(voxels, axis=1)), seeds, self.seed_labels, k, nearest, control
                )
                margins[voxels[labels[voxels] != nearest]] = 0
                labels[voxels] = nearest
        return labels, margins


def image_density(features: Features, settings: Settings, control: Control) -> tuple[Space, Density]:
    space = Space.of(features, settings.search.whiten)
    points = np.empty((len(features.values), len(features.pool)), np.float32)
    for part in control.chunks(len(features.pool), SLAB // len(points)):
        points[:, part] = space.to_points(features.values.take(features.pool[part], axis=1))
    return space, Density.of(points, settings.search.radii, CELLS, control)


def find_classes(
    features: Features, count: int, settings: Settings, n_classes: int | None, control: Control
) -> tuple[Classes, tuple[float, ...], list[str]]:
    """The classes, the radii used, and notes."""
    space, density = image_density(features, settings, control)
    voxels = _propose_seeds(features, count, settings, control)
    grid = features.grid
    positions = (grid.coordinates(voxels) * np.array(grid.spacing)[:, None] / grid.pixel).astype(np.float32)
    climbed = density.flattened(settings.search.flatten, control)
    candidates = space.to_points(features.values.take(voxels, axis=1))
    modes = find_modes(density, climbed, candidates, positions, settings, control)

    control.report("validating centers", 0.6)
    # The evidence allows for counting noise itself, and flattened weights are no counts.
    counted = not (settings.search.flatten or settings.valley.shoulders)
    line = settings.valley if counted else Valley.from_dict(settings.valley.to_dict() | {"significance": 0})
    validated = validate(modes, climbed, density.radii[:1], line, control)
    modes = validated if len(validated) >= (n_classes or 1) else modes
    sample = Sample.draw(features, density, space, control)
    points = space.to_points(sample.values)
    modes = _largest(modes, density, control)
    labels = (modes.assign(points, settings.refinement.neighbors, control) + 1).astype(np.uint8)
    seed_of = np.empty(len(labels), np.uint32)
    _core.nearest(points, modes.seeds, np.arange(modes.seeds.shape[1], dtype=np.uint32), 1, seed_of, control)
    strays = (
        np.square(points - modes.seeds.take(seed_of, axis=1)).sum(axis=0) > (STRAY * density.radii[-1]) ** 2
    )
    if not strays.all():
        labels[strays] = 0
    if settings.valley.shoulders or settings.valley.rim or n_classes:
        labels = consolidate(features, space, sample, labels, settings.valley, n_classes, control)
    labels, gaussians = _split_up_to(n_classes or 1, sample, labels, control)

    if settings.refinement.covariances:
        for _ in range(FINAL):
            blended = (1 - FPOOL) * gaussians.covariances + FPOOL * gaussians.pooled()
            labels, gaussians = sample.fit(Gaussians(gaussians.weights**FPRIOR, gaussians.means, blended).classify(sample.values, control)[0] * (labels > 0), control)
        blended = (1 - POOLING) * gaussians.covariances + POOLING * gaussians.pooled()
        return Classes(Gaussians(gaussians.weights, gaussians.means, blended)), density.radii, modes.notes()
    # As published: one variance for all, in the space that was searched.
    unit = np.linalg.inv(space.matrix.T @ space.matrix)
    variance = np.trace(space.matrix @ gaussians.pooled() @ space.matrix.T) / len(unit)
    round_ones = Gaussians(
        np.ones(len(gaussians)), gaussians.means, np.tile(variance * unit, (len(gaussians), 1, 1))
    )
    described = np.flatnonzero(labels)
    first = described[
        np.unique(seed_of[described].astype(np.intp) << 8 | labels[described], return_index=True)[1]
    ]
    seed_labels = np.empty(modes.seeds.shape[1], np.uint32)
    _core.nearest(
        modes.seeds,
        points.take(described, axis=1),
        labels[described].astype(np.uint32),
        1,
        seed_labels,
        control,
    )
    seeds = space.to_features(modes.seeds).astype(np.float32)
    return Classes(round_ones, seeds, seed_labels, space.matrix), density.radii, modes.notes()


def _propose_seeds(features: Features, count: int, settings: Settings, control: Control) -> NDArray[np.intp]:
    grid = features.grid
    edge = max(round((count / BLOCKS) ** (1 / len(grid.fine_axes))), 2 if count > 400 else 1)
    z, y, x = (edge if axis in grid.fine_axes else 1 for axis in range(3))
    variance = settings.seeding.split**2
    return _core.propose_seeds(features.values, grid.shape, (z, y, x), variance, control).astype(np.intp)


def _largest(modes: Modes, density: Density, control: Control) -> Modes:
    """If there are more centers than labels, the smallest join their nearest."""
    if len(modes) <= _core.MAX_CLASSES:
        return modes
    sizes = np.bincount(modes.assign(density.cells, 1, control), density.counts, len(modes))
    kept = np.argsort(-sizes, kind="stable")[: _core.MAX_CLASSES].astype(np.uint32)
    into = np.empty(len(modes), np.uint32)
    _core.nearest(modes.centers, modes.centers.take(kept, axis=1), kept, 1, into, control)
    return modes.joined(into)


def _split_up_to(
    count: int, sample: Sample, labels: NDArray[np.uint8], control: Control
) -> tuple[NDArray[np.uint8], Gaussians]:
    """With fewer modes than the classes asked for, halve the widest class along its longest axis."""
    labels, gaussians = sample.fit(labels, control)
    while len(gaussians) < count:
        variances, axes = np.linalg.eigh(gaussians.covariances)
        for row in np.argsort(-variances[:, -1] * gaussians.weights, kind="stable"):
            members = np.flatnonzero(labels == row + 1)
            along = np.einsum(
                "p,pn->n", axes[row, :, -1], sample.values[:, members] - gaussians.means[row][:, None]
            )
            if along.min() < 0 < along.max():
                labels[members[along > 0]] = len(gaussians) + 1
                break
        else:
            raise InputError(f"n_classes is {count}, but the image has only {len(gaussians)} distinct values")
        labels, gaussians = sample.fit(labels, control)
    return labels, gaussians
