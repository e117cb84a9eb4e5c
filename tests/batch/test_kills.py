"""Workers, schedulers and whole runs that die."""

import os
import shutil
import signal
import subprocess
from functools import partial

import psutil
import pytest

from processes import COMMAND, PATIENCE, listening_hosts, started, wait_for

STUDIES = 12

DEADLY = """
import os

from dmcseg import io


def load(sources, *arguments, **options):
    if "in-0" in str(sources):
        os._exit(1)
    return (load if "in-1" in str(sources) else io.loading.load)(sources, *arguments, **options)


io.load = load
"""
"""Preloaded by workers. The first study kills them, as running out of memory would, and the second
raises an error whose traceback is too deep to pickle."""


@pytest.fixture
def unbroken(cohort, run):
    """The outputs of a run that nothing disturbed."""
    for seed in range(STUDIES):
        cohort.add(f"{seed:03}", seed)
    assert run() == 0
    outputs = cohort.outputs()
    shutil.rmtree(cohort.out)
    return outputs


def start(cohort, *options):
    command = [*COMMAND, *cohort.arguments(*options)]
    # Tests that run as a background job ignore Ctrl-C, and their children would inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return started(command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed)


def is_over(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_on_the_local_cluster_is_finished_by_the_next(cohort, unbroken, run, number):
    with start(cohort, "--workers=2") as process:
        wait_for(cohort.written)
        family = process.children(recursive=True)
        assert listening_hosts(process) == {"127.0.0.1"}
        # A terminal sends Ctrl-C to the workers too, but they must notice a kill by themselves.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert process.wait(PATIENCE) == (130 if number == signal.SIGINT else -number)
        wait_for(lambda: all(map(is_over, family)))
        assert "Traceback" not in process.stderr.read()
    finished = cohort.written()
    assert len(finished) < STUDIES
    assert "pending" in {row["status"] for row in cohort.table().values()}
    assert run() == 0
    assert finished.items() <= cohort.written().items()
    assert cohort.outputs() == unbroken


def test_the_other_worker_takes_over_from_a_killed_one(cohort, unbroken, own_cluster):
    own_cluster.add_worker("--no-nanny")
    with start(cohort, "--scheduler", own_cluster.address) as process:
        wait_for(cohort.written)
        own_cluster.workers[0].kill()
        assert len(cohort.written()) < STUDIES
        own_cluster.add_worker("--no-nanny")
        assert process.wait(PATIENCE) == 0
    assert cohort.outputs() == unbroken


def test_a_lost_scheduler_ends_the_run(cohort, own_cluster):
    cohort.add("a")
    with start(cohort, "--scheduler", own_cluster.address) as process:
        assert any("waiting for a worker" in line for line in process.stderr)
        own_cluster.scheduler.kill()
        assert process.wait(PATIENCE) == 1
        assert "Traceback" not in process.stderr.read()
    assert cohort.table()["a"]["status"] == "pending"


def test_a_study_that_kills_or_breaks_its_worker_fails_alone(cohort, monkeypatch):
    cohort.add("deadly")
    cohort.add("bottomless")
    cohort.add("harmless")
    (cohort.home / "deadly.py").write_text(DEADLY)
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", repr([str(cohort.home / "deadly.py")]))
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORKER_SATURATION", "inf")
    with start(cohort, "--workers=1") as process:
        assert process.wait(PATIENCE) == 1
    table = cohort.table()
    assert "worker died" in table["deadly"]["reason"]
    assert "RecursionError" in table["bottomless"]["reason"]
    assert table["harmless"]["status"] == "done"
