"""Rigid correction of motion between contrasts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..control import Control
from ..errors import InputError
from ..io.identity import same_frame
from ..io.loading import place_contrasts
from ..io.masks import grid_of, load_mask
from ..io.parallel import Part, each
from ..io.volume import Volume, sentences
from ..study import Study
from .region import Region
from .rigid import find_motion


def register(
    study: Study, around: ArrayLike | None = None, fixed: str | None = None, control: Control | None = None
) -> Study:
    """Move each contrast onto the fixed one, by default the first, as judged around a mask.

    `around` defaults to the study's mask. The notes of the new study name the fixed contrast and each shift.
    """
    control = control or Control()
    mask = study.mask if around is None else load_mask(around, study, control=control)[0]
    grid = replace(grid_of(study), dicom=None)
    volumes = {name: replace(grid, array=image) for name, image in study.contrasts.items()}
    maps, notes = correct_maps(
        volumes, dict.fromkeys(volumes, np.eye(4)), mask, fixed, Part(control, (0.0, 0.9))
    )
    contrasts, coverage = place_contrasts(volumes, maps, mask, Part(control, (0.9, 1.0)))
    return replace(study, contrasts=contrasts, notes=(*study.notes, *sentences(notes + coverage)))


def correct_maps(
    volumes: Mapping[str, Volume],
    maps: Mapping[str, NDArray],
    mask: NDArray[np.bool_] | None,
    fixed: str | None,
    control: Control,
) -> tuple[dict[str, NDArray], list[str]]:
    """Correct for motion each map from the indices of the first volume to those of another."""
    first = next(iter(volumes))
    still = first if fixed is None else fixed
    if still not in volumes:
        raise InputError(f"the fixed contrast {still!r} is not one of {', '.join(map(repr, volumes))}")
    if not same_frame(volumes[first], volumes[still]):
        raise InputError(f"the fixed contrast {still!r} is from another visit than {first!r}; give it first")
    if mask is not None and not mask.any():
        raise InputError("the mask is empty, so there is nothing to register around")
    region = Region.around(mask, volumes[first])
    unit = "mm" if all(volumes[first].calibrated[1:]) else "pixels"

    def correct(name: str, part: Control) -> tuple[NDArray, str]:
        far = not same_frame(volumes[still], volumes[name])
        target, source = [(volumes[key].stack, maps[key] @ region.to_index) for key in (still, name)]
        motion = find_motion(target, source, region, far, part)
        if motion is None and far:
            raise InputError(
                f"contrast {name!r} is from another visit and could not be aligned with {still!r}"
            )
        if motion is None:
            return maps[name], f"contrast {name!r} was not moved: no better match with {still!r} was found"
        if np.array_equal(motion, np.eye(4)):
            return maps[name], f"contrast {name!r} was already aligned and was not moved"
        moved = maps[name] @ region.to_index @ motion @ np.linalg.inv(region.to_index)
        return moved, f"contrast {name!r} was {_described(np.linalg.inv(motion), unit)}"

    moving = [name for name in volumes if name != still]
    found = dict(zip(moving, each(correct, moving, control, "registering"), strict=True))
    notes = [f"registration kept contrast {still!r} fixed", *(note for _, note in found.values())]
    return {name: found[name][0] if name in found else maps[name] for name in volumes}, notes


def _described(move: NDArray, unit: str) -> str:
    shift = move[:3, 3]
    degrees = np.degrees(np.arccos(np.clip((np.trace(move[:3, :3]) - 1) / 2, -1, 1)))
    parts = ", ".join(
        f"{axis} {value:+.2f}"
        for axis, value in zip(("slice", "row", "column"), shift.round(2) + 0.0, strict=True)
    )
    return f"moved by {np.linalg.norm(shift):.2f} {unit} ({parts}) and turned by {degrees:.1f} degrees"
