"""Running studies on Dask: on a cluster of our own, or on the user's."""

import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from .. import __version__
from ..errors import InputError
from .job import Options, Outcome, run_study
from .manifest import Entry

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
SILENT = logging.CRITICAL + 1
LOCAL_CONFIG: dict[str, object] = {
    # Dask always opens its HTTP ports. They need not serve anything.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Sampling the stack, and handing each of NumPy's temporaries back to the system, only cost time here.
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
DIED = "its worker died each time it ran; it may need more memory than a worker has"


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator["Client"]:
    """A client of `scheduler`, or else of as many local `workers`, which end with the block."""
    try:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise InputError("a cohort runs on Dask; install dmcseg with its `batch` extra") from None

    with ExitStack() as stack:
        # Dask logs to stderr by itself, with tracebacks for what the outcomes say in one line.
        stack.enter_context(silence_logging_cmgr(SILENT))
        if scheduler is None:
            # Ctrl-C waits for this thread, since Dask cannot close a cluster that has half started.
            with ThreadPoolExecutor(1, initializer=_block_interrupts) as starter:
                cluster = starter.submit(lambda: stack.enter_context(_local_cluster(workers))).result()
        # A client that fails to start must be closed too, or its finalizer can deadlock the next one's start.
        client = Client.__new__(Client)
        stack.callback(client.close)
        try:
            Client.__init__(client, scheduler or cluster, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
        yield client


def _block_interrupts() -> None:
    """A terminal sends Ctrl-C to the workers too. Started from this thread, they leave it to the client."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # Its first start lifts the block.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


@contextmanager
def _local_cluster(workers: int) -> Iterator["LocalCluster"]:
    import dask
    from distributed import LocalCluster

    with (
        dask.config.set(LOCAL_CONFIG),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            # Whoever can talk to a scheduler can run code as its owner, other users of this machine too.
            security=True,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            # An equal share of the memory would kill a large study that the machine has room for.
            memory_limit=0,
            silence_logs=SILENT,
        ) as cluster,
    ):
        yield cluster


def run_studies(
    client: "Client", entries: Sequence[Entry], folder: Path, options: Options
) -> Iterator[Outcome]:
    """An outcome for each entry, in the order in which they finish."""
    from distributed import KilledWorker, as_completed

    futures = {
        # The key shows in the cluster's logs, where a study's ID does not belong.
        client.submit(
            run_study, entry, folder / entry.id, options, __version__, key=f"dmcseg-{uuid4()}"
        ): entry
        for entry in entries
    }
    suspects = []
    for future in as_completed(futures, loop=client.loop):
        entry = futures[future]
        try:
            yield future.result()
        except KilledWorker:
            suspects.append(entry)
        except CancelledError:
            yield Outcome(id=entry.id, status="pending", reason="the scheduler was lost; run it again")
        except Exception as error:  # Such as a worker that cannot import dmcseg.
            yield Outcome.of_error(entry, error)
    # Dask also blames the studies that were only waiting on a worker that died, so each is tried alone.
    for entry in suspects:
        if len(suspects) > 1:
            yield from run_studies(client, [entry], folder, options)
        else:
            yield Outcome(id=entry.id, status="failed", reason=DIED)
