"""Small images with known classes, and ways to compare partitions."""

import numpy as np

LEVELS = np.array([[100, 120, 90], [160, 70, 110], [60, 170, 150], [190, 180, 40]], float)
NAMES = ("T1W", "PDW", "T2W")


def tissues(shape=(45, 62)):
    """Labels 1 to 4 in falling order of size, in no symmetric arrangement."""
    y, x = np.meshgrid(*(np.linspace(0, 1, length) for length in shape[-2:]), indexing="ij")
    truth = np.ones(y.shape, np.uint8)
    truth[x > 0.68] = 2
    truth[np.hypot(y - 0.35, x - 0.3) < 0.22] = 3
    truth[(y > 0.75) & (y < 0.92) & (x > 0.1) & (x < 0.35)] = 4
    return np.broadcast_to(truth, shape).copy()


def images(truth=None, noise=8.0, seed=0):
    truth = tissues() if truth is None else truth
    random = np.random.default_rng(seed)
    return {
        name: levels[truth - 1] + noise * random.standard_normal(truth.shape)
        for name, levels in zip(NAMES, LEVELS.T, strict=True)
    }


def overlaps(a, b):
    a, b = (np.unique(labels, return_inverse=True)[1].ravel() for labels in (a, b))
    table = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(table, (a, b), 1)
    return table


def rand_index(a, b):
    """Adjusted for chance."""
    table = overlaps(a, b)
    both, rows, columns, total = (
        np.sum(n * (n - 1)) for n in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    chance, best = rows * columns / total, (rows + columns) / 2
    return 1.0 if best == chance else (both - chance) / (best - chance)


def dice(truth, labels):
    """The mean over true classes, matched one to one."""
    from scipy.optimize import linear_sum_assignment

    table = overlaps(truth, labels)
    scores = 2 * table / np.add.outer(table.sum(axis=1), table.sum(axis=0))
    return scores[linear_sum_assignment(-scores)].sum() / len(table)
