"""Running studies on Dask: on a cluster of our own, or on the user's."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from .. import __version__
from ..errors import Error, InputError
from .job import Options, Outcome, run_study
from .manifest import Entry

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
NODES = ("scheduler", "worker")
CONNECT_SECONDS = 10
DIED = "its worker died each time it ran; it may need more memory than a worker has"

logger = logging.getLogger(__name__)


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator["Client"]:
    """A client of `scheduler`, or else of as many local `workers`, which end with the block."""
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError("a cohort runs on Dask; install dmcseg with its `batch` extra") from None

    with ExitStack() as stack:
        if scheduler is None:
            # Dask always opens its HTTP ports. They need not serve anything.
            stack.enter_context(dask.config.set({f"distributed.{n}.http.routes": [] for n in NODES}))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=LOOPBACK,
                # Whoever can talk to a scheduler can run code as its owner, other users of this machine too.
                security=True,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                # An equal share of the memory would kill a large study that the machine has room for.
                memory_limit=0,
                silence_logs=logging.CRITICAL + 1,
            )
            stack.enter_context(cluster)
        try:
            client = Client(scheduler or cluster, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
        stack.callback(client.close)
        yield client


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
        except Exception as error:
            logger.debug("a study failed", exc_info=True)
            reason = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            yield Outcome(id=entry.id, status="failed", reason=reason)
    # Dask also blames the studies that were only waiting on a worker that died, so each is tried alone.
    for entry in suspects:
        if len(suspects) > 1:
            yield from run_studies(client, [entry], folder, options)
        else:
            yield Outcome(id=entry.id, status="failed", reason=DIED)
