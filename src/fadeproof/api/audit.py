"""`audit`: how much power each kind of adversary needs to fool a receiver through a channel."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fadeproof.attacks.view import Attack
from fadeproof.channels import as_channel
from fadeproof.core.devices import choose_device
from fadeproof.core.errors import look_up, require
from fadeproof.core.frames import Frames
from fadeproof.core.provenance import provenance
from fadeproof.evaluation.adversary import Means
from fadeproof.evaluation.auditing import Settings, run_audit
from fadeproof.evaluation.fooled import Fooled
from fadeproof.evaluation.rows import equipped, plan_rows
from fadeproof.evaluation.threats import Threat
from fadeproof.formats import output
from fadeproof.receivers.fast import PRECISIONS
from fadeproof.receivers.receiver import Receiver
from fadeproof.report import audit_tables
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
MAX_BUDGETS = 256
MAX_BUDGET_DB = 300
MAX_EFFORT = 100


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `audit`. `record` is what results.json holds, and `frames` has the columns of frames.csv."""

    record: dict[str, Any]
    frames: dict[str, list[Any]]
    evidence: Path | None = None
    fooled: Fooled | None = None

    def __repr__(self) -> str:
        return audit_tables.summary(self.record)

    def _repr_html_(self) -> str:
        return self.table().__html__()

    def curve(self, threat: str, attack: str | None = None) -> dict[str, Any]:
        """The record of one curve; without `attack`, the threat's headline."""
        named = {f"{curve['threat']}/{curve['attack']}": curve for curve in self.record["curves"]}
        named |= {curve["threat"]: curve for curve in self.record["curves"] if curve["headline"]}
        name = threat if attack is None else f"{threat}/{attack}"
        return named.get(name) or look_up("curve", name, named)

    def table(self) -> Table:
        """A line for each threat: the power at which half the frames are lost, and what it saves over a jammer."""
        return audit_tables.headlines(self.record)

    def plot(self) -> "Figure":
        """Success against power for each threat, with 95% bands."""
        from fadeproof.report import audit_figures

        return audit_figures.against_power(self.record, "success")

    def save(self, folder: str | Path, sigmf: bool = False) -> None:
        """Write report.html, results.json, results.csv, frames.csv, figures/ and any evidence/ into `folder`.

        With `sigmf`, the fooled frames and their perturbations go into sigmf/.
        """
        from fadeproof.report.audit_page import write_audit

        with output.publishing(Path(folder), self.record) as scratch:
            write_audit(scratch, self.record, self.frames)
            if sigmf and self.fooled:
                self.fooled.write(scratch / "sigmf")
            if self.evidence:
                shutil.copytree(self.evidence, scratch / "evidence", copy_function=output.link_or_copy)


def audit(
    receiver: Receiver,
    frames: Frames,
    *,
    channel: object = "multipath",
    threats: str | Threat | Sequence[str | Threat] | None = None,
    attacks: str | Attack | Sequence[str | Attack] | None = None,
    psr_db: Iterable[float] | None = None,
    pnr_db: Iterable[float] | None = None,
    count: int | None = None,
    target: str | None = None,
    attacked_classes: Sequence[str] | None = None,
    estimators: object = None,
    pilot_snr_db: float = 10,
    surrogate: Receiver | None = None,
    decisions: int = 2048,
    overheard: Frames | None = None,
    others: Sequence[tuple[Receiver, Frames, object]] = (),
    bandwidth: float | None = None,
    effort: float = 1,
    precision: str = "auto",
    seed: int = 0,
    device: str | torch.device | None = None,
    evidence: bool | str | Path = False,
) -> Audit:
    """Attack the receiver on `count` of the frames (by default all) under each threat, at equal transmitted power.

    Budgets are `psr_db`, relative to each frame's power, or `pnr_db`, relative to its noise. With neither, a PSR
    grid grows until every curve passes half. `evidence` keeps every waveform for `save`, in the system's temporary
    folder or in the folder given. docs/audit.md and docs/attacks.md explain the rest.
    """
    require(isinstance(receiver, Receiver), "audit takes a Receiver first: wrap the module as fp.Receiver(module).")
    require(isinstance(frames, Frames), "audit takes Frames second: use fp.load(path) or fp.Frames(samples, labels).")
    require(len(frames), f"{frames.name}: there are no frames to audit.")
    require(psr_db is None or pnr_db is None, "give the budgets as --psr or as --pnr, not both.")
    require(count is None or count >= 1, f"--frames must be at least 1, not {count}.")
    require(0 < effort <= MAX_EFFORT, f"--effort must be above 0 and at most {MAX_EFFORT}, not {effort}.")
    require(bandwidth is None or 0 < bandwidth <= 1, f"--bandwidth is a share of the sample rate, not {bandwidth}.")
    links = [(own, seen, as_channel(link)) for own, seen, link in [(receiver, frames, channel), *others]]
    rows = plan_rows(_several(threats), _several(attacks))
    rows = equipped(
        rows, _several(estimators) or (), pilot_snr_db=pilot_snr_db, surrogate=surrogate, decisions=decisions
    )
    precision = look_up("precision", precision, {name: name for name in PRECISIONS})
    settings = Settings(
        rows=rows,
        rows_were_named=bool(threats or attacks),
        means=Means("psr_db" if pnr_db is None else "pnr_db", bandwidth, effort, precision, seed),
        budget_db=_grid(psr_db if pnr_db is None else pnr_db),
        count=count or len(frames),
        target=None if target is None else str(target),
        attacked_classes=_several(attacked_classes),
        device=choose_device(device),
        evidence=Path(tempfile.mkdtemp(dir=None if evidence is True else evidence)) if evidence else None,
    )
    try:
        record, columns, fooled = run_audit(links, overheard, settings)
    except BaseException:
        _remove(settings.evidence)
        raise
    options = {
        "model": receiver.name,
        "data": frames.name,
        "channel": record["channel"],
        "rows": [f"{threat.name}/{name}" for threat, name, _ in rows],
        settings.means.axis: settings.budget_db,
        **{key: getattr(settings, key) for key in ("count", "target", "attacked_classes")},
        **{"pilot_snr_db": pilot_snr_db, "decisions": decisions, "bandwidth": bandwidth},
        **{"effort": effort, "precision": precision},
    }
    hashes = {"frames_sha256": record["data"].pop("sha256"), "model_sha256": record["model"].pop("sha256")}
    record = {
        "format": FORMAT,
        "kind": "audit",
        "provenance": provenance(seed, settings.device, options, **hashes),
    } | record
    result = Audit(record, columns, settings.evidence, fooled)
    weakref.finalize(result, _remove, settings.evidence)
    return result


def _remove(folder: Path | None) -> None:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def _several(values: Any) -> list[Any] | None:
    if isinstance(values, str):
        return [name.strip() for name in values.split(",")]
    return None if values is None else list(values) if isinstance(values, Iterable) else [values]


def _grid(budgets: Iterable[float] | None) -> list[float] | None:
    if budgets is None:
        return None
    grid = sorted({float(budget) for budget in _several(budgets) or ()})
    require(1 <= len(grid) <= MAX_BUDGETS, f"give from 1 to {MAX_BUDGETS} budgets, not {len(grid)}.")
    require(
        all(math.isfinite(b) and abs(b) <= MAX_BUDGET_DB for b in grid), f"budgets must lie within ±{MAX_BUDGET_DB} dB."
    )
    return grid
