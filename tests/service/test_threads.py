"""Many callers at once, the bound on our own threads, and fork."""

import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dmcseg
from processes import PATIENCE, python

CPU_OF_OTHER_THREADS = """
import os, sys, time
import dmcseg, dmcseg.report, numpy as np

phantom = dmcseg.phantom.carotid(shape=(8, 192, 192))
points = np.random.default_rng(0).normal(size=(100_000, 24))


def work(**options):
    dmcseg.segment(phantom.study, **options).probabilities()
    dmcseg.cluster(points, **options)
    dmcseg.plaque.analyze(phantom.study, lumen=phantom.lumen, wall=phantom.wall, **options)


def others():
    return time.process_time() - time.thread_time()


def share(**options):
    # A BLAS library's threads spin for a while after it is loaded.
    while (before := others(), time.sleep(0.05), others() - before > 1e-3)[-1]:
        pass
    own = time.thread_time()
    work(**options)
    return (others() - before) / (time.thread_time() - own)


print(share(threads=1), share(threads=2))
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(share())
"""


def test_many_threads_get_what_one_gets(call):
    expected, barrier = call(), threading.Barrier(4)

    def together(threads):
        barrier.wait(PATIENCE)
        return call(threads=threads)

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(together, [1, 2, 5, None]):
            np.testing.assert_array_equal(found, expected)


def test_other_threads_run_while_the_extension_works():
    """Python is told never to take the GIL from a thread, so the ticker runs only where we let go of it."""
    study, finished = dmcseg.phantom.carotid(shape=(8, 192, 192)).study, threading.Event()
    ticks, inside = [], []

    def tick():
        while not finished.wait(1e-4):
            ticks.append(any(inside))

    def watch(frame, event, function):
        if event.startswith("c_") and function.__module__ == "dmcseg._core":
            inside[:] = [event == "c_call"]

    interval, ticker = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(PATIENCE)
    ticker.start()
    sys.setprofile(watch)
    try:
        dmcseg.segment(study, threads=1)
    finally:
        sys.setprofile(None)
        sys.setswitchinterval(interval)
        finished.set()
        ticker.join()
    assert any(ticks)


@pytest.mark.skipif(sys.platform != "linux", reason="sets the CPU affinity")
def test_one_thread_means_one_even_in_blas_and_the_default_follows_affinity():
    one, two, confined = map(float, python(CPU_OF_OTHER_THREADS).split())
    assert max(one, confined) < 0.002 < two


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_of_a_parent_that_has_used_it(call):
    expected = call(threads=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(call(threads=2), expected), daemon=True
    )
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_pool_forked_while_another_thread_is_in_a_call():
    study = dmcseg.phantom.carotid(shape=(8, 128, 128)).study
    expected, working = dmcseg.segment(study, threads=2).labels, threading.Event()
    with ThreadPoolExecutor(1) as background:
        busy = background.submit(dmcseg.segment, study, threads=2, progress=lambda *_: working.set())
        working.wait(PATIENCE)
        time.sleep(0.01)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results = pool.map_async(dmcseg.segment, [study] * 2).get(PATIENCE)
    for result in (*results, busy.result()):
        np.testing.assert_array_equal(result.labels, expected)
