"""An audit from start to end, on tensors: choose frames, check the model, run the rows, and return the record."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from fadeproof.attacks.view import Goal, Side
from fadeproof.channels import Channel
from fadeproof.core import progress
from fadeproof.core.classes import match
from fadeproof.core.frames import Frames
from fadeproof.core.power import energy, mean_spectrum, to_db
from fadeproof.core.seeds import Streams, seeded
from fadeproof.evaluation import findings, records
from fadeproof.evaluation.judge import silence
from fadeproof.evaluation.records import Outcome, Record
from fadeproof.evaluation.rows import Row
from fadeproof.evaluation.sampling import Sample, choose_frames
from fadeproof.evaluation.selfcheck import PROBE_FRAMES, checked_model
from fadeproof.evaluation.tally import Tally
from fadeproof.evaluation.threats import THREATS
from fadeproof.evaluation.trial import STEP_DB, Trial
from fadeproof.formats.evidence import Spool, write_evidence
from fadeproof.receivers.adapting import adapt
from fadeproof.receivers.receiver import Receiver

SIDE_FRAMES = 1024
_MIN_SPECTRUM_FRAMES = 32
_MAX_SNR_GROUPS = 32


@dataclass(frozen=True)
class Settings:
    channel: Channel
    rows: list[Row]
    axis: str  # psr_db or pnr_db
    budget_db: list[float] | None  # None for a grid that grows until every row crosses
    count: int
    target: str | None
    attacked_classes: Sequence[str] | None
    effort: float
    precision: str
    seed: int
    device: torch.device
    evidence: Path | None  # a folder for the evidence files


@torch.inference_mode(False)  # a caller's inference mode would hide every gradient
def run_audit(receiver: Receiver, frames: Frames, settings: Settings) -> tuple[Record, dict[str, list[object]]]:
    """The record of the audit, and the columns of its table of frames."""
    start = time.perf_counter()
    progress.report("preparing", 0)
    with seeded(settings.seed, "audit"):
        receiver, notes = adapt(receiver, frames, settings.device)
        classes = tuple(receiver.classes)
        if frames.labels is not None:  # a class that the model lacks is an error, whether or not it is sampled
            frames.labels_among(classes, receiver.name)
        sample = choose_frames(frames, receiver.split, settings.count, SIDE_FRAMES, settings.seed)
        judged = sample.judged
        clean_logits = torch.cat(
            [receiver.logits(part.to(settings.device)).cpu() for part in judged.samples.split(4096)]
        )
        decisions = clean_logits.argmax(1)
        labels = decisions if judged.labels is None else judged.labels_among(classes, receiver.name)
        goal = _goal(receiver, settings)
        attacked = (decisions == labels) & goal.covers(labels)
        trial = _trial(receiver, sample, labels, attacked, goal, settings, notes)
        prepared = time.perf_counter() - start
        if trial and settings.budget_db:
            trial.run(settings.budget_db)
        elif trial:
            trial.run_until_every_row_crosses(_grid_offset_db(trial))

    progress.report("summarising", 1)
    rows = _reported_rows(trial, prepared) if trial else []
    silent = silence(judged.samples[attacked], labels[attacked], clean_logits[attacked])
    best = trial.best if trial else None
    outcome = Outcome(
        judged, classes, labels, decisions, attacked, trial.budget_db if trial else [], rows, best, silent
    )
    record = _record(outcome, settings) | {
        "held_out": sample.held_out,
        "model": {
            "name": receiver.name,
            "scale": receiver.scale,
            "layout": receiver.layout,
            "output": receiver.output,
            "sha256": receiver.digest(),
            "gradients": trial.model.copy.description if trial and trial.model.copy else None,
        },
        "data": {"name": frames.name, "frames": len(frames), "samples": frames.length, "sha256": judged.digest()},
    }
    record["notes"] = findings.notes_on(record, judged) + notes + sample.notes
    if settings.evidence:
        _write_evidence(settings.evidence, outcome)
    return record, records.frame_columns(outcome)


def _goal(receiver: Receiver, settings: Settings) -> Goal:
    target = match([settings.target], receiver.classes, receiver.name)[0] if settings.target is not None else None
    attacked = settings.attacked_classes
    return Goal(target, None if attacked is None else tuple(match(attacked, receiver.classes, receiver.name)))


def _trial(
    receiver: Receiver,
    sample: Sample,
    labels: Tensor,
    attacked: Tensor,
    goal: Goal,
    settings: Settings,
    notes: list[str],
) -> Trial | None:
    """The frames under attack with the adversary's means, or None if there is no frame to attack."""
    judged, device = sample.judged, settings.device
    reference = energy(judged.samples) if settings.axis == "psr_db" else judged.noise_floor() * judged.length
    if not attacked.any():
        return None
    frames = judged.samples[attacked]
    probe = frames[torch.linspace(0, len(frames) - 1, min(len(frames), PROBE_FRAMES)).long()]
    model, unusual = checked_model(receiver, probe.to(device), settings.precision)
    notes += unusual
    # The mean spectrum of a band is public, so with few side frames the jammer may take it from the judged ones.
    band = sample.side if len(sample.side) >= _MIN_SPECTRUM_FRAMES else judged[:SIDE_FRAMES]
    side_streams = Streams.of(settings.seed, "side", sample.side.index.to(device))
    side = Side(sample.side.samples.to(device), mean_spectrum(band.samples).to(device), side_streams)
    spool = Spool(settings.evidence) if settings.evidence else None
    rows = [Tally(*row, len(frames), keeps_waveforms=spool is not None, spool=spool) for row in settings.rows]
    best = Tally(THREATS["worst-case"], "best", None, len(frames), keeps_waveforms=True, is_least_power=True)
    index = judged.index[attacked]
    parts = frames, labels[attacked], index, reference[attacked]
    return Trial(model, *parts, settings.channel, goal, side, settings.effort, settings.seed, rows, best)


def _grid_offset_db(trial: Trial) -> float:
    """The budget at which a waveform arrives about as strong as the frame, to the nearest step."""
    loss_db = -to_db(torch.tensor(trial.channel.typical_gain(trial.frames.shape[1]))).nan_to_num(0, 0, 0)
    frame_db = to_db(energy(trial.frames) / trial.reference_energy).median()
    return 10 * round(float(loss_db) / 10) + STEP_DB * round(float(frame_db) / STEP_DB)


def _reported_rows(trial: Trial, prepared_seconds: float) -> list[Tally]:
    """The rows that ran, and `worst-case`/`best` after the other worst-case rows where it has a meaning."""
    rows = list(trial.rows)
    trial.best.seconds = prepared_seconds + sum(row.seconds for row in rows)
    for row in rows:
        trial.best.calls += row.calls
        row.seconds += prepared_seconds
    worst = [k for k, row in enumerate(rows) if row.threat == trial.best.threat]
    if worst and len(rows) > 1 and not trial.model.is_random:  # with a random model, the best of many tries is luck
        rows.insert(worst[-1] + 1, trial.best)
    return rows


def _record(outcome: Outcome, settings: Settings) -> Record:
    curves = records.curves(outcome, settings.seed) if outcome.rows else []
    headlines = [(row, curve) for row, curve in zip(outcome.rows, curves, strict=True) if curve["headline"]]
    rows, snr_db = [row for row, _ in headlines], outcome.judged.snr_db
    class_names = {label: outcome.classes[label] for label in outcome.labels.unique().tolist()}
    while snr_db is not None and len(levels := snr_db.unique()) > _MAX_SNR_GROUPS:  # SNRs measured frame by frame
        width_db = (levels[-1] - levels[0]).div(_MAX_SNR_GROUPS - 2).ceil()
        snr_db = (snr_db / width_db).round() * width_db
    return {
        "frames": len(outcome.judged),
        "attacked_frames": int(outcome.attacked.sum()),
        "clean_accuracy": float(outcome.correct.double().mean()),
        "axis": settings.axis,
        "channel": repr(settings.channel),
        "target": settings.target,
        "classes": list(outcome.classes),
        "threats": {
            threat.name: {"adversary": threat.adversary, "knows": threat.assumptions()}
            for threat, _, _ in settings.rows
        },
        "curves": curves,
        "per_class": records.breakdown(outcome, rows, outcome.labels, class_names),
        "per_snr": [] if snr_db is None else records.breakdown(outcome, rows, snr_db, {v: v for v in levels.tolist()}),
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
