"""Running cells on a Dask cluster."""

import logging
import pickle
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from fadeproof.core import progress
from fadeproof.core.errors import at, blaming
from fadeproof.core.extras import import_extra
from fadeproof.studies.cells import code_digest
from fadeproof.studies.jobs import Job
from fadeproof.studies.workers import Submit

_CONNECT_SECONDS = 10


@contextmanager
def dask_workers(address: str) -> Iterator[Submit]:
    """The workers of the scheduler at `address`. Dask runs a job again elsewhere if its worker dies."""
    with at("--scheduler"):
        dask, distributed = (import_extra(name, "dask") for name in ("dask", "distributed"))
    with blaming(f"--scheduler {address}", "it cannot be reached", "Give the address that `dask scheduler` prints."):
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}):  # jobs carry models
        if not client.nthreads():
            logging.getLogger(__name__).warning("%s has no workers yet. Waiting for `dask worker`.", address)
            progress.report("waiting for a worker", 0)
        executor = client.get_executor(pure=False)

        def submit(job: Job) -> Future[bytes | str]:
            with blaming(f"--scheduler {address}", "it went away", "Finished cells are kept. Run the command again."):
                return executor.submit(_on_worker, pickle.dumps(job), code_digest())

        yield submit


def _on_worker(job: bytes, expected: str) -> bytes | str:
    if code_digest() != expected:
        return "its worker runs another fadeproof than this one. Install the same on both, and start the worker again."
    return pickle.loads(job)()
