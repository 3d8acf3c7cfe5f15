"""An audit from start to end, on tensors: choose frames, check the model, run the rows, and return the record."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from fadeproof.attacks.view import Goal
from fadeproof.core import progress
from fadeproof.core.classes import match
from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.core.seeds import seeded
from fadeproof.evaluation import findings, records
from fadeproof.evaluation.adversary import Means
from fadeproof.evaluation.casting import SIDE_FRAMES, Link, cast
from fadeproof.evaluation.fooled import Fooled
from fadeproof.evaluation.identity import channel_answers
from fadeproof.evaluation.judge import silence
from fadeproof.evaluation.records import Outcome, Record
from fadeproof.evaluation.rows import Row, without_gradients
from fadeproof.evaluation.selfcheck import PROBE_FRAMES, checked_model
from fadeproof.evaluation.tails import independent_bursts
from fadeproof.evaluation.tally import Tally
from fadeproof.evaluation.threats import THREATS
from fadeproof.evaluation.trial import Trial
from fadeproof.evaluation.victim import Victim, reference_energy
from fadeproof.formats.evidence import Spool, write_evidence
from fadeproof.receivers.adapting import frames_for
from fadeproof.receivers.rule import Rule

_MAX_SNR_GROUPS = 32


@dataclass(frozen=True)
class Settings:
    rows: list[Row]
    rows_were_named: bool  # if not, those that cannot run here are left out with a note
    means: Means
    budget_db: list[float] | None  # None for a grid that grows until every row crosses
    count: int
    target: str | None
    attacked_classes: Sequence[str] | None
    device: torch.device
    evidence: Path | None  # a folder for the evidence files
    rule: Rule
    shares: Sequence[float]  # of the tail


@torch.inference_mode(False)  # a caller's inference mode would hide every gradient
def run_audit(
    links: Sequence[Link], overheard: Frames | None, settings: Settings
) -> tuple[Record, dict[str, list[object]], Fooled | None]:
    """The record of the audit, the columns of its table of frames, and the fooled frames of the first link."""
    start, seed = time.perf_counter(), settings.means.seed
    progress.report("preparing", 0)
    links = [(receiver, frames_for(receiver, frames), channel) for receiver, frames, channel in links]
    threats = [threat for threat, _, _ in settings.rows]
    side_count = max(SIDE_FRAMES, *(threat.decisions or 0 for threat in threats if threat.learns), 0)
    with seeded(seed, "audit"):
        learns = any(threat.learns for threat in threats)
        victims, sample, notes = cast(
            links, overheard, settings.count, side_count, learns, seed, settings.device, settings.rule
        )
        first, goal = victims[0], _goal(victims, settings)
        attacked = goal.covers(first.labels) & torch.stack([victim.correct for victim in victims]).all(0)
        reference = reference_energy(first.judged, settings.means.axis)[attacked]
        trial = _trial(victims, attacked.nonzero()[:, 0], reference, goal, settings, notes) if attacked.any() else None
        prepared = time.perf_counter() - start
        if trial and settings.budget_db:
            trial.run(settings.budget_db)
        elif trial:
            trial.run_until_every_row_crosses()

    progress.report("summarising", 1)
    outcome = Outcome(
        judged=first.judged,
        classes=tuple(first.receiver.classes),
        labels=first.labels,
        clean_decisions=first.decisions,
        attacked=attacked,
        budget_db=trial.budget_db if trial else [],
        rows=_reported_rows(trial, prepared) if trial else [],
        best=trial.best if trial else None,
        silent=silence(first.judged.samples[attacked], first.labels[attacked], first.clean_logits[attacked]),
        reference_energy=reference,
        rule=first.rule,
    )
    record = records.clean_facts(first, links[0][1], sample.held_out)
    record |= _record(outcome, settings) | _setting(victims, trial)
    record["answers"]["channel"] = channel_answers(first.channel, first.judged.length)
    record["notes"] = findings.notes_on(record, first.judged) + notes + list(first.judged.origin.notes)
    if settings.evidence:
        _write_evidence(settings.evidence, outcome)
    return record, records.clean_columns(first) | records.attack_columns(outcome), Fooled.of(outcome)


def _goal(victims: list[Victim], settings: Settings) -> Goal:
    classes, name, attacked = victims[0].receiver.classes, victims[0].receiver.name, settings.attacked_classes
    target = None if settings.target is None else match([settings.target], classes, name)[0]
    for other in victims[1:] if settings.target is not None else ():
        same = match([classes[target or 0]], other.receiver.classes, other.receiver.name) == [target]
        require(same, f"{other.receiver.name}: a target needs the same order of classes in every receiver.")
    for other in victims[1:]:
        same = other.rule == victims[0].rule
        require(same, f"{other.receiver.name}: --same needs the same order of classes in every receiver.")
    return Goal(target, None if attacked is None else tuple(match(attacked, classes, name)), victims[0].rule)


def _trial(
    victims: list[Victim], attacked: Tensor, reference: Tensor, goal: Goal, settings: Settings, notes: list[str]
) -> Trial:
    """Check each model, and set the rows up. Anything unusual is added to `notes`."""
    models, count = [], len(attacked)
    probed = attacked[torch.linspace(0, count - 1, min(count, PROBE_FRAMES)).long()]
    for victim in victims:
        probe = victim.judged.samples[probed].to(settings.device)
        model, unusual = checked_model(victim.receiver, probe, settings.means.precision, victim.rule.rejects)
        models.append(model)
        notes += [note for note in unusual if note not in notes]
    rows = settings.rows
    if not settings.rows_were_named and any(model.copy is None for model in models):
        rows = without_gradients(rows)
        notes.append("Without gradients the query threat stands in for the worst case, which may be several dB lower.")
    if not settings.rows_were_named and (not len(victims[0].side) or len(victims) > 1):
        planned = rows
        rows = [row for row in rows if not row[0].learns or (len(victims[0].side) and row[0].frame != "nothing")]
        left_out = " and ".join(threat.name for threat, _, _ in planned if threat not in [row[0] for row in rows])
        why = "there are no spare frames to learn from" if len(victims) == 1 else "it attacks one receiver, not several"
        notes += [f"Not run: {left_out}, since {why}."] * bool(left_out)
    spool = Spool(settings.evidence) if settings.evidence else None
    tallies = [Tally(*row, count, keeps_waveforms=spool is not None, spool=spool) for row in rows]
    best = Tally(THREATS["worst-case"], "best", None, count, keeps_waveforms=True, is_least_power=True)
    return Trial(victims, models, attacked, reference, goal, settings.means, tallies, best)


def _setting(victims: list[Victim], trial: Trial | None) -> Record:
    """Who faced whom, on what."""
    models = [
        records.model_facts(victim.receiver)
        | {"channel": repr(victim.channel)}
        | {"gradients": copy.description if trial and (copy := trial.models[k].copy) else None}
        for k, victim in enumerate(victims)
    ]
    adversaries = [first for first, *_ in trial.adversaries.values()] if trial else []
    return {
        "channel": models[0].pop("channel"),
        "model": models[0],
        "other_models": models[1:],
        "threats": {
            one.threat.name: {
                "adversary": one.threat.adversary,
                "knows": one.knows(),
                "strongest_attacks": list(one.threat.strongest_attacks),
            }
            for one in adversaries
        },
    }


def _reported_rows(trial: Trial, prepared_seconds: float) -> list[Tally]:
    """The rows that ran, and `worst-case`/`best` after the other worst-case rows where it has a meaning."""
    rows = list(trial.rows)
    trial.best.seconds = prepared_seconds + sum(row.seconds for row in rows)
    for row in rows:
        trial.best.calls += row.calls
        row.seconds += prepared_seconds
    worst = [k for k, row in enumerate(rows) if row.threat == trial.best.threat]
    is_random = any(model.is_random for model in trial.models)  # then the best of many tries is luck
    if worst and len(rows) > 1 and not is_random:
        rows.insert(worst[-1] + 1, trial.best)
    return rows


def _record(outcome: Outcome, settings: Settings) -> Record:
    curves = records.curves(outcome, settings.means.seed, settings.shares) if outcome.rows else []
    headlines = [(row, curve) for row, curve in zip(outcome.rows, curves, strict=True) if curve["headline"]]
    rows, snr_db = [row for row, _ in headlines], outcome.judged.snr_db
    class_names = {label: outcome.classes[label] for label in outcome.labels.unique().tolist()}
    while snr_db is not None and len(levels := snr_db.unique()) > _MAX_SNR_GROUPS:  # SNRs measured frame by frame
        width_db = (levels[-1] - levels[0]).div(_MAX_SNR_GROUPS - 2).ceil()
        snr_db = (snr_db / width_db).round() * width_db
    groupings = {"class": (outcome.labels, class_names)}
    if snr_db is not None:
        groupings["snr"] = snr_db, {level: level for level in levels.tolist()}
    return {
        "attacked_frames": int(outcome.attacked.sum()),
        "independent_frames": independent_bursts(outcome.attacked_blocks) if rows else 0,
        "axis": settings.means.axis,
        "bandwidth": settings.means.bandwidth,
        "target": settings.target,
        "curves": curves,
        "per_snr": [],
        **{f"per_{kind}": records.breakdown(outcome, rows, *groups) for kind, groups in groupings.items()},
        "weakest": {
            row.threat.name: {kind: records.weakest(outcome, row, *groups) for kind, groups in groupings.items()}
            for row in rows
        },
        "confusion": records.confusion(outcome, *min(headlines, key=lambda pair: pair[1]["db_at_half"]))
        if rows
        else None,
        "example": records.example(outcome) if rows else None,
    }


def _write_evidence(folder: Path, outcome: Outcome) -> None:
    whole = {
        "clean": outcome.silent["received"],
        "label": outcome.labels[outcome.attacked],
        "index": outcome.judged.index[outcome.attacked],
    }
    for row in outcome.rows:
        name = re.sub(r"[^\w.=+-]", "_", f"{row.threat.name}.{row.name}")

        def at(budget: float, array: str, row: Tally = row) -> Tensor:
            return row.at(budget, array, outcome.silent)

        write_evidence(folder / f"{name}.npz", whole, outcome.budget_db, at)
