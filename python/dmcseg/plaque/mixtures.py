"""Partial volume: voxels that hold two tissues must not be named as a third."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .vessel import Vessel

COATING = 0.6
"""A class may be a halo if this share of its voxels touch one other class."""
OFF_LINE = 0.15
"""How far a mixture may lie off the line between its two parts, as a share of the line's length."""


def halos(signals: Mapping[int, NDArray], labels: NDArray) -> dict[int, int]:
    """The classes that are only the blurred border between two others, each with the one it is more like.

    The edge of a calcification, for one, is a little darker than fibrous tissue, and so passes for a core.
    """
    touching = np.zeros((max(signals) + 1,) * 2)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            around = labels[tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)]
            beside = around[ndimage.maximum_filter(around == label, 3)]
            touching[:, label] = np.bincount(beside, minlength=len(touching))
    sizes = touching.diagonal().copy()
    np.fill_diagonal(touching, 0)

    found = {}
    for label, signal in signals.items():
        first, second = np.argsort(-touching[label], kind="stable")[:2].tolist()
        if touching[label, first] >= COATING * sizes[label] and touching[label, second] >= sizes[label] / 4:
            line, offset = signals[second] - signals[first], signal - signals[first]
            along = offset @ line / max(line @ line, 1e-12)
            if 0 < along < 1 and np.linalg.norm(offset - along * line) < OFF_LINE * np.linalg.norm(line):
                found[label] = first if along < 0.5 else second
    return found


def settle_rim(tissues: NDArray, rims: NDArray, vessel: Vessel, baseline: int | None) -> None:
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
