"""How strongly a pair of neighboring classes looks like two tissues rather than two halves of one.

Real tissue is often a shoulder or a tail of the density, with no true dip before it. But the log density
of one tissue is concave, so a dip below the chord between two centers is a valley all the same.
"""

import numpy as np
from numpy.typing import NDArray

from . import _core
from .control import Control
from .gaussians import Gaussians
from .sample import Sample
from .space import Space

BINS_BETWEEN, BINS_BEYOND = 20, 3
"""The histogram has this many bins from one center to the other, and this many beyond each."""

_STEPS = np.linspace(0, 1, 11)
_BIN_CENTERS = (np.arange(BINS_BETWEEN + 2 * BINS_BEYOND) + 0.5 - BINS_BEYOND) / BINS_BETWEEN
_EPANECHNIKOV = np.maximum(1 - ((_BIN_CENTERS[:, None] - _STEPS) * BINS_BETWEEN / BINS_BEYOND) ** 2, 0)

W = dict(
    apart=0.3,
    shape=1.0,
    valley=0.5,
    border=0,
    texture=0.5,
    contrast=1.0,
    rarity=0.35,
    z=1,
    big=0.1,
    zh=8,
    zl=2,
    few=1.5,
)

USUAL_CONTRAST = 0.3
"""Tissues that differ by more than this share of their signal gain evidence, and those below lose it."""


def weigh(
    sample: Sample,
    labels: NDArray[np.uint8],
    classes: Gaussians,
    pairs: tuple[NDArray, NDArray],
    space: Space,
    significance: float,
    control: Control,
) -> NDArray[np.float64]:
    """The evidence for each pair of rows of `classes`."""
    a, b = pairs
    axes, squared, mean = classes.discriminants(a, b)
    # `apart` and `shape` are the two terms of the Bhattacharyya distance.
    volume = np.linalg.slogdet(classes.covariances)[1]
    apart, shape = squared / 8, (np.linalg.slogdet(mean)[1] - (volume[a] + volume[b]) / 2) / 2

    axes *= (BINS_BETWEEN / squared.clip(min=1e-12))[:, None]
    axes = np.column_stack([BINS_BEYOND - (axes * classes.means[a]).sum(axis=1), axes]).astype(np.float32)
    weights = np.stack([sample.weights, sample.weights * sample.edges])
    ends = (np.column_stack(pairs) + 1).tolist()
    profiles = _core.project(sample.values, weights, labels, ends, axes, len(_BIN_CENTERS), control)
    counts, edges = np.einsum("psb,bt->spt", profiles, _EPANECHNIKOV)
    doubt = W["z"] * significance * np.sqrt(counts + 1)
    valley = (_chord(np.log((counts - doubt).clip(min=0.5))) - np.log(counts + doubt + 0.1)).max(axis=1)
    # Where two tissues meet, the image changes faster than inside either.
    sharpness = np.log((edges + 1e-3) / (counts + 1e-3))
    border = (sharpness - _chord(sharpness)).max(axis=1)
    roughness = np.log(np.bincount(labels, weights[1], len(classes) + 1)[1:] / classes.weights + 1e-3)

    # An image that was shifted has no true zero; put it where a magnitude image would have it.
    signal = classes.means - space.origin + space.origin.clip(W["zl"] * space.spread, W["zh"] * space.spread)
    contrast = (2 * np.abs(signal[a] - signal[b]) / (np.abs(signal[a]) + np.abs(signal[b]) + 1e-9)).max(
        axis=1
    )
    share = np.minimum(classes.weights[a], classes.weights[b]) / sample.total
    return (
        W["valley"] * valley.clip(0, 5)
        + W["apart"] * apart
        + W["shape"] * shape
        + W["border"] * border.clip(max=1.5)
        + W["texture"] * np.abs(roughness[a] - roughness[b]).clip(max=1.5)
        + W["contrast"] * np.log(contrast.clip(0.08, 1) / USUAL_CONTRAST)
        - W["few"] / np.sqrt(np.minimum(classes.weights[a], classes.weights[b]))
        - W["rarity"] * np.log(W["big"] / share).clip(min=0)
    )


def _chord(profiles: NDArray) -> NDArray:
    return profiles[:, :1] + (profiles[:, -1:] - profiles[:, :1]) * _STEPS
