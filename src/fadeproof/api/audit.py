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

from fadeproof.api.placing import device_for
from fadeproof.api.verbs import Result, require_effort, require_subject, several, stamped
from fadeproof.attacks.view import Attack
from fadeproof.channels import as_channel
from fadeproof.core.errors import look_up, require
from fadeproof.core.frames import Frames
from fadeproof.core.ranges import steps
from fadeproof.evaluation.adversary import Means
from fadeproof.evaluation.auditing import Settings, run_audit
from fadeproof.evaluation.fooled import Fooled
from fadeproof.evaluation.rows import equipped, plan_rows
from fadeproof.evaluation.scope import scope_of
from fadeproof.evaluation.tails import USUAL_SHARES
from fadeproof.evaluation.threats import USUAL_DECISIONS, USUAL_PILOT_SNR_DB, Threat
from fadeproof.formats import output
from fadeproof.receivers.fast import PRECISIONS
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Rule
from fadeproof.report import audit_tables
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_BUDGETS = 256
MAX_BUDGET_DB = 300


@dataclass(frozen=True, repr=False)
class Audit(Result):
    """The result of `audit`."""

    evidence: Path | None = None
    fooled: Fooled | None = None

    def __repr__(self) -> str:
        return audit_tables.summary(self.record)

    def curve(self, threat: str, attack: str | None = None) -> dict[str, Any]:
        """The record of one curve; without `attack`, the threat's headline."""
        named = {f"{curve['threat']}/{curve['attack']}": curve for curve in self.record["curves"]}
        named |= {curve["threat"]: curve for curve in self.record["curves"] if curve["headline"]}
        name = threat if attack is None else f"{threat}/{attack}"
        return named.get(name) or look_up("curve", name, named)

    def table(self) -> Table:
        """A line for each threat: the power at which half the frames are lost, and what it saves over a jammer."""
        return audit_tables.headlines(self.record)

    def tail(self) -> Table:
        """A line for each threat: the power at which each small share of the frames is lost."""
        return audit_tables.tails(self.record)

    def plot(self) -> "Figure":
        """Success against power for each threat, with 95% bands."""
        from fadeproof.report import audit_figures

        return audit_figures.against_power(self.record, "success")

    def save(self, folder: str | Path, sigmf: bool = False) -> None:
        """Write report.html, results.json, results.csv, frames.csv, figures/ and any evidence/ into `folder`.

        With `sigmf`, the fooled frames and their perturbations go into sigmf/.
        """
        from fadeproof.report.audit_page import write_audit

        with self._publishing(folder) as scratch:
            write_audit(scratch, self.record)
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
    rule: Rule | None = None,
    tail: float | Iterable[float] = (),
    estimators: object = None,
    pilot_snr_db: float = USUAL_PILOT_SNR_DB,
    surrogate: Receiver | None = None,
    decisions: int = USUAL_DECISIONS,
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
    folder or in the folder given. `rule` is the product's own decision rule, and `tail` adds shares of frames, such as
    0.02, to the usual 1%, 5% and 10%. docs/audit.md, docs/attacks.md and docs/sign-off.md explain the rest.
    """
    require_subject("audit", receiver, frames, count, rule)
    require(psr_db is None or pnr_db is None, "give the budgets as --psr or as --pnr, not both.")
    shares = sorted({*USUAL_SHARES, *map(float, several(tail) or ())})
    require(len(shares) <= MAX_BUDGETS, f"give at most {MAX_BUDGETS} shares for the tail, not {len(shares)}.")
    require(all(1e-9 <= share <= 0.999 for share in shares), "each share of the tail must lie above 0 and under 100%.")
    require_effort(effort)
    require(bandwidth is None or 0 < bandwidth <= 1, f"--bandwidth is a share of the sample rate, not {bandwidth}.")
    links = [(own, seen, as_channel(link)) for own, seen, link in [(receiver, frames, channel), *others]]
    rows = plan_rows(several(threats), several(attacks))
    rows = equipped(
        rows, several(estimators) or (), pilot_snr_db=pilot_snr_db, surrogate=surrogate, decisions=decisions
    )
    is_used = any(threat.model == "surrogate" for threat, _, _ in rows)
    require(surrogate is None or is_used, "a surrogate was given, but no threat uses one. Add --threat surrogate.")
    precision = look_up("precision", precision, {name: name for name in PRECISIONS})
    subjects = [link[:2] for link in links] + [(threat.surrogate, frames) for threat, _, _ in rows if threat.surrogate]
    settings = Settings(
        rows=rows,
        rows_were_named=bool(threats or attacks),
        means=Means("psr_db" if pnr_db is None else "pnr_db", bandwidth, effort, precision, seed),
        budget_db=_grid(psr_db if pnr_db is None else pnr_db),
        count=count or len(frames),
        target=None if target is None else str(target),
        attacked_classes=several(attacked_classes),
        device=device_for(device, subjects, [(attack, threat.estimator) for threat, _, attack in rows]),
        evidence=Path(tempfile.mkdtemp(dir=None if evidence is True else evidence)) if evidence else None,
        rule=rule or Rule(),
        shares=shares,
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
        **{"effort": effort, "precision": precision, "rule": record["rule"], "tail": shares},
    }
    record = stamped("audit", record, seed, settings.device, options)
    record["scope"] = scope_of("audit", record, receiver.split is not None)
    result = Audit(record, columns, settings.evidence, fooled)
    weakref.finalize(result, _remove, settings.evidence)
    return result


def _remove(folder: Path | None) -> None:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def _grid(budgets: Iterable[float] | None) -> list[float] | None:
    if budgets is None:
        return None
    typed = (steps("the budgets", one) if isinstance(one, str) else [float(one)] for one in several(budgets) or ())
    grid = sorted({budget for some in typed for budget in some})
    require(1 <= len(grid) <= MAX_BUDGETS, f"give from 1 to {MAX_BUDGETS} budgets, not {len(grid)}.")
    require(
        all(math.isfinite(b) and abs(b) <= MAX_BUDGET_DB for b in grid), f"budgets must lie within ±{MAX_BUDGET_DB} dB."
    )
    return grid
