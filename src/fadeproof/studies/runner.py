"""Running cells in the order of their needs, each only once."""

import functools
import graphlib
import queue
import re
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fadeproof.core import progress
from fadeproof.core.devices import choose_device
from fadeproof.core.errors import describe, require
from fadeproof.core.provenance import provenance
from fadeproof.formats.output import scratch_in
from fadeproof.ofdm.learned import cache_folder
from fadeproof.studies.cache import Cache
from fadeproof.studies.cells import Cell, Done, with_needs
from fadeproof.studies.cluster import dask_workers
from fadeproof.studies.jobs import Job
from fadeproof.studies.values import unpack
from fadeproof.studies.workers import Submit, local_workers

MAX_WORKERS = 1024
_MAX_DEFAULT_WORKERS = 8  # each holds torch and its own copy of the data
_MAX_SENT_BYTES = 2**30  # of models and other values, in the jobs that are under way


@dataclass(frozen=True)
class Runner:
    """Where values are kept, and where cells run: on a Dask `scheduler`, in so many local `workers`, or with 0 here.

    The `device` is never picked for the user: the workers may be other machines, or too many to share one GPU.
    """

    cache: str | Path | None = None
    scheduler: str | None = None
    workers: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        require(self.scheduler is None or self.workers is None, "give --scheduler or --workers, not both.")
        require(self.scheduler is None or self.scheduler.strip(), "--scheduler is empty. Give it an address.")
        require(0 <= (self.workers or 0) <= MAX_WORKERS, f"--workers must lie from 0 to {MAX_WORKERS}.")
        require(re.fullmatch(r"(cpu|cuda)(:\d+)?", self.device), f"--device {self.device}: give cpu or cuda.")
        if self.scheduler is None:
            choose_device(self.device)

    def provenance(self, seed: int, options: dict[str, Any]) -> dict[str, Any]:
        """The `provenance` of a report. This machine's hardware says nothing of a cluster's."""
        if self.scheduler is None:
            return provenance(seed, torch.device(self.device), options)
        return provenance(seed, torch.device("cpu"), options) | {"device": self.device, "hardware": "Dask workers"}

    def run(self, cells: Iterable[Cell]) -> Done:
        """Run the cells that the cache lacks, and keep each value as it comes. A failure stops only what needs it."""
        cache = Cache(Path(self.cache or cache_folder() / "cells").expanduser())

        def packed(cell: Cell) -> bytes:
            found = cache.get(cell)
            require(found, f"{cache.folder}: the value of {cell.name} is gone. Run the command again.")
            return found or b""

        done, every = Done(functools.cache(lambda cell: unpack(packed(cell))["value"])), with_needs(cells)
        done.seconds = {cell: unpack(found)["seconds"] for cell in every if (found := cache.get(cell))}
        done.cached = set(done.seconds)
        missing = {cell: [need for need in cell.needs if need not in done] for cell in every if cell not in done}
        if not missing:
            return done
        with scratch_in(cache.folder):  # so that a folder that cannot be written shows before the work
            pass
        with self._workers() as submit:
            for cell, outcome in _outcomes(missing, done.failures, functools.lru_cache(16)(packed), submit):
                if isinstance(outcome, bytes):
                    cache.put(cell, outcome)
                    done.seconds[cell] = unpack(outcome)["seconds"]
                else:
                    done.failures[cell] = outcome
                count = len(done.seconds) + len(done.failures)
                progress.report(f"{count} of {len(every)} cells", count / len(every))
        return done

    def _workers(self) -> AbstractContextManager[Submit | None]:
        if self.scheduler is not None:
            return dask_workers(self.scheduler)
        usual = 1 if self.device.startswith("cuda") else min(torch.get_num_threads(), _MAX_DEFAULT_WORKERS)
        count = usual if self.workers is None else self.workers
        return local_workers(count) if count else nullcontext()


def _outcomes(
    needs: dict[Cell, list[Cell]], failed: Container[Cell], packed: Callable[[Cell], bytes], submit: Submit | None
) -> Iterator[tuple[Cell, bytes | str]]:
    """Each cell's packed value or cause of failure, as it comes. The caller records one before it asks for the next."""
    order, position = graphlib.TopologicalSorter(needs), {cell: k for k, cell in enumerate(needs)}
    order.prepare()
    ready, running = deque[Cell](), dict[Future[bytes | str], tuple[Cell, int]]()
    finished, sent_bytes = queue.SimpleQueue[Future[bytes | str]](), 0
    while order.is_active():
        ready += sorted(order.get_ready(), key=position.__getitem__)
        if not ready or sent_bytes > _MAX_SENT_BYTES or not finished.empty():
            cell, size = running.pop(future := finished.get())
            sent_bytes -= size
            yield cell, _outcome(future)
        elif causes := [need.name for need in ready[0].needs if need in failed]:
            yield (cell := ready.popleft()), f"it needs {causes[0]}, which failed."
        else:
            job = Job(cell := ready.popleft(), {need: packed(need) for need in cell.needs})
            if submit is not None:
                running[future := submit(job)] = cell, sum(map(len, job.needed.values()))
                sent_bytes += running[future][1]
                future.add_done_callback(finished.put)
                continue
            yield cell, job()
        order.done(cell)


def _outcome(future: Future[bytes | str]) -> bytes | str:
    if future.cancelled():
        return "the scheduler went away."
    return describe(error) if (error := future.exception()) else future.result()
