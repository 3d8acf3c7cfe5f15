"""One receiver under audit: its frames, its channel, and what it decides with no adversary."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fadeproof.channels import Channel
from fadeproof.core.frames import Frames
from fadeproof.core.power import energy
from fadeproof.receivers.receiver import Receiver


@dataclass(frozen=True)
class Victim:
    """`judged` and `side` are the frames as they reach it. `overheard` has the adversary's copies of both, if any."""

    receiver: Receiver
    judged: Frames
    side: Frames
    channel: Channel
    device: torch.device
    overheard: tuple[Frames, Frames] | None = None

    @cached_property
    def clean_logits(self) -> Tensor:
        return torch.cat([self.receiver.logits(part.to(self.device)).cpu() for part in self.judged.samples.split(4096)])

    @cached_property
    def decisions(self) -> Tensor:
        return self.clean_logits.argmax(1)

    @cached_property
    def labels(self) -> Tensor:
        """Positions among the receiver's classes. Unlabelled frames take its own clean decisions."""
        if self.judged.labels is None:
            return self.decisions
        return self.judged.labels_among(self.receiver.classes, self.receiver.name)


def reference_energy(frames: Frames, axis: str) -> Tensor:
    """The energy of a budget of 0 dB on this axis, for each frame."""
    return energy(frames.samples) if axis == "psr_db" else frames.noise_floor() * frames.length
