"""Time and peak memory of `segment` as the input grows or takes an awkward form. Linux only.

Each input runs in a process of its own. Memory is the rise of the peak resident size during the first
call, less the labels, beside an allowance of 30 MB plus three times the float32 size of the mask's box.
"""

import multiprocessing
import re
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import dmcseg
from timing import best_time

Input = tuple[dict[str, np.ndarray], np.ndarray]


def patches(shape: tuple[int, ...], contrasts: int = 4, classes: int = 6, noise: float = 0.03) -> Input:
    """Squares of 16 voxels, each of a random class."""
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=[length // 16 + 1 for length in shape], dtype=np.uint8)
    truth = truth[np.ix_(*(np.arange(length) // 16 for length in shape))]
    levels = random.uniform(0.3, 2, (contrasts, classes)).astype(np.float32)
    images = {
        f"c{i}": level[truth] + noise * random.standard_normal(shape, np.float32)
        for i, level in enumerate(levels)
    }
    return images, np.ones(shape, bool)


def small_mask() -> Input:
    images, _ = patches((16, 48, 48))
    pad = ((120, 120), (232, 232), (232, 232))
    return {name: np.pad(image, pad) for name, image in images.items()}, np.pad(
        np.ones((16, 48, 48), bool), pad
    )


INPUTS = {
    "32x32": partial(patches, (32, 32)),
    "256x256": partial(patches, (256, 256)),
    "10x256x256": partial(patches, (10, 256, 256)),
    "100x256x256": partial(patches, (100, 256, 256)),
    "250x512x512": partial(patches, (250, 512, 512)),
    **{f"256x256, {n} contrast{'s' * (n > 1)}": partial(patches, (256, 256), n) for n in (1, 2, 8, 16)},
    "256x256, 50 classes": partial(patches, (256, 256), classes=50),
    "256x256, pure noise": partial(patches, (256, 256), classes=1),
    "256x256, pure noise, 16 contrasts": partial(patches, (256, 256), 16, classes=1),
    "100x256x256, pure noise": partial(patches, (100, 256, 256), classes=1),
    "16x48x48 mask in 256x512x512": small_mask,
}


def status_mb(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def row(title: str) -> str:
    images, mask = INPUTS[title]()
    box = mask[ndimage.find_objects(mask.view(np.uint8))[0]].size
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status_mb("VmRSS")
    classes = dmcseg.segment(images, mask).n_classes
    memory, allowed = status_mb("VmHWM") - before - box / 2**20, 30 + 12 * box * len(images) / 2**20
    one, two = (1000 * best_time(partial(dmcseg.segment, images, mask, threads=n))[0] for n in (1, 2))
    return f"| {title} | {classes} | {one:,.1f} | {two:,.1f} | {memory:,.0f} ({allowed:,.0f}) |"


def main() -> None:
    print("| Input | Classes | ms, 1 thread | ms, 2 threads | MB (allowed) |\n|" + " --- |" * 5)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for line in pool.imap(row, INPUTS):
            print(line, flush=True)


if __name__ == "__main__":
    main()
