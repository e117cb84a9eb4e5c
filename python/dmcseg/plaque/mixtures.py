"""Partial volume: voxels that hold two tissues must not be named as a third."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .vessel import Vessel

NEIGHBORS = 8.0
"""On a border, what a neighborhood all of one tissue is worth to that tissue, as a log likelihood."""
_MAD_TO_SD = 1.4826


def scatter(differences: NDArray, signals: NDArray) -> NDArray:
    """A robust standard deviation for each column. With no noise it is 1% of the signal."""
    least = 0.01 * abs(signals).mean(axis=0) + np.finfo(np.float32).tiny
    return np.maximum(_MAD_TO_SD * np.median(abs(differences), axis=0), least)


def settle(
    tissues: NDArray, signals: NDArray, covered: NDArray, vessel: Vessel, baseline: int | None
) -> None:
    """Mend the cropped image of tissue codes where partial volume misled the classes."""
    rims = covered & ~vessel.interior
    _settle_rim(tissues, rims, vessel, baseline)
    _settle_borders(tissues, signals, covered, rims, baseline)
    _settle_rim(tissues, rims, vessel, baseline)


def _settle_borders(
    tissues: NDArray, signals: NDArray, inside: NDArray, rims: NDArray, baseline: int | None
) -> None:
    """Move each border to where the signal is halfway between the two tissues'.

    A small class takes in the blur around it, which can add half to a calcification's volume. So a
    tissue's own signal is read at its heart, and each voxel goes to the nearby tissue that it is most like.
    """
    (box,) = ndimage.find_objects(inside.view(np.uint8))
    tissues, inside, values = tissues[box], inside[box], signals[box][inside[box]]
    rim = rims[box][inside]
    for _ in range(2):
        codes, members = np.unique(tissues[inside], return_inverse=True)
        shares, hearts = [], []
        for index, code in enumerate(codes):
            share = ndimage.gaussian_filter((tissues == code) & inside, (0, 1, 1), output=np.float32)[inside]
            own = np.flatnonzero(members == index)
            hearts.append(np.median(values[own[share[own] >= np.quantile(share[own], 0.75)]], axis=0))
            # A cap thinner than a voxel makes no class, so in the rim the baseline is always near.
            shares.append(np.maximum(share, 0.5 * rim) if code == baseline else share)
        sd = scatter(values - np.array(hearts)[members], values)
        costs = [
            np.where(
                share > 0.1, np.square((values - heart) / sd).sum(axis=1) / 2 - NEIGHBORS * share, np.inf
            )
            for share, heart in zip(shares, hearts, strict=True)
        ]
        tissues[inside] = codes[np.argmin(costs, axis=0)]


def _settle_rim(tissues: NDArray, rims: NDArray, vessel: Vessel, baseline: int | None) -> None:
    """Undo the names that partial volume gives to the wall's rim.

    Next to black blood or air a fibrous voxel looks calcified, and next to fat it looks like
    hemorrhage. So a rim voxel keeps its tissue only where that tissue continues into the interior.
    Otherwise it gets the baseline tissue or, with none, that of the interior beside it.
    """
    thin = vessel.shrink(vessel.shrink(~vessel.interior))
    for plane, rim, interior, alone in zip(tissues, rims, vessel.interior, thin, strict=True):
        if interior.any():
            inward = plane[*ndimage.distance_transform_edt(~interior, vessel.spacing[1:], False, True)]
            changed = rim & ~alone & (plane != inward)
            plane[changed] = baseline or inward[changed]
    if baseline:
        tissues[rims & thin] = baseline
