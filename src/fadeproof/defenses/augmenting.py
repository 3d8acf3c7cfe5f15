"""Ordinary impairments as augmentation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.channels.drawn import rotation
from fadeproof.channels.impairments import IMPAIRMENTS, Signal
from fadeproof.core.seeds import Streams
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Decider

NAMES = tuple(name for name, impairment in IMPAIRMENTS.items() if not impairment.after_scaling)
_TOLERATED_LOSS = 0.05  # of accuracy
_IMPAIRED_SHARE = 0.25  # of a batch


def tolerated(
    receiver: Receiver, rule: Decider, frames: Tensor, labels: Tensor, names: list[str], streams: Streams
) -> dict[str, list[float]]:
    """Each impairment's levels, from the mildest up to where the receiver loses five points on these frames.

    Harsher ones may change the class itself, as a carrier offset does to tones or a phase to a coherent receiver.
    """

    def accuracy(received: Tensor) -> float:
        return float(rule.is_right(receiver.decide(received), labels).double().mean())

    signal, least = _signal(frames, streams), accuracy(frames) - _TOLERATED_LOSS
    levels: dict[str, list[float]] = {}
    for name in names:
        impairment = IMPAIRMENTS[name]
        for level in impairment.levels[:: -1 if impairment.harsher == "down" else 1]:
            both = [-level, level] if impairment.harsher == "both" else [level]
            if any(accuracy(impairment.apply(signal, signed)) < least for signed in both):
                break
            levels.setdefault(name, []).extend(both)
    return levels


@dataclass(frozen=True)
class Augmentation:
    """A quarter of each batch gets one impairment at one of its `levels`. If any phase will do, all get a fresh one."""

    levels: dict[str, list[float]]

    def __call__(self, frames: Tensor, streams: Streams) -> Tensor:
        levels = dict(self.levels)
        if 180 in levels.get("phase", ()):
            frames = frames * rotation(streams.fork("phase").uniform(1))
            del levels["phase"]
        if not levels:
            return frames
        name = list(levels)[torch.randint(len(levels), ())]
        level, count = levels[name][torch.randint(len(levels[name]), ())], 1 + int(_IMPAIRED_SHARE * len(frames))
        return torch.cat([IMPAIRMENTS[name].apply(_signal(frames[:count], streams[:count]), level), frames[count:]])


def _signal(frames: Tensor, streams: Streams) -> Signal:
    return Signal(frames, frames.roll(len(frames) // 2, 0), streams.fork("impairment"))
