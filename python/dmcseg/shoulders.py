"""From the candidate centers of an image to its classes: weak pairs merge, and partial-volume rims go."""

import numpy as np
from numpy.typing import NDArray

from .control import Control
from .evidence import weigh
from .features import Features
from .gaussians import Gaussians
from .sample import Sample
from .settings import Valley
from .space import Space
from .valley import nearby_pairs

RIVALS = 7
"""Each class is weighed against this many of its nearest."""
PACE = 0.25
"""At most this share of the classes merge before the rest are weighed again."""
RIM_CLASSES = 12
"""Rims are looked for once this few classes are left. Before that, pieces of one tissue interleave too."""
RIM_SHARE = 0.1
EARLY = 2 / 3


def consolidate(
    features: Features,
    space: Space,
    sample: Sample,
    labels: NDArray[np.uint8],
    valley: Valley,
    n_classes: int | None,
    control: Control,
) -> NDArray[np.uint8]:
    """Merge the sample's labels until every pair has the evidence, or until `n_classes` are left."""
    fewest = n_classes or 1
    while True:
        labels, classes = sample.fit(labels, control)
        spare = len(classes) - fewest
        if spare <= 0:
            return labels
        a, b = nearby_pairs(np.einsum("pq,kq->kp", space.matrix, classes.means), RIVALS, control)
        evidence = weigh(sample, labels, classes, (a, b), space, valley.significance, control)
        weak = np.flatnonzero(evidence < valley.evidence) if valley.shoulders else np.arange(0)
        into = np.arange(len(classes) + 1, dtype=np.uint8)

        if valley.rim and (len(classes) <= RIM_CLASSES or not len(weak)):
            limit = valley.rim * (EARLY if len(weak) else 1)
            rims = _rims(features, sample, classes, limit, control)[:spare]
            if len(rims):
                into[rims + 1] = 0
                labels = into[labels]
                continue
        if not len(weak):
            if n_classes is None:
                return labels
            weak = np.array(
                [np.argmin(evidence.clip(min=1e-3) * np.minimum(classes.weights[a], classes.weights[b]))]
            )

        # The smaller of a pair joins the larger, and only if this is the smaller's weakest pair.
        quota, judged, gone = min(max(int(PACE * len(classes)), 1), spare), set(), set()
        weak, sizes = weak[np.argsort(evidence[weak], kind="stable")], classes.weights.tolist()
        for pair in zip(a[weak].tolist(), b[weak].tolist(), strict=True):
            small, large = sorted(pair, key=sizes.__getitem__)
            if small not in judged and large not in gone:
                into[small + 1] = large + 1
                gone.add(small)
                if len(gone) == quota:
                    break
            judged.update(pair)
        labels = into[labels]


def _rims(
    features: Features, sample: Sample, classes: Gaussians, limit: float, control: Control
) -> NDArray[np.intp]:
    """The rows of the minor classes that are too thin to be tissue, thinnest first."""
    own = classes.classify(sample.values, control)[0]
    minor = classes.weights < RIM_SHARE * classes.weights.sum()
    minor[classes.weights.argmax()] = False
    asked = np.flatnonzero(minor[own - 1])
    steps = features.grid.steps(features.grid.fine_axes)
    around = (sample.voxels[asked] + steps[:, None]).ravel()
    others = classes.classify(features.values.take(around, axis=1, mode="clip"), control)[0].reshape(
        len(steps), -1
    )
    like, present = (
        np.bincount(own[asked] - 1, sample.weights[asked] * found.sum(axis=0), len(classes))
        for found in (others == own[asked], others > 0)
    )
    coherence = like / present.clip(min=1e-9)
    rims = np.flatnonzero(minor & (coherence < limit))
    return rims[np.argsort(coherence[rims], kind="stable")]
