"""A stress run on tensors: accuracy against the level of each ordinary impairment, with no adversary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fadeproof.channels import Identity
from fadeproof.channels.impairments import Impairment, Signal
from fadeproof.core import progress
from fadeproof.core.classes import as_names, match
from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.core.seeds import Streams, seeded
from fadeproof.evaluation import findings, records
from fadeproof.evaluation.casting import cast
from fadeproof.evaluation.crossings import band, first_crossing, paired_change
from fadeproof.evaluation.records import Record
from fadeproof.evaluation.sampling import choose_frames
from fadeproof.evaluation.scope import scope_of
from fadeproof.evaluation.unknowns import unknown_signals
from fadeproof.evaluation.victim import Victim, blocks_of
from fadeproof.formats.results import level_column
from fadeproof.receivers.adapting import frames_for
from fadeproof.receivers.front_end import SCALES
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Rule

LOSS = 0.05  # of accuracy
_CHUNK_SAMPLES = 2**19


def run_stress(
    receiver: Receiver,
    frames: Frames,
    impairments: dict[str, Impairment],
    unknown_classes: Sequence[str],
    rule: Rule,
    count: int | None,
    seed: int,
    device: torch.device,
) -> tuple[Record, dict[str, list[Any]]]:
    """The record of the run, and the columns of its table of frames."""
    progress.report("preparing", 0)
    frames, strangers = _set_apart(frames_for(receiver, frames), unknown_classes, count, seed)
    with seeded(seed, "stress"):
        links = [(receiver, frames, Identity())]
        (victim,), sample, notes = cast(links, None, count or len(frames), 0, False, seed, device, rule)
        record, columns = records.clean_facts(victim, frames, sample.held_out), records.clean_columns(victim)
        right = _verdicts(victim, impairments, seed)
        progress.report("unknown signals", 1)
        record["unknown"], accepted = unknown_signals(victim, strangers, seed)
    record["curves"] = [_curve(name, impairment, right[name], victim) for name, impairment in impairments.items()]
    record["per_class"] = [
        {"name": record["classes"][label], "frames": len(own), "clean_accuracy": float(own.double().mean())}
        for label in victim.labels.unique().tolist()
        for own in [victim.correct[victim.labels == label]]
    ]
    record["scope"] = scope_of("stress", record, victim.receiver.split is not None)
    record["notes"] = [*findings.on_stress(record, LOSS), *notes, *frames.origin.notes]
    for name, impairment in impairments.items():
        for level, verdicts in zip(impairment.levels, right[name], strict=True):
            columns[level_column(name, level)] = verdicts.astype(int).tolist()
    return record, columns | accepted


def _set_apart(frames: Frames, names: Sequence[str], count: int | None, seed: int) -> tuple[Frames, dict[str, Frames]]:
    """The frames that are not of these classes, and a sample of each of these classes."""
    strangers = {}
    require(frames.classes or not names, f"{frames.name}: the frames have no labels, so --unknown names none of them.")
    for label in sorted(set(match(as_names(list(names)), frames.classes, frames.name))):
        name, is_own = frames.classes[label], torch.as_tensor(frames.labels == label)
        require(is_own.any(), f"{frames.name}: no chosen frame is of class {name}. Leave it out of --unknown.")
        strangers[name] = choose_frames(frames[is_own], None, count or len(frames), 0, seed).judged
        frames = frames[~is_own]
    require(len(frames), f"{frames.name}: --unknown names every class. Give frames that the model should know too.")
    return frames, strangers


def _neighbours(judged: Frames, seed: int) -> Tensor:
    """For each frame, the position of a random one of another class, or any other where there is only one class."""
    labels, count = judged.labels, len(judged)
    keys = labels if labels is not None and len(labels.unique()) > 1 else torch.arange(count)
    sizes = keys.bincount()
    steps = Streams.of(seed, "neighbour", judged.index).integers(2**31)[:, 0] % (count - sizes[keys]).clamp(min=1)
    return keys.argsort(stable=True)[(sizes.cumsum(0)[keys] + steps) % count]


def _verdicts(victim: Victim, impairments: dict[str, Impairment], seed: int) -> dict[str, NDArray[np.bool_]]:
    """For each impairment, which frames are right at each level: (levels, frames)."""
    judged, device, neighbours = victim.judged, victim.device, _neighbours(victim.judged, seed)
    right = {name: np.empty((len(impairment.levels), len(judged)), bool) for name, impairment in impairments.items()}
    unscaled = replace(victim.receiver, scale="none")
    for rows in torch.arange(len(judged)).split(max(1, _CHUNK_SAMPLES // judged.length)):
        samples, labels = judged.samples[rows].to(device), victim.labels[rows]
        streams = Streams.of(seed, "stress", judged.index[rows].to(device))
        recorded = Signal(samples, judged.samples[neighbours[rows]].to(device), streams)
        scaled = torch.view_as_complex(SCALES[str(victim.receiver.scale)](torch.view_as_real(samples)))
        for number, (name, impairment) in enumerate(impairments.items()):
            progress.report(name, (int(rows[0]) + len(rows) * number / len(impairments)) / len(judged))
            signal = replace(recorded, frames=scaled) if impairment.after_scaling else recorded
            receiver = unscaled if impairment.after_scaling else victim.receiver
            for slot, level in enumerate(impairment.levels):
                decisions = victim.rule.decide(receiver.logits(impairment.apply(signal, level))).cpu()
                right[name][slot, rows.numpy()] = victim.rule.is_right(decisions, labels).numpy()
    return right


def _curve(name: str, impairment: Impairment, right: NDArray[np.bool_], victim: Victim) -> Record:
    blocks, levels = blocks_of(victim.judged), np.array(impairment.levels)
    losses = np.array(paired_change(right, victim.correct.numpy()[None], blocks))
    curve = {"impairment": name} | {key: getattr(impairment, key) for key in ("unit", "meaning", "harsher")}
    curve |= {"level": levels.tolist()} | band("accuracy", right, blocks)
    if impairment.harsher == "both":  # from no error outwards, with whichever sign does more harm
        half = len(levels) // 2
        worse = np.maximum(losses[:, half:], losses[:, half - 1 :: -1])
        return curve | _five_points(np.r_[0, levels[half:]], np.pad(worse, ((0, 0), (1, 0))))
    way = 1 if impairment.harsher == "up" else -1
    curve |= _five_points(levels[::way], losses[:, ::way])
    return curve | {"five_points": float(curve["five_points"]) // 1} if impairment.unit == "bits" else curve


def _five_points(levels: NDArray[np.float64], losses: NDArray[np.float64]) -> Record:
    """Where five points are first lost, for levels from mild to harsh and the loss with its interval (3, levels).

    The interval runs from the last level up to which less is surely lost, to the first at which more surely is.
    """
    loss, low, high = losses.round(12)
    level = first_crossing(levels, loss[None], LOSS)[0]
    sure, lost = levels[np.logical_and.accumulate(high < LOSS)], levels[low >= LOSS]
    return {
        "five_points": float(level if np.isfinite(level) else levels[0 if level < 0 else -1]),
        "bound": "exact" if np.isfinite(level) else "milder" if level < 0 else "harsher",
        "five_points_mild": float(sure[-1]) if len(sure) else None,
        "five_points_harsh": float(lost[0]) if len(lost) else None,
    }
