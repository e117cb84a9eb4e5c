"""From the candidate centers of an image to its classes: pairs that lack evidence merge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .chance import is_noise
from .control import Control
from .errors import InputError
from .evidence import weigh
from .features import Features
from .rims import redraw, without_shell
from .sample import Sample
from .settings import Valley
from .space import Space
from .valley import nearby_pairs

Labels = NDArray[np.uint8]
"""Of the sample's voxels, from 1. Label 0 describes no class."""

RIVALS = 4
"""Each class is weighed against this many of its nearest."""
PACE = 0.4
"""At most this share of the classes merge before the rest are weighed again."""
FEW = 12
"""With more classes than this, every one is scattered in the image, and rims cannot be told from tissue."""
LARGE = 0.1
"""A class with this share of the voxels has its merges reviewed, if it is wider than the noise."""
TURNS = 3


@dataclass(frozen=True, eq=False)
class Judge:
    features: Features
    space: Space
    sample: Sample
    valley: Valley
    control: Control

    def consolidate(self, candidates: Labels, n_classes: int | None) -> Labels:
        """Merge until every pair has the evidence, and then to exactly `n_classes`, if given."""
        labels, fewest = candidates, n_classes or 1
        if self.valley.shoulders:
            labels = self._merge(labels, max(FEW, fewest))
            labels = self._merge(self._without_rims(labels, fewest), fewest)
            labels = self._review(labels, candidates)
            labels = self._merge(self._without_rims(labels, fewest), fewest)
        else:
            labels = self._without_rims(labels, fewest)
        if self.valley.rim:
            labels = without_shell(self.sample, labels, self.control)
        if n_classes is not None:
            return self._split_up_to(self._merge(labels, n_classes, forced=True), n_classes)
        noise = self.valley.shoulders and is_noise(self.features, self.sample, labels, self.control)
        return labels.clip(max=1) if noise else labels

    def _merge(self, labels: Labels, fewest: int, forced: bool = False) -> Labels:
        """Merge the weakest pairs first. When `forced`, even strong ones, and small classes sooner."""
        while True:
            labels, classes = self.sample.fit(labels, self.control)
            if len(classes) <= fewest:
                return labels
            a, b = nearby_pairs(
                np.einsum("pq,kq->kp", self.space.matrix, classes.means), RIVALS, self.control
            )
            evidence = weigh(
                self.sample, labels, classes, (a, b), self.space, self.valley.significance, self.control
            )
            if forced:
                evidence += np.log(np.minimum(classes.weights[a], classes.weights[b]))
            weak = np.argsort(evidence, kind="stable")
            weak = weak if forced else weak[evidence[weak] < self.valley.evidence]
            if not len(weak):
                return labels
            quota = min(max(int(PACE * len(classes)), 1), len(classes) - fewest)
            labels = _absorb(a[weak], b[weak], classes.weights, quota).take(labels)

    def _without_rims(self, labels: Labels, fewest: int) -> Labels:
        if not self.valley.rim:
            return labels
        fitted = self.sample.fit(labels, self.control)
        redrawn = redraw(self.features, self.sample, *fitted, self.valley.rim, self.control)
        return redrawn if np.count_nonzero(np.bincount(redrawn)[1:]) >= fewest else labels

    def _review(self, labels: Labels, candidates: Labels) -> Labels:
        """Small steps can chain two tissues into one class, so each large class is weighed as two halves."""
        labels, classes = self.sample.fit(labels, self.control)
        reviewed, free = labels.copy(), len(classes) + 1
        variances, axes = np.linalg.eigh(classes.covariances)
        suspect = (classes.weights > LARGE * classes.weights.sum()) & (variances[:, -1] > 1)
        for row in np.flatnonzero(suspect)[: np.iinfo(np.uint8).max - len(classes)]:
            members = np.flatnonzero(labels == row + 1)
            part, origins = self.sample.take(members), candidates[members]
            along = part.along(axes[row, :, -1], classes.means[row])
            # Each candidate center takes all its voxels to one side.
            halves = (np.bincount(origins, part.weights * along) > 0).astype(np.uint8)[origins] + 1
            for _ in range(TURNS):
                halves = part.fit(halves, self.control)[1].classify(part.values, self.control)[0]
            halves, two = part.fit(halves, self.control)
            if len(two) == 2:
                pair = (np.array([0]), np.array([1]))
                evidence = weigh(part, halves, two, pair, self.space, self.valley.significance, self.control)
                if evidence[0] >= self.valley.evidence:
                    reviewed[members[halves == 2]] = free
                    free += 1
        return reviewed

    def _split_up_to(self, labels: Labels, count: int) -> Labels:
        """With fewer modes than the classes asked for, halve the widest class along its longest axis."""
        while True:
            labels, classes = self.sample.fit(labels, self.control)
            if len(classes) >= count:
                return labels
            variances, axes = np.linalg.eigh(classes.covariances)
            for row in np.argsort(-variances[:, -1] * classes.weights, kind="stable"):
                members = np.flatnonzero(labels == row + 1)
                along = self.sample.take(members).along(axes[row, :, -1], classes.means[row])
                if along.min() < 0 < along.max():
                    labels[members[along > 0]] = len(classes) + 1
                    break
            else:
                raise InputError(
                    f"n_classes is {count}, but the image has only {len(classes)} distinct values"
                )


def _absorb(a: NDArray, b: NDArray, weights: NDArray, quota: int) -> Labels:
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
