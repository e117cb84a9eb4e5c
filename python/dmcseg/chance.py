"""Smoothed noise has patches of like values, and each is a peak of the density. They are no classes."""

import numpy as np
from numpy.typing import NDArray

from .control import Control
from .features import Features
from .sample import Sample

EDGELESS = 1.2
"""A contrast whose `Scale.tails` is below this may have no edge at all."""


def is_noise(features: Features, sample: Sample, labels: NDArray[np.uint8], control: Control) -> bool:
    """Whether the image has no edges, and the classes fit it no better than chance would let them."""
    if any(scale.tails > EDGELESS for scale in features.scales.values()):
        return False
    classes, whole = (sample.fit(part, control)[1] for part in (labels, labels.clip(max=1)))
    shares, dims = classes.weights / classes.weights.sum(), len(sample.values)
    # Per voxel, the log likelihood that the classes gain over one Gaussian.
    volumes, volume = (np.linalg.slogdet(part.covariances)[1] / 2 for part in (classes, whole))
    gain = volume[0] - shares @ (volumes - np.log(shares))
    # The voxels in one independent patch, if the image is a Gaussian field with such steps between neighbors.
    steps = np.average(sample.edges**2, weights=sample.weights) + 1e-9
    patch = (2 * np.pi * np.trace(whole.covariances[0]) / steps) ** (len(features.grid.fine_axes) / 2)
    # By chance, each parameter gains half a unit.
    return bool(gain * sample.total / patch < (len(classes) - 1) * (dims + 1) * (dims + 2) / 4)
