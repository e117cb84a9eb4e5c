"""Labeled cases on disk, and how well a segmentation agrees with one.

A set is a folder of cases. A case is a folder of `.nii.gz` files on one grid: `mask`, one per contrast,
and `truth` if it has labels.
"""

from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from scipy.optimize import linear_sum_assignment

SUFFIX = ".nii.gz"


@dataclass(frozen=True, eq=False)
class Case:
    """Arrays are (slice, row, column), and so is the spacing in mm."""

    name: str
    contrasts: dict[str, np.ndarray]
    mask: np.ndarray
    spacing: tuple[float, ...]
    truth: np.ndarray | None = None
    """0 where the class is not known."""

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.truth[self.mask & (self.truth > 0)]))


def read_case(folder: Path) -> Case:
    def read(name: str) -> np.ndarray:
        return np.asarray(nibabel.load(folder / f"{name}{SUFFIX}").dataobj).T.copy()

    names = sorted(path.name.removesuffix(SUFFIX) for path in folder.glob(f"*{SUFFIX}"))
    steps = nibabel.load(folder / f"mask{SUFFIX}").header.get_zooms()
    return Case(
        name=folder.name,
        contrasts={name: read(name) for name in names if name not in ("mask", "truth")},
        mask=read("mask") > 0,
        spacing=tuple(map(float, reversed(steps))),
        truth=read("truth") if "truth" in names else None,
    )


def find_sets(folder: Path) -> dict[str, list[Path]]:
    """The folders of the labeled cases, by set. `folder` holds sets, or is one."""
    sets: dict[str, list[Path]] = {}
    for pattern in ("*", "*/*"):
        for truth in sorted(folder.resolve().glob(f"{pattern}/truth{SUFFIX}")):
            sets.setdefault(truth.parents[1].name, []).append(truth.parent)
    return sets


def overlap_table(labels: np.ndarray, case: Case) -> np.ndarray:
    """Voxels per (true class, found class), where the mask has a truth."""
    known = case.mask & (case.truth > 0)
    _, true = np.unique(case.truth[known], return_inverse=True)
    classes, found = np.unique(labels[known], return_inverse=True)
    cells = np.bincount(true * len(classes) + found, minlength=(true.max() + 1) * len(classes))
    return cells.reshape(-1, len(classes)).astype(float)


def matched_dice(table: np.ndarray) -> float:
    """Mean Dice of the true classes under the best one-to-one match. A class with no partner scores 0."""
    dice = 2 * table / np.add.outer(table.sum(axis=1), table.sum(axis=0))
    true, found = linear_sum_assignment(-dice)
    return float(dice[true, found].sum() / len(table))


def adjusted_rand(table: np.ndarray) -> float:
    """Hubert and Arabie's index: 1 for the same partition, about 0 by chance."""

    def pairs(counts: np.ndarray) -> float:
        return float(np.sum(counts * (counts - 1) / 2))

    true, found = pairs(table.sum(axis=1)), pairs(table.sum(axis=0))
    expected, best = true * found / pairs(table.sum()), (true + found) / 2
    return 1.0 if best == expected else (pairs(table) - expected) / (best - expected)


def score(labels: np.ndarray, case: Case) -> tuple[float, float]:
    """Matched Dice and adjusted Rand index."""
    table = overlap_table(labels, case)
    return matched_dice(table), adjusted_rand(table)
