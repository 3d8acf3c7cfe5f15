"""`reproduce` and `run_study`."""

import importlib
from pathlib import Path

import torch

from fadeproof.core.devices import choose_device
from fadeproof.core.errors import look_up
from fadeproof.studies.reproduction import Request, carry_out
from fadeproof.studies.results import Report
from fadeproof.studies.runner import Runner

PAPERS = ("surrogate", "estimation", "ftha")


def reproduce(
    paper: str,
    *data: str | Path,
    full: bool = False,
    seed: int = 0,
    device: str | torch.device | None = None,
    cache: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Report:
    """Run a paper's experiment (`surrogate`, `estimation` or `ftha`), and judge its claims. `full` is its own size.

    Finished cells are kept in the folder `cache`, by default fadeproof's own. docs/studies.md explains the rest.
    """
    name, runner = look_up("paper", paper, {name: name for name in PAPERS}), Runner(cache, scheduler, workers)
    request = Request(tuple(map(Path, data)), full, seed, str(choose_device(device)))
    return carry_out(name, importlib.import_module(f"fadeproof.studies.papers.{name}").plan(request), request, runner)
