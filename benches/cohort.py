"""Time `dmcseg batch` on phantom studies with one worker and with two.

python benches/cohort.py [--studies 200] [--repeats 3] [--segment]

Each worker has one thread. Times are of the whole command, with the start of its cluster.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dmcseg
from dmcseg import io


def write_cohort(home: Path, count: int, plaque: bool) -> Path:
    rows = []
    for seed in range(count):
        phantom, name = dmcseg.phantom.carotid(seed), f"{seed:03}"
        masks = {"lumen": phantom.lumen, "wall": phantom.wall} if plaque else {"mask": phantom.wall}
        (home / name).mkdir()
        row = {"id": name}
        for column, image in (phantom.contrasts | masks).items():
            row[column] = f"{name}/{column}.nii.gz"
            io.write_image(home / row[column], image, phantom.study)
        rows.append(row)
    io.write_csv(home / "studies.csv", rows)
    return home / "studies.csv"


def seconds(manifest: Path, out: Path, workers: int) -> float:
    command = [Path(sys.executable).with_name("dmcseg"), "batch", manifest, "-o", out]
    start = time.perf_counter()
    subprocess.run([*command, f"--workers={workers}", "--threads=1"], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3, help="the best run counts")
    parser.add_argument("--segment", action="store_true", help="segment the wall, with no plaque analysis")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        manifest, out = write_cohort(Path(home), arguments.studies, not arguments.segment), Path(home, "out")
        times: dict[int, list[float]] = {1: [], 2: []}
        for _ in range(arguments.repeats):
            for workers, taken in times.items():
                shutil.rmtree(out, ignore_errors=True)
                taken.append(seconds(manifest, out, workers))
                print(f"{workers} worker(s): {taken[-1]:.1f} s", flush=True)
        print(f"two workers are {min(times[1]) / min(times[2]):.2f} times as fast as one")
        print(f"with nothing left to do: {seconds(manifest, out, 2):.2f} s")


if __name__ == "__main__":
    main()
