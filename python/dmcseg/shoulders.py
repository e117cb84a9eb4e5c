"""From the candidate centers of an image to its classes: pairs that lack evidence merge."""

import numpy as np
from numpy.typing import NDArray

from .control import Control
from .evidence import weigh
from .features import Features
from .gaussians import Gaussians
from .rims import redraw
from .sample import Sample
from .settings import Valley
from .space import Space
from .valley import nearby_pairs

RIVALS = 4
"""Each class is weighed against this many of its nearest."""
PACE = 0.25
"""At most this share of the classes merge before the rest are weighed again."""
FEW = 12
LATE = 1
REVIEW = 0.1
TURNS = 3
LOOSE = 1.0
NK = 1.0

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

    def merge(labels, floor, needed=valley.evidence, rarity=1.0):
        while True:
            labels, classes = sample.fit(labels, control)
            if len(classes) <= floor:
                return labels
            a, b = nearby_pairs(np.einsum("pq,kq->kp", space.matrix, classes.means), RIVALS, control)
            evidence = weigh(sample, labels, classes, (a, b), space, valley.significance, control)
            quota = min(max(int(PACE * len(classes)), 1), len(classes) - floor)
            if needed == np.inf:
                evidence = evidence + NK * np.log(np.minimum(classes.weights[a], classes.weights[b]))
            weak = np.flatnonzero(evidence < needed)
            if not len(weak):
                return labels
            weak = weak[np.argsort(evidence[weak], kind="stable")]
            labels = _absorb(a[weak], b[weak], classes.weights, quota)[labels]

    def clean(labels):
        if not valley.rim:
            return labels
        redrawn = redraw(features, sample, *sample.fit(labels, control), valley.rim, control)
        return redrawn if np.count_nonzero(np.bincount(redrawn)[1:]) >= fewest else labels

    if valley.shoulders:
        labels = merge(clean(merge(labels, max(FEW, fewest))), fewest)
        if REVIEW:
            labels = _review(sample, labels, space, valley, control)
        for _ in range(LATE):
            labels = merge(clean(labels), fewest)
    return labels if n_classes is None else merge(labels, fewest, np.inf)


def _absorb(a: NDArray, b: NDArray, weights: NDArray, quota: int) -> NDArray[np.uint8]:
    """A table of new labels. The smaller of a pair joins the larger, if this is the smaller's first pair."""
    into, sizes = np.arange(len(weights) + 1, dtype=np.uint8), weights.tolist()
    judged: set[int] = set()
    gone: set[int] = set()
    for pair in zip(a.tolist(), b.tolist(), strict=True):
        small, large = sorted(pair, key=sizes.__getitem__)
        if small not in judged and large not in gone:
            into[small + 1] = large + 1
            gone.add(small)
            if len(gone) == quota:
                break
        judged.update(pair)
    return into


def _review(sample, labels, space, valley, control):
    labels, classes = sample.fit(labels, control)
    out, free = labels.copy(), len(classes) + 1
    for row in np.flatnonzero(classes.weights > REVIEW * classes.weights.sum()):
        variances, axes = np.linalg.eigh(classes.covariances[row])
        if variances[-1] < LOOSE:
            continue
        members = np.flatnonzero(labels == row + 1)
        part = Sample(sample.voxels[members], sample.values.take(members, axis=1), sample.weights[members], sample.edges[members])
        halves = (np.einsum("p,pn->n", axes[:, -1], part.values) > axes[:, -1] @ classes.means[row]).astype(np.uint8) + 1
        for _ in range(TURNS):
            halves = part.fit(halves, control)[1].classify(part.values, control)[0]
        halves, two = part.fit(halves, control)
        if len(two) == 2:
            e = weigh(part, halves, two, (np.array([0]), np.array([1])), space, valley.significance, control, classes.weights.sum())
            if e[0] >= valley.evidence:
                out[members[halves == 2]] = free
                free += 1
    return out
