import csv
import json
import sys
from contextlib import ExitStack

import pytest

import dmcseg
from dmcseg import io
from dmcseg.cli import main
from processes import started, wait_for


class Cluster:
    """A real scheduler and its worker processes, on loopback."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.workers = folder, stack, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, *options):
        self.workers.append(self._start("worker", self.address, "--nthreads=1", *options))

    def _start(self, role, *options):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", role, *local, *options]
        return self.stack.enter_context(started(command, cwd=self.folder))


@pytest.fixture(scope="package")
def shared_cluster(tmp_path_factory):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("dask"), stack)
        cluster.add_worker()
        cluster.add_worker()
        yield cluster


@pytest.fixture
def own_cluster(tmp_path_factory):
    """With no workers yet. The test may break it."""
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("dask"), stack)


class Cohort:
    """A folder of phantom studies with their manifest."""

    def __init__(self, home):
        self.home, self.manifest, self.out, self.rows = home, home / "studies.csv", home / "out", []

    def add(self, name, seed=0, masks=("mask",), **cells):
        phantom, folder = dmcseg.phantom.carotid(seed, shape=(3, 64, 72)), f"in-{len(self.rows)}"
        (self.home / folder).mkdir()
        regions = {"mask": phantom.wall, "wall": phantom.wall, "lumen": phantom.lumen}
        images = phantom.contrasts | {mask: regions[mask] for mask in masks}
        for key, image in images.items():
            io.write_image(self.home / folder / f"{key}.nii", image, phantom.study)
        self.rows.append({"id": name, **{key: f"{folder}/{key}.nii" for key in images}, **cells})
        self.save()
        return self.home / folder

    def save(self):
        with self.manifest.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, dict.fromkeys(key for row in self.rows for key in row))
            writer.writeheader()
            writer.writerows(self.rows)

    def arguments(self, *options):
        return ["batch", str(self.manifest), "-o", str(self.out), *map(str, options)]

    def table(self):
        with (self.out / "cohort.csv").open(newline="", encoding="utf-8") as file:
            return {row["id"]: row for row in csv.DictReader(file)}

    def outputs(self):
        return {p.relative_to(self.out): p.read_bytes() for p in self.out.rglob("*") if p.is_file()}

    def written(self):
        """When each finished study was written."""
        return {p.parent.name: p.stat().st_mtime_ns for p in self.out.glob("[!.]*/labels.nii.gz")}


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path)


@pytest.fixture
def run(cohort, shared_cluster):
    """Runs the cohort on the shared scheduler, and returns the exit status."""
    return lambda *options: main(cohort.arguments("--scheduler", shared_cluster.address, *options))
