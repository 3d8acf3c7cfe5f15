"""`stress`: accuracy under ordinary impairments, with no adversary."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fadeproof.api.placing import device_for
from fadeproof.api.verbs import Result, require_subject, several, stamped
from fadeproof.channels.impairments import IMPAIRMENTS, Impairment
from fadeproof.core.classes import canonical
from fadeproof.core.errors import look_up, require
from fadeproof.core.frames import Frames
from fadeproof.evaluation.stressing import run_stress
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Rule
from fadeproof.report import stress_tables
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LEVELS = 256

Levels = Iterable[float] | float | None


@dataclass(frozen=True, repr=False)
class Stress(Result):
    """The result of `stress`."""

    def __repr__(self) -> str:
        return stress_tables.summary(self.record)

    def curve(self, impairment: str) -> dict[str, Any]:
        return look_up("impairment", impairment, {curve["impairment"]: curve for curve in self.record["curves"]})

    def table(self) -> Table:
        """A line for each impairment: the level at which five points of accuracy are lost."""
        return stress_tables.headlines(self.record)

    def plot(self) -> "Figure":
        """Accuracy against the level of each impairment, with 95% bands."""
        from fadeproof.report.stress_page import against_level

        return against_level(self.record)

    def save(self, folder: str | Path) -> None:
        """Write report.html, results.json, results.csv, frames.csv and figures/ into `folder`."""
        from fadeproof.report.stress_page import write_stress

        with self._publishing(folder) as scratch:
            write_stress(scratch, self.record)


def stress(
    receiver: Receiver,
    frames: Frames,
    *,
    impairments: str | Sequence[str] | Mapping[str, Levels] | None = None,
    sample_rate_hz: float | None = None,
    unknown_classes: str | Sequence[str] = (),
    rule: Rule | None = None,
    count: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Stress:
    """Impair `count` of the frames (by default all) in one way at a time, and try signals of unknown kinds.

    `impairments` are names, or a mapping from names to levels or None. Frequencies are in Hz where the frames or
    `sample_rate_hz` give the rate, and else in cycles per sample. Frames of `unknown_classes` are ones that the
    receiver should not accept. docs/sign-off.md explains the rest.
    """
    require_subject("stress", receiver, frames, count, rule)
    rate_hz = frames.origin.facts.get("sample_rate_hz") if sample_rate_hz is None else sample_rate_hz
    require(rate_hz is None or 0 < rate_hz < math.inf, f"--sample-rate is in Hz and above zero, not {rate_hz}.")
    chosen, unknown = _chosen(impairments, rate_hz), several(unknown_classes) or []
    where = device_for(device, [(receiver, frames)])
    record, columns = run_stress(receiver, frames, chosen, unknown, rule or Rule(), count, seed, where)
    if known := set(map(canonical, map(str, unknown))) & set(map(canonical, record["classes"])):
        record["notes"].append(f"--unknown names classes that the model has: {', '.join(sorted(known))}.")
    record["sample_rate_hz"] = rate_hz
    options = {"model": receiver.name, "data": frames.name, "count": count, "rule": record["rule"]}
    options |= {"impairments": {name: list(impairment.levels) for name, impairment in chosen.items()}}
    options |= {"sample_rate_hz": rate_hz, "unknown_classes": unknown}
    return Stress(stamped("stress", record, seed, where, options), columns)


def _chosen(asked: str | Sequence[str] | Mapping[str, Levels] | None, rate_hz: float | None) -> dict[str, Impairment]:
    """Each impairment at its levels. The name `all` stands for those that are not named beside it."""
    names, chosen = {name: name for name in (*IMPAIRMENTS, "all")}, {}
    given = asked if isinstance(asked, Mapping) else dict.fromkeys(several(asked) or ())
    wanted = {look_up("impairment", name, names): several(levels) for name, levels in (given or {"all": None}).items()}
    require(wanted.get("all") is None, "each impairment has its own unit, so `all` takes no levels.")
    for name, impairment in IMPAIRMENTS.items():
        if name in wanted or "all" in wanted:
            levels = wanted.get(name)
            require(len(levels or ()) <= MAX_LEVELS, f"{name}: give at most {MAX_LEVELS} levels.")
            in_units = impairment.in_hertz(rate_hz) if rate_hz else impairment
            chosen[name] = in_units.at(name, None if levels is None else map(float, levels))
    return chosen
