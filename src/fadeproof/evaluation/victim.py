"""One receiver under audit: its frames, its channel, and what it decides with no adversary."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fadeproof.channels import Channel
from fadeproof.core.frames import Frames
from fadeproof.core.power import energy
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Decider


@dataclass(frozen=True)
class Victim:
    """`judged` and `side` are the frames as they reach it. `overheard` has the adversary's copies of both, if any."""

    receiver: Receiver
    judged: Frames
    side: Frames
    channel: Channel
    device: torch.device
    overheard: tuple[Frames, Frames] | None = None
    rule: Decider = field(default_factory=Decider)

    @cached_property
    def clean_logits(self) -> Tensor:
        return torch.cat([self.receiver.logits(part.to(self.device)).cpu() for part in self.judged.samples.split(4096)])

    @cached_property
    def decisions(self) -> Tensor:
        return self.rule.decide(self.clean_logits)

    @cached_property
    def correct(self) -> Tensor:
        return self.rule.is_right(self.decisions, self.labels)

    @cached_property
    def labels(self) -> Tensor:
        """Positions among the receiver's classes. Unlabelled frames take its own clean decisions."""
        if self.judged.labels is None:
            return self.clean_logits.argmax(1)
        return self.judged.labels_among(self.receiver.classes, self.receiver.name)


def blocks_of(frames: Frames) -> NDArray[np.int64]:
    """A number for each frame, which frames that are not independent share."""
    return (frames.index if frames.bursts is None else frames.bursts.long()).numpy()


def reference_energy(frames: Frames, axis: str) -> Tensor:
    """The energy of a budget of 0 dB on this axis, for each frame."""
    return energy(frames.samples) if axis == "psr_db" else frames.noise_floor() * frames.length
