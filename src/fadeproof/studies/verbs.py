"""`reproduce` and `run_study`."""

import importlib
import re
from pathlib import Path
from typing import Any

import torch

from fadeproof.api.reports import FORMAT, Report
from fadeproof.core import progress
from fadeproof.core.errors import InputError, at, look_up
from fadeproof.formats.study_file import read_study
from fadeproof.report import study_page
from fadeproof.studies.cells import Cell
from fadeproof.studies.combining import combine
from fadeproof.studies.files import Folder
from fadeproof.studies.grid import lay_out
from fadeproof.studies.reproduction import Request, carry_out
from fadeproof.studies.runner import Runner

PAPERS = ("surrogate", "estimation", "ftha")
_MAX_NAMED_FAILURES = 5


def run_study(
    path: str | Path,
    *,
    device: str | torch.device | None = None,
    cache: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Report:
    """Run the study in a TOML file, and compare its cells. docs/studies.md describes the file.

    Finished cells are kept in the folder `cache`, by default fadeproof's own. They run on a Dask `scheduler`, or in so
    many local `workers`; with 0, in this process. They use the CPU unless a `device` is given. Cells that
    failed are in the result's `failed`; if that leaves nothing to report, it is an error.
    """
    path, runner = Path(path).expanduser(), Runner(cache, scheduler, workers, str(device or "cpu").lower())
    study = read_study(path)
    with at(str(path)):
        grid = lay_out(study, Folder(path.absolute().parent), runner.device)
    done = runner.run(grid.cells)
    progress.report("comparing", 1)
    options, cells = {"study": str(path)} | study.model_dump(exclude_unset=True), done.record()
    record: dict[str, Any] = {"format": FORMAT, "kind": "run", "provenance": runner.provenance(study.seeds[0], options)}
    record |= {"title": study.title or f"Study: {path.stem}", "cells": cells} | combine(grid, done)
    if not record["rows"]:  # an empty report must not replace an earlier one
        raise InputError(done.first_failure())
    lead = f"Cells computed: {cells['computed']}. From the cache: {cells['cached']}. Failed: {len(done.failures)}."
    failures = [f"Failed: {one['cell']}: {one['cause']}" for one in cells["failed"][:_MAX_NAMED_FAILURES]]
    record |= {"lead": lead, "notes": failures + record["notes"]}
    files = {
        _model_file(names, made) + ending: content
        for names, made in grid.made.items()
        for ending, content in (done[made]["files"].items() if made in done else ())
    }
    is_one = len(study.models) == 1 or not record["ranking"]
    table = study_page.every_row(record, record["rows"]) if is_one else study_page.ranking(record, record["ranking"])
    return Report(record, table, lambda: list(study_page.sections(record)), files)


def _model_file(names: tuple[str, ...], made: Cell) -> str:
    """Where a trained model is saved. A name that will not do for a file is mended, and kept apart by its key."""
    mended = [re.sub(r"[^a-z0-9_-]", "_", name.lower())[:60] for name in names]
    return f"models/{'.'.join(mended + [made.key[:8]] * (mended != list(names)))}"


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
    name = look_up("paper", paper, {name: name for name in PAPERS})
    runner = Runner(cache, scheduler, workers, str(device or "cpu").lower())
    request = Request(tuple(map(Path, data)), full, seed, runner.device)
    return carry_out(name, importlib.import_module(f"fadeproof.studies.papers.{name}").plan(request), request, runner)
