"""The shape of a reproduction: cells, the claims that they decide, and the figures and tables drawn from them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fadeproof.api.reports import FORMAT, Report
from fadeproof.core.errors import InputError, require
from fadeproof.evaluation.crossings import finite
from fadeproof.report.figures import styled
from fadeproof.report.sections import Section
from fadeproof.report.tables import Table
from fadeproof.studies.cells import Cell, Done
from fadeproof.studies.claims import Claim
from fadeproof.studies.runner import Runner

_METHOD = (
    "A measurement is the mean over training seeds, with Student's 95% interval. "
    "A claim holds if the interval lies wholly inside its range, fails if it lies wholly outside, and is otherwise "
    "undecided. Each interval stands alone: none allows for the number of claims."
)
_FIXED = "Each test was fixed before the experiment first ran."
_ADDED_LATER = "Readings marked † were added after a first run, with the same statistics and margins."
_OTHERS_FIXED = "The other tests were fixed before it."


@dataclass(frozen=True)
class Request:
    """What the user asked `reproduce` for."""

    data: tuple[Path, ...] = ()
    full: bool = False
    seed: int = 0
    device: str = "cpu"

    def seeds(self, count: int) -> list[int]:
        return list(range(self.seed, self.seed + count))

    def takes_no_data(self) -> None:
        require(not self.data, "this experiment simulates its own signals. Leave DATA out.")


@dataclass(frozen=True)
class Findings:
    """The page after its claims, the `rows` of results.csv, and what a reader must know."""

    sections: Sequence[Section]
    rows: Sequence[dict[str, Any]]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Paper:
    title: str
    introduction: str
    cells: Sequence[Cell]
    claims: Sequence[Claim]
    present: Callable[[Done], Findings]


def carry_out(name: str, paper: Paper, request: Request, runner: Runner) -> Report:
    """Run the paper's cells, and judge its claims."""
    done = runner.run(paper.cells)
    if done.failures:
        raise InputError(done.first_failure())
    claims = [claim.judged(done) for claim in paper.claims]
    with styled():
        findings = paper.present(done)
    later = [_ADDED_LATER] * any(claim.added_later for claim in paper.claims)
    counts = Counter(claim["verdict"] for claim in claims)
    options = {"paper": name, "data": list(map(str, request.data)), "full": request.full}
    record = {
        "format": FORMAT,
        "kind": "reproduce",
        "provenance": runner.provenance(request.seed, options),
        "title": paper.title,
        "lead": f"Claims that hold: {counts['holds']}. That fail: {counts['fails']}. Undecided: {counts['undecided']}.",
        "notes": [*findings.notes, *later],
        "claims": claims,
        "rows": [{key: _plain(value) for key, value in row.items()} for row in findings.rows],
        "cells": done.record(),
    }
    names = [one.claim + f" ({one.setting})" * bool(one.setting) + " †" * one.added_later for one in paper.claims]
    brief = [[claim["verdict"], claim["measured"], name] for name, claim in zip(names, claims, strict=True)]
    whole = [
        [name, claim["paper"], f"{claim['statistic']}: {claim['holds_if']}", claim["measured"], claim["verdict"]]
        for name, claim in zip(names, claims, strict=True)
    ]
    table = Table(["Claim", "The paper", "The test", "Measured", "Verdict"], whole)
    caption = " ".join([*later, _OTHERS_FIXED if later else _FIXED, _METHOD])
    first = Section("Claims", paper.introduction, name="claims", table=table, caption=caption)
    return Report(
        record, Table(["Verdict", "Measured", "Claim"], brief), lambda: [first, *paper.present(done).sections]
    )


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    value = value.item() if isinstance(value, np.generic | torch.Tensor) else value
    return finite(value) if isinstance(value, float) else value
