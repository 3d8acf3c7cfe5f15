"""How often a receiver accepts, as one of its classes, what is none of them."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fadeproof.core.classes import canonical, is_noise
from fadeproof.core.frames import Frames
from fadeproof.core.power import energy, with_energy
from fadeproof.core.seeds import Streams
from fadeproof.evaluation.crossings import band
from fadeproof.evaluation.records import Record
from fadeproof.evaluation.victim import Victim, blocks_of
from fadeproof.formats.results import unknown_column
from fadeproof.receivers.rule import REJECTED
from fadeproof.signals.strangers import STRANGERS

SNR_DB = 20
_CHUNK_SAMPLES = 2**20
_CATCH_ALLS = {"unknown", "other", "none", "reject", "rejected"}
_ALSO_CALLED = {"tone": {"cw", "carrier"}, "chirp": {"lfm", "lora"}, "pulses": {"pulse", "radar"}}


def unknown_signals(victim: Victim, own: dict[str, Frames], seed: int) -> tuple[list[Record], dict[str, list[int]]]:
    """A record for each built-in kind that the model has no class for, and for the user's `own` frames by name.

    Each built-in kind also has a column for the table of frames.
    """
    known, judged = set(map(canonical, victim.receiver.classes)), victim.judged
    records, columns = [], {}
    for kind in STRANGERS:
        if kind not in own and (kind == "noise" or not known & {kind, *_ALSO_CALLED.get(kind, ())}):
            record, accepted = _accepted(victim, kind, _generated(kind, judged, seed), judged.index.numpy())
            records.append(record)
            columns[unknown_column(kind)] = accepted.int().tolist()
    for kind, frames in own.items():
        parts = iter(frames.samples.split(max(1, _CHUNK_SAMPLES // frames.length)))
        records.append(_accepted(victim, kind, parts, blocks_of(frames))[0])
    return records, columns


def _generated(kind: str, judged: Frames, seed: int) -> Iterator[Tensor]:
    """In the place of each judged frame and at its power, one of this kind in noise."""
    for rows in torch.arange(len(judged)).split(max(1, _CHUNK_SAMPLES // judged.length)):
        streams = Streams.of(seed, f"unknown {kind}", judged.index[rows])
        floor = streams.fork("floor").complex_normal(judged.length) * 10 ** (-SNR_DB / 20)
        yield with_energy(STRANGERS[kind](streams, judged.length) + floor, energy(judged.samples[rows]))


def _accepted(victim: Victim, kind: str, parts: Iterator[Tensor], blocks: NDArray[np.int64]) -> tuple[Record, Tensor]:
    classes = victim.receiver.classes
    decisions = torch.cat([victim.rule.decide(victim.receiver.logits(part.to(victim.device))).cpu() for part in parts])
    harmless = [k for k, name in enumerate(classes) if is_noise(name) or canonical(name) in _CATCH_ALLS]
    accepted = ~torch.isin(decisions, torch.tensor([REJECTED, *harmless]))
    shares = {key: value for key, (value,) in band("accepted", accepted.numpy()[None], blocks).items()}
    usual = classes[int(decisions[accepted].bincount().argmax())] if accepted.any() else None
    return {"kind": kind, "frames": len(decisions), **shares, "mostly_as": usual}, accepted
