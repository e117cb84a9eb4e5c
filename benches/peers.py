"""Other tools that split multi-contrast images into classes, each behind the same call.

    labels = PEERS["gmm-mrf"].run(case, k)

Every peer works on the mask's voxels with each contrast standardized, and fits on a seeded sample where
its cost calls for one. Peers that need the number of classes are told the true one. Packages are imported
where they are used: faiss and ITK, for one, may bring OpenMP runtimes that clash in one process.
"""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from unittest import mock

import numpy as np
from scipy import ndimage

from cases import Case

SAMPLE = 10_000
STARTS, FEW_STARTS = 10, 3
"""With few starts a mixture is quicker, but whether it finds the small classes is luck."""
BANDWIDTH = 0.7
"""In standard deviations."""
MRF_BETA, MRF_NEIGHBORS, MRF_ITERATIONS = 1.0, 6, 10
ATROPOS_SMOOTHING, ATROPOS_ITERATIONS = 0.2, 5
N4_LEVELS = 2
"""On average this scores above one level and above N4's own four, whose field absorbs anatomy."""


@dataclass(frozen=True)
class Method:
    title: str
    run: Callable[[Case, int], np.ndarray]
    """From a case and a number of classes to labels of the case's shape, with 0 outside the mask."""
    modules: tuple[str, ...]
    told: bool = False
    """Whether it uses the number of classes."""

    @property
    def missing(self) -> list[str]:
        return [module for module in self.modules if find_spec(module) is None]


def standardized(case: Case) -> np.ndarray:
    """The mask's voxels as (voxel, contrast)."""
    points = np.column_stack([image[case.mask] for image in case.contrasts.values()]).astype(float)
    spread = points.std(axis=0)
    return (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)


def sample(points: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    return points[np.random.default_rng(0).choice(len(points), min(size, len(points)), replace=False)]


def scatter(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """One value or vector per voxel of the mask, put back in place."""
    image = np.zeros(mask.shape + values.shape[1:], values.dtype)
    image[mask] = values
    return image


# Clustering: from standardized points to labels from 0.


def mean_shift_default(points: np.ndarray, k: int) -> np.ndarray:
    from sklearn.cluster import MeanShift, estimate_bandwidth

    bandwidth = estimate_bandwidth(sample(points, 2_000))
    return MeanShift(bandwidth=bandwidth, bin_seeding=True).fit(sample(points)).predict(points)


def mean_shift(points: np.ndarray, k: int) -> np.ndarray:
    from sklearn.cluster import MeanShift

    model = MeanShift(bandwidth=BANDWIDTH, bin_seeding=True, min_bin_freq=20)
    return model.fit(sample(points)).predict(points)


def mlpack_mean_shift(points: np.ndarray, k: int) -> np.ndarray:
    """On all points, because mlpack cannot label points that it has not fitted."""
    import mlpack

    return mlpack.mean_shift(input_=points, radius=BANDWIDTH, labels_only=True)["output"].ravel().astype(int)


def k_means(points: np.ndarray, k: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=STARTS, random_state=0).fit_predict(points)


def faiss_k_means(points: np.ndarray, k: int) -> np.ndarray:
    import faiss

    points = np.ascontiguousarray(points, np.float32)
    model = faiss.Kmeans(points.shape[1], k, seed=0, min_points_per_centroid=1)
    model.train(points)
    return model.assign(points)[1]


def fit_mixture(points: np.ndarray, k: int, starts: int = STARTS):
    from sklearn.mixture import GaussianMixture

    return GaussianMixture(k, n_init=starts, random_state=0).fit(sample(points))


def mixture(points: np.ndarray, k: int) -> np.ndarray:
    return fit_mixture(points, k).predict(points)


def on_image(cluster: Callable[[np.ndarray, int], np.ndarray]) -> Callable[[Case, int], np.ndarray]:
    return lambda case, k: scatter(cluster(standardized(case), k) + 1, case.mask)


# Segmentation: from a case to a label image.


def nipy_mrf(case: Case, points: np.ndarray, start) -> np.ndarray:
    from nipy.algorithms.segmentation import Segmentation

    # nipy wants a volume, and reads one voxel past the mask on every side.
    mask = np.pad(case.mask[ndimage.find_objects(case.mask.view(np.uint8))[0]], 1)
    model = Segmentation(
        scatter(points, mask),
        mask=mask,
        ppm=scatter(start.predict_proba(points), mask),
        ngb_size=MRF_NEIGHBORS,
        beta=MRF_BETA,
    )
    model.vm_step()
    for _ in range(MRF_ITERATIONS):
        # The mixture's own ridge: without it, nipy fails on a class that the field has emptied.
        model.sigma += start.reg_covar * np.eye(points.shape[1])
        model.ve_step()
        model.vm_step()
    return scatter(model.map()[mask], case.mask)


def mixture_mrf(case: Case, k: int, starts: int = STARTS) -> np.ndarray:
    points = standardized(case)
    return nipy_mrf(case, points, fit_mixture(points, k, starts))


def bic_mixture_mrf(case: Case, k: int) -> np.ndarray:
    points = standardized(case)
    mixtures = (fit_mixture(points, count, FEW_STARTS) for count in range(2, 11))
    return nipy_mrf(case, points, min(mixtures, key=lambda model: model.bic(sample(points))))


def to_ants(array: np.ndarray, case: Case):
    """A single slice becomes a 2-D image."""
    import ants

    spacing = [step for step, length in zip(case.spacing, array.shape, strict=True) if length > 1]
    return ants.from_numpy(array.squeeze().astype(np.float32), spacing=spacing)


def n4_corrected(case: Case) -> Case:
    import ants

    mask = to_ants(case.mask, case)
    # Shrinking by N4's usual 4 would leave a thin stack too few slices to fit on.
    shrink = int(np.clip(min(mask.shape) // 16, 1, 4))
    convergence = {"iters": [50] * N4_LEVELS, "tol": 1e-7}
    corrected = {
        name: ants.n4_bias_field_correction(
            to_ants(image, case), mask, shrink_factor=shrink, convergence=convergence
        )
        .numpy()
        .reshape(image.shape)
        for name, image in case.contrasts.items()
    }
    return replace(case, contrasts=corrected)


def atropos(case: Case, k: int, *, own_start: bool = False) -> np.ndarray:
    """Its own start is k-means on the first contrast; the other is k-means on all of them."""
    import ants

    points = standardized(case)
    # Atropos aborts on values of unit scale.
    images = [to_ants(scatter(1000 + 100 * values, case.mask), case) for values in points.T]
    if own_start:
        start = f"KMeans[{k}]"
    else:
        labels = scatter(k_means(points, k) + 1, case.mask)
        start = [to_ants(labels == label, case) for label in range(1, k + 1)]
    radius = "x".join("1" * images[0].dimension)
    options = {
        "i": start,
        "m": f"[{ATROPOS_SMOOTHING},{radius}]",
        "priorweight": 0,
        "r": 0,
    }  # r: a fixed seed
    # On some cases Atropos aborts in a late iteration. It then gets as many as it survives.
    for iterations in range(ATROPOS_ITERATIONS, 0, -1):
        # antspyx raises a bare Exception, and leaves its probability images in the temporary folder.
        with (
            suppress(Exception),
            tempfile.TemporaryDirectory() as folder,
            mock.patch("tempfile.tempdir", folder),
        ):
            found = ants.atropos(images, to_ants(case.mask, case), c=f"[{iterations},0]", **options)
            return found["segmentation"].numpy().reshape(case.mask.shape).astype(int)
    raise RuntimeError("Atropos aborted in its first iteration")


_SKLEARN, _NIPY, _ANTS = ("sklearn",), ("sklearn", "nipy"), ("sklearn", "ants")
PEERS = {
    "meanshift": Method(
        "scikit-learn MeanShift, estimated bandwidth", on_image(mean_shift_default), _SKLEARN
    ),
    "meanshift-fixed": Method(
        f"scikit-learn MeanShift, bandwidth {BANDWIDTH}", on_image(mean_shift), _SKLEARN
    ),
    "mlpack": Method(f"mlpack mean shift, radius {BANDWIDTH}", on_image(mlpack_mean_shift), ("mlpack",)),
    "bic-mrf": Method("Mixture chosen by BIC + nipy MRF", bic_mixture_mrf, _NIPY),
    "kmeans": Method("scikit-learn KMeans", on_image(k_means), _SKLEARN, told=True),
    "faiss": Method("faiss k-means", on_image(faiss_k_means), ("faiss",), told=True),
    "gmm": Method("scikit-learn GaussianMixture", on_image(mixture), _SKLEARN, told=True),
    "gmm-mrf": Method("Mixture + nipy MRF", mixture_mrf, _NIPY, told=True),
    "gmm-mrf-quick": Method(
        f"Mixture of {FEW_STARTS} starts + nipy MRF",
        partial(mixture_mrf, starts=FEW_STARTS),
        _NIPY,
        told=True,
    ),
    "n4-gmm-mrf": Method(
        "N4 + mixture + nipy MRF",
        lambda case, k: mixture_mrf(n4_corrected(case), k),
        (*_NIPY, "ants"),
        told=True,
    ),
    "atropos": Method("ANTs Atropos, its own start", partial(atropos, own_start=True), ("ants",), told=True),
    "n4-atropos": Method(
        "N4 + ANTs Atropos, started from KMeans",
        lambda case, k: atropos(n4_corrected(case), k),
        _ANTS,
        told=True,
    ),
}
