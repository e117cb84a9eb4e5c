"""`segment`: the method's flow chart."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, discrete
from .classes import Classes, find_classes
from .control import Control, Progress
from .errors import InputError
from .features import Features, extract_features
from .grid import SLAB
from .model import Model
from .refine import Energy, refine
from .region import Region, find_region, foreground
from .result import Result
from .scaling import measure_scales
from .settings import Settings, checked
from .study import Study, as_mask

logger = logging.getLogger(__name__)


def segment(
    contrasts: Study | Mapping[str, ArrayLike] | NDArray,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    *,
    settings: Settings | None = None,
    n_classes: int | None = None,
    model: Model | None = None,
    threads: int | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Result:
    """Split aligned images into tissue classes.

    Args:
        contrasts: A `Study`, arrays by name, or one array; (row, column) or (slice, row, column).
        mask: Nonzero where to segment. With a `Study`, it replaces the study's mask.
        spacing: The step along each axis in mm. Without it, no volumes are reported.
        settings: Overrides for what is otherwise taken from the data.
        n_classes: Exactly this many classes, chosen among the modes.
        model: Classes fitted before, as `Result.model`, to label these images with.
        threads: The most threads to use; by default, as many as the process may run.
        timeout: Seconds after which to give up with `dmcseg.Timeout`.
        progress: Called with each stage's name and the fraction done.
    """
    control = Control(threads, timeout, progress)
    study = _as_study(contrasts, mask, spacing)
    settings = _agree(settings, n_classes, model)

    control.report("reading voxels", 0.0)
    region, values, notes = _survey(study, control)
    scales = measure_scales(region) if model is None else model.scales_for(region)
    if values is not None and model is None and n_classes in (None, len(values)):
        settings = discrete.exact(settings)
    elif values is not None and n_classes and n_classes > len(values):
        raise InputError(f"n_classes is {n_classes}, but the image has only {len(values)} distinct values")
    else:
        values = None
    features = extract_features(region, scales, settings, control)
    notes += _describe(region, features, model)

    control.report("finding classes", 0.4)
    if model is not None:
        classes, found = model.classes_for(features, control)
    elif values is not None:
        classes, found = Classes(discrete.one_per_value(features.from_input_units(values))), []
    else:
        classes, radii, found = find_classes(features, region.count, settings, n_classes, control)
        settings = replace(settings, search=replace(settings.search, radii=radii))

    control.report("labeling voxels", 0.7)
    keep_all = n_classes is not None if model is None else model.keeps_classes
    labels, counts = _label(features, classes, settings, keep_all, control)
    if model is None:
        labels, classes, counts = _number_by_size(
            features, labels, classes, counts, settings, keep_all, control
        )
    result = Result.build(
        study,
        features,
        classes,
        labels,
        counts,
        settings,
        (*study.notes, *notes, *found),
        region.n_nonfinite,
        model or keep_all,
        control,
    )
    logger.debug("%d classes in %d voxels", result.n_classes, region.count)
    control.report("done", 1.0)
    return result


def _as_study(
    contrasts: Study | Mapping[str, ArrayLike] | NDArray,
    mask: ArrayLike | None,
    spacing: Sequence[float] | None,
) -> Study:
    if isinstance(contrasts, Study):
        if spacing is not None:
            raise InputError("a Study has its own spacing; leave out spacing=")
        return contrasts if mask is None else replace(contrasts, mask=as_mask("the mask", mask))
    if isinstance(contrasts, np.ndarray):
        contrasts = {"image": contrasts}
    if not isinstance(contrasts, Mapping):
        raise InputError(
            f"contrasts must be a Study or arrays by name, as in {{'T1W': t1}}, not {type(contrasts).__name__}; "
            "dmcseg.load reads files"
        )
    return Study.from_arrays(contrasts, mask, spacing)


def _agree(settings: Settings | None, n_classes: int | None, model: Model | None) -> Settings:
    whole = isinstance(n_classes, Integral) and not isinstance(n_classes, bool)
    if n_classes is not None and not (whole and 1 <= n_classes <= _core.MAX_CLASSES):
        raise InputError(f"n_classes must be a whole number from 1 to {_core.MAX_CLASSES}, not {n_classes!r}")
    if model is None:
        return checked(settings)
    if not isinstance(model, Model):
        raise InputError(f"model must be a dmcseg.Model, not {type(model).__name__}; Model.load reads a file")
    if settings is not None or n_classes is not None:
        raise InputError("a model has its own classes and settings; leave out n_classes and settings")
    return model.settings


def _survey(study: Study, control: Control) -> tuple[Region, NDArray | None, list[str]]:
    """The voxels to segment, their values if the image is discrete, and notes."""
    region = find_region(study, study.mask, control)
    values = discrete.distinct_values(region, control)
    mask = foreground(study, region, control) if study.mask is None and values is None else None
    if mask is None:
        return region, values, []
    note = f"{mask.size - np.count_nonzero(mask):,} voxels are zero in every contrast and were left as background."
    return find_region(study, mask, control), None, [note]


def _describe(region: Region, features: Features, model: Model | None) -> list[str]:
    notes, first = [], dict[int, str]()
    if region.n_nonfinite:
        notes.append(f"{region.n_nonfinite:,} voxels are NaN or infinite in a contrast and have label 0.")
    for name, scale in features.scales.items():
        if not scale.unit:
            notes.append(f"Contrast {name!r} is constant and was not used.")
        elif first.setdefault(scale.plane, name) != name:
            notes.append(f"Contrast {name!r} repeats {first[scale.plane]!r} and was used once.")
    if features.field is not None:
        notes.append(
            f"Shading was removed; its gain varied about {features.field.span:.1f}-fold in the mask."
        )
    return notes


def _label(
    features: Features, classes: Classes, settings: Settings, keep_all: bool, control: Control
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Flat labels, and the voxels per class. With `keep_all`, the refinement may not erase a class."""
    labels, margins = classes.assign(features.values, settings.refinement.neighbors, control)
    energy = Energy.of(features, classes.gaussians, settings.refinement, control)
    refine(labels, margins, energy, settings.refinement, control)
    counts = _count(labels, len(classes.gaussians), control)
    while keep_all and not counts.all():
        # An erased class gets back the voxel that suits it best, from a class that can spare one.
        lost = int(counts.argmin())
        voxels = features.sample(1 << 16)[0]
        voxels = voxels[counts[labels[voxels] - 1] > 1]
        if not len(voxels):
            break
        voxel = voxels[
            classes.gaussians.take(np.array([lost])).costs(features.values, voxels, control)[:, 1].argmin()
        ]
        counts[labels[voxel] - 1] -= 1
        labels[voxel], counts[lost] = lost + 1, 1
    return labels, counts


def _count(labels: NDArray[np.uint8], n_classes: int, control: Control) -> NDArray[np.int64]:
    counts = np.zeros(n_classes, np.int64)
    for part in control.chunks(len(labels), SLAB):
        counts += [np.count_nonzero(labels[part] == label) for label in range(1, n_classes + 1)]
    return counts


def _number_by_size(
    features: Features,
    labels: NDArray[np.uint8],
    classes: Classes,
    counts: NDArray[np.int64],
    settings: Settings,
    keep_all: bool,
    control: Control,
) -> tuple[NDArray[np.uint8], Classes, NDArray[np.int64]]:
    """Drop classes that won no voxel, and put the largest first; of equal ones, the darker."""
    while not counts.all():
        classes = classes.take(np.flatnonzero(counts))
        labels, counts = _label(features, classes, settings, keep_all, control)
    centers = features.in_input_units(classes.gaussians.means)
    by_name = np.argsort(list(features.scales))[::-1]
    order = np.lexsort((*centers.T[by_name], -counts))
    renumbered = np.concatenate([[0], order.argsort() + 1]).astype(np.uint8).tobytes().ljust(256, b"\0")
    for part in control.chunks(len(labels), 4 * SLAB):
        labels[part] = np.frombuffer(labels[part].tobytes().translate(renumbered), np.uint8)
    return labels, classes.take(order), counts[order]
