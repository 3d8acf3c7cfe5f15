"""`harden`: adversarial fine-tuning through the channel, on a split that does not leak."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fadeproof.api.audit import audit
from fadeproof.api.hardened import Hardened
from fadeproof.api.placing import device_for
from fadeproof.api.verbs import as_run, require_subject, several
from fadeproof.channels import as_channel
from fadeproof.core import progress
from fadeproof.core.errors import InputError, look_up, require
from fadeproof.core.frames import Frames
from fadeproof.core.provenance import provenance
from fadeproof.core.runs import sample_evenly
from fadeproof.core.seeds import Streams, seeded
from fadeproof.core.splits import Split, split
from fadeproof.core.training import best_epoch
from fadeproof.defenses import augmenting
from fadeproof.defenses.adversarial import (
    ABOVE_HALF_DB,
    SCHEDULE,
    Adversary,
    train_adversarially,
    validation_accuracies,
)
from fadeproof.defenses.gains import WORST_CASE
from fadeproof.defenses.learning import Learning
from fadeproof.formats.journal import Checkpoint
from fadeproof.formats.sidecar import sidecar_text
from fadeproof.receivers.adapting import adapt, frames_for
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Rule
from fadeproof.receivers.trainable import Format, Trainable
from fadeproof.receivers.training import Examples

MAX_EPOCHS = 10_000
MAX_PSR_DB = 100
_FRAGILE_SPARED_DB = 5  # at most, of `ABOVE_HALF_DB`, for a class that is more fragile than the rest
_PLANNING_FRAMES, _VALIDATION_FRAMES = 256, 1024


def harden(
    receiver: Receiver,
    frames: Frames,
    *,
    psr_db: float | None = None,
    epochs: int | None = None,
    channel: object = "multipath",
    impairments: str | Sequence[str] | None = None,
    rule: Rule | None = None,
    record_split: bool = True,
    checkpoint: str | Path | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Hardened:
    """Fine-tune a copy of the receiver against a worst-case adversary of `psr_db` through the channel.

    Frames are split as `train` splits them. `impairments` names those that may serve as augmentation: by default all,
    or "none". An interrupted run goes on from the file `checkpoint`, which is yours to delete once the model is saved.
    docs/hardening.md explains the rest.
    """
    require_subject("harden", receiver, frames, None, rule)
    require(psr_db is None or abs(psr_db) <= MAX_PSR_DB, f"--psr must lie within ±{MAX_PSR_DB} dB, not {psr_db}.")
    require(
        epochs is None or epochs in range(1, MAX_EPOCHS + 1), f"--epochs runs from 1 to {MAX_EPOCHS}, not {epochs}."
    )
    Format.of(receiver)
    progress.report("preparing", 0)
    names, link, rule = impairments_named(impairments), as_channel(channel), rule or Rule()
    place = device_for(device, [(receiver, frames)])
    frames = frames_for(receiver, frames)
    audible = frames.audible()
    training, validation, test, seen = _parts(receiver, audible)
    adapted, notes = adapt(receiver, training, place)
    settled = replace(receiver, **{key: getattr(adapted, key) for key in ("classes", "scale", "layout", "output")})
    decider, setting = rule.among(adapted.classes, adapted.name), {"channel": link, "seed": seed, "device": place}

    def examples(part: Frames, count: int) -> Examples:
        part = sample_evenly(part, count, seed)
        return part.samples.to(place), part.labels_among(adapted.classes, adapted.name).to(place)

    def planned() -> dict[str, Any]:
        some, labels = examples(validation, _PLANNING_FRAMES)
        streams = Streams.of(seed, "tolerance", torch.arange(len(some), device=place))
        levels = augmenting.tolerated(adapted, decider, some, labels, names, streams)
        if psr_db is None:
            return _budgets(settled, validation, Rule(rule.same), setting) | {"impairments": levels}
        return {"psr_db": float(psr_db), "impairments": levels}

    train, held = examples(training, len(training)), examples(validation, _VALIDATION_FRAMES)
    epochs = int(epochs or SCHEDULE.epochs_for(len(training)))
    options: dict[str, Any] = {"psr_db": psr_db and float(psr_db), "epochs": epochs, "channel": repr(link)}
    options |= {"impairments": names, "same": repr(decider.groups), "layout": settled.layout}
    hashes = {"frames_sha256": audible.digest(), "model_sha256": settled.digest()}
    run = options | {"seed": int(seed), "data": hashes["frames_sha256"], "model": hashes["model_sha256"]}
    journal = None if checkpoint is None else Checkpoint.at(Path(checkpoint).expanduser(), run)
    with seeded(seed, "hardening"), tempfile.TemporaryDirectory() as folder:
        student, path = Trainable(receiver, adapted), Path(folder, "hardened")
        path, learning = path.with_suffix(student.format.suffixes[0]), Learning(student.receiver, held[0])
        student.written(path, settled, {})  # so that a model that cannot be written back is refused before the work
        plan = (journal and journal.plan) or planned()
        if journal:
            journal.plan = plan
        adversary = Adversary(link, plan["psr_db"], decider, plan.get("class_psr_db", ()))
        augment = augmenting.Augmentation(plan["impairments"])
        untouched = validation_accuracies(learning(), adversary, held, seed)
        scores = train_adversarially(student, learning, adversary, augment, train, held, epochs, seed, journal)
        if _is_worse(trained := validation_accuracies(learning(), adversary, held, seed), untouched, len(held[1])):
            if journal:
                journal.path.unlink()
            raise InputError(
                f"{receiver.name}: hardening made it worse, so nothing was written. On validation frames its accuracy "
                f"went from {untouched[0]:.0%} to {trained[0]:.0%}, and under attack from {untouched[1]:.0%} to "
                f"{trained[1]:.0%}. Try more --epochs, more frames, or a --psr below "
                f"{min(adversary.class_psr_db, default=adversary.psr_db):g}."
            )
        tested, truth = examples(test, len(test))
        right = decider.is_right(student.receiver.decide(tested), truth)
        record = options | plan
        record |= {
            "frames": {"train": len(training), "validation": len(validation), "test": len(test)},
            "validation_score": scores,
            "best_epoch": best_epoch(scores),
            "test_accuracy": float(right.double().mean()),
            "notes": _absent(adapted, train[1]) + notes,
            "provenance": provenance(seed, place, options, **hashes),
        }
        kept = replace(settled, split=seen if record_split else None)
        hardened, content = student.written(path, kept, record), path.read_bytes()
    student.require_same(hardened, held[0])
    is_ours = bool(receiver.source.architecture)
    beside = None if is_ours else sidecar_text(content, list(kept.classes), str(kept.scale), kept.split, record)
    hardened = replace(hardened, split=seen, name=f"{receiver.name}, hardened")
    return Hardened(hardened, content, student.format, record, settled, frames, setting | {"rule": rule}, beside)


def _is_worse(after: tuple[float, float], before: tuple[float, float], frames: int) -> bool:
    """Whether the score fell by over a standard error, or clean accuracy by half, as when one answer fits all."""
    return (sum(before) - sum(after)) / 2 > 0.5 / frames**0.5 or after[0] < before[0] / 2


def impairments_named(impairments: str | Sequence[str] | None) -> list[str]:
    choices = {name: [name] for name in augmenting.NAMES} | {"all": list(augmenting.NAMES), "none": []}
    asked = ["all"] if impairments is None else several(impairments) or []
    chosen = {name for entry in asked for name in look_up("impairment to train with", entry, choices)}
    return [name for name in augmenting.NAMES if name in chosen]


def _parts(receiver: Receiver, frames: Frames) -> tuple[Frames, Frames, Frames, Split]:
    """Training, validation and test frames, and the record of all that the hardened model will have seen."""
    require(
        frames.labels is not None and len(frames.labels.unique()) >= 2,
        f"{frames.name}: hardening needs labelled frames of two classes or more. Give data like the model's own.",
    )
    training, validation, test, seen = split(frames)
    if receiver.split is None:
        return training, validation, test, replace(seen, is_whole=False)
    test = receiver.split.partition(test)[1]
    require(len(test), f"{frames.name}: the model saw all the frames that would test it. Give it some new ones.")
    return training, validation, test, Split.union([receiver.split, seen])


def _budgets(receiver: Receiver, frames: Frames, rule: Rule, setting: dict[str, Any]) -> dict[str, Any]:
    """The default `psr_db`, and one for each class, which is lower where the class is more fragile than the rest."""
    options: dict[str, Any] = setting | {"rule": rule, "count": _PLANNING_FRAMES, "threats": WORST_CASE["threat"]}
    result = audit(replace(receiver, split=None), frames, **options)
    curves = result.record["curves"]
    require(
        curves and curves[0]["bound"] == "exact",
        f"{receiver.name}: no budget can be chosen, as half of its right validation frames are never lost, or none is "
        "right. Audit it first, or pass --psr.",
    )
    overall = curves[0]["db_at_half"]
    # From each frame's own power, since a class may lie below the curve's grid.
    run = as_run(result)
    least_db = run.least_db(curves[0])
    by_class = (least_db[run.of_class(name) & np.isfinite(least_db)] for name in receiver.classes)
    gaps = [0, *(max(0, overall - np.median(own)) if len(own) else 0 for own in by_class)]
    psr_db, *class_psr_db = (
        float(round(overall + ABOVE_HALF_DB - gap - min(1.5 * gap, _FRAGILE_SPARED_DB))) for gap in gaps
    )
    return {"psr_db": psr_db, "class_psr_db": class_psr_db}


def _absent(receiver: Receiver, labels: torch.Tensor) -> list[str]:
    present = labels.unique().tolist()
    absent = [name for label, name in enumerate(receiver.classes) if label not in present]
    note = (
        f"The data has no frame of {', '.join(absent)}. The hardened model has probably forgotten these classes, which "
        "also flatters its gain. Do not deploy it for them: harden it on frames of every class."
    )
    return [note] * bool(absent)
