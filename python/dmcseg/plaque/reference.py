"""Signals relative to muscle, under one coil field that spans the wall and its surroundings."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import cdist

from ..control import Control
from ..errors import InputError
from .vessel import Vessel

CELLS = (12, 48, 48)
"""About how finely the neighborhood is sampled, whatever its size in voxels."""
MAX_PAIRS = 20_000
DEGREES = (2, 4, 4)
NO_SIGNAL = 0.25
"""Below this fraction of the wall's signal lie air and black blood, whose noise floor shows no shading."""

WALL_OVER_MUSCLE = {"T1W": (0.7, 1.7), "TOF": (0.65, 1.7), "PDW": (0.65, 2.1), "T2W": (0.45, 2.8)}
"""What is credible for a wall's lining, be it fibrous tissue or core. Fat, veins and air fall outside."""
ALIKE = 0.15
"""The rms difference in log signal within one tissue."""
MIN_SHARE = 0.1
"""How much of the surroundings the muscle must fill."""


def relative_to_muscle(
    images: Mapping[str, NDArray], vessel: Vessel, muscle: NDArray | None, control: Control
) -> tuple[NDArray, NDArray[np.bool_]]:
    """Return (*shape, contrast) signals in which muscle is 1 everywhere, and the muscle used."""
    signals = np.stack(list(images.values()), dtype=np.float32)
    signals[:, ~np.isfinite(signals).all(axis=0)] = np.nan

    def rescale(region: NDArray, what: str) -> None:
        signals[...] /= level(images, signals[:, region].T, what)[:, None, None, None]

    rescale(vessel.wall, "wall")
    strides = [math.ceil(length / cells) for length, cells in zip(vessel.wall.shape, CELLS, strict=True)]
    smooth = ndimage.uniform_filter(np.fmax(signals, 0), (1, 1, *(max(s, 2) | 1 for s in strides[1:])))
    usable = vessel.shrink(signals.min(axis=0) > 0)
    logs = np.log(smooth.clip(min=1e-6))
    outside = vessel.shrink(vessel.shrink(~(vessel.wall | vessel.lumen)))
    bright = usable & (logs.mean(axis=0) > math.log(NO_SIGNAL))

    control.check()
    field = _coil_field(logs, bright * (outside + 2 * vessel.shrink(vessel.interior)), strides, control)
    logs -= field
    signals /= np.exp(field)
    if muscle is None:
        control.check()
        lining = np.log(level(images, signals[:, _thin_lining(vessel)].T, "wall"))
        muscle = outside & bright
        muscle[muscle] = _find_muscle(list(images), logs[:, muscle].T - lining, outside.sum())
    rescale(muscle, "muscle")
    return np.moveaxis(signals, 0, -1), muscle


def level(names: Mapping[str, object], values: NDArray, what: str) -> NDArray:
    """The median of (voxel, contrast) values, fit to divide by."""
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        raise InputError(f"no voxel of the {what} is covered by every contrast; check the {what} mask")
    medians = np.median(values, axis=0)
    for name, median in zip(names, medians, strict=True):
        if median <= 0:
            raise InputError(f"the {what} has no positive signal in {name}; rules need magnitude images")
    return medians


def _coil_field(logs: NDArray, regions: NDArray, strides: list[int], control: Control) -> NDArray:
    """A smooth log field for each contrast, from the differences between nearby points of one region.

    Differences leave out each tissue's own level, so fat and wall tell as much as muscle, and the
    field carries across them to a muscle that lies some way off. Pairs across an edge lose their weight.
    """
    cells = tuple(slice(stride // 2, None, stride) for stride in strides)
    bases = [
        legvander(np.linspace(-1, 1, length), min(degree, (length - 1) // 2))
        for length, degree in zip(regions.shape, DEGREES, strict=True)
    ]
    degrees = np.indices([basis.shape[1] for basis in bases])
    terms = (degrees.sum(axis=0) > 0) & (degrees.sum(axis=0) + degrees[0] <= max(DEGREES))
    design = np.einsum("ai,bj,ck->abcijk", *(b[cut] for b, cut in zip(bases, cells, strict=True)))[..., terms]
    samples, regions = (
        np.concatenate([design, np.moveaxis(logs, 0, -1)[cells]], axis=-1, dtype=np.float32),
        regions[cells],
    )
    pairs = []
    for axis, lag in ((0, 1), (1, 4), (2, 4)):
        values, region = np.moveaxis(samples, axis, 0), np.moveaxis(regions, axis, 0)
        alike = (region[lag:] == region[:-lag]) & (region[lag:] > 0)
        pairs.append(values[lag:][alike] - values[:-lag][alike])
    chosen = np.concatenate(pairs)
    steps, changes = np.split(chosen[:: len(chosen) // MAX_PAIRS + 1].T.copy(), [terms.sum()])

    fit = np.zeros((len(steps), len(changes)), np.float32)
    for _ in range(6 if len(chosen) > 10 * len(fit) else 0):
        control.check()
        misfit = np.square(changes - np.einsum("ip,ic->cp", steps, fit)).mean(axis=0)
        # Tukey's biweight, with its cutoff at three times the typical misfit.
        weights = np.square(1 - np.minimum(misfit / (9 * np.median(misfit) + 1e-6), 1))
        weighted = steps * weights
        # The ridge keeps the field flat where no pair tells about it.
        normal = np.einsum("ip,jp->ij", weighted, steps) + 1e-5 * weights.sum() * np.eye(len(fit))
        fit = np.linalg.solve(normal, np.einsum("ip,cp->ic", weighted, changes)).astype(np.float32)
    field = np.zeros((len(changes), *terms.shape), np.float32)
    field[:, terms] = fit.T
    for basis in bases:
        field = np.einsum("cijk,ia->cjka", field, basis.T.astype(np.float32, order="C"))
    return field


def _thin_lining(vessel: Vessel) -> NDArray[np.bool_]:
    """The lining's inner layer; in a wall too thin to have one, all of it."""
    inner = vessel.lining & vessel.interior
    return inner if inner.sum() > 0.1 * vessel.lining.sum() else vessel.wall


def _find_muscle(names: list[str], values: NDArray, surroundings: int) -> NDArray[np.bool_]:
    """Which voxels are of the most plentiful uniform tissue whose signal suits muscle.

    `values` is (voxel, contrast): the log of the signal over the lining's.
    """
    bounds = -np.log([WALL_OVER_MUSCLE.get(name, (1e-3, 1e3)) for name in names])
    middle, half_range = bounds.mean(axis=1), (bounds[:, 0] - bounds[:, 1]) / 2
    sample = values[:: len(values) // 400 + 1]
    radius = ALIKE * math.sqrt(len(names))
    modes, near = sample, np.empty((0, 0))
    for _ in range(4 if len(sample) else 0):
        near = cdist(modes, sample) < radius
        modes = np.einsum("ms,sc->mc", near, sample) / near.sum(axis=1, keepdims=True)
    share = near.sum(axis=1) * len(values) / max(len(sample) * surroundings, 1)
    unlikeness = (modes - middle) / half_range
    credible = (share >= MIN_SHARE) & (abs(unlikeness) <= 1).all(axis=1)
    if not (credible.any() and WALL_OVER_MUSCLE.keys() & names):
        raise InputError(
            "no tissue around the artery is credible as muscle, the reference of the naming rules; "
            "give a muscle mask (muscle=, or --muscle)"
        )
    # The ends of a credible range count as two standard deviations.
    best = np.argmax(credible * share * np.exp(-2 * np.square(unlikeness).sum(axis=1)))
    return cdist(modes[[best]], values)[0] < radius
