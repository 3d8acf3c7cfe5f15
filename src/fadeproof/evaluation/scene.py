"""The truth: the victim, the frames as they arrive at it, and the channel that each frame's attack goes through."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.channels import CarrierError, CarrierPhase, Channel, Drawn, Identity, Response, TimingOffset
from fadeproof.core.seeds import Streams
from fadeproof.receivers.receiver import Receiver

# What stays between the adversary and the receiver at each level of timing knowledge. Every level draws the same phase.
MISALIGNMENTS: dict[str, Channel] = {
    "aligned": Identity(),
    "phase-unknown": CarrierPhase(),
    "unknown": CarrierPhase() * TimingOffset() * CarrierError(),
}


def band_filter(bandwidth: float | None, count: int, samples: int, device: torch.device) -> Response:
    """An ideal filter that passes |f| <= bandwidth / 2, in cycles per sample, for `count` frames."""
    passes = torch.fft.fftfreq(samples, device=device).abs() <= (bandwidth or 1) / 2 + 1e-7
    return Response(passes.to(torch.complex64).expand(count, -1), samples)


@dataclass(frozen=True)
class Scene:
    """A chunk of B frames that the clean receiver gets right. Every row of an audit is judged on the same scenes."""

    receiver: Receiver
    frames: Tensor  # complex64 (B, N)
    labels: Tensor  # (B,)
    reference_energy: Tensor  # the energy of a budget of 0 dB: (B,)
    channel: Channel
    streams: Streams
    bandwidth: float | None = None  # of the adversary's transmitter, as a share of the sample rate
    overheard: Tensor | None = None  # the adversary's own copies of the frames
    others: tuple["Scene", ...] = ()  # further receivers, all of which must be fooled

    def drawn(self) -> Drawn:
        """The true channels: the same values at every call, in tensors that an attack cannot have changed."""
        return self.channel.draw(self.streams.fork("channel"), self.frames.shape[1])

    def misalignment(self, timing: str) -> Drawn:
        """The offset, phase and carrier error that an adversary with this knowledge cannot cancel."""
        return MISALIGNMENTS[timing].draw(self.streams.fork("timing"), self.frames.shape[1])

    def energies(self, budget_db: Tensor) -> Tensor:
        """The energy of each budget for each frame: (budgets, B)."""
        return (10 ** (budget_db[:, None].to(self.frames.device, torch.float64) / 10) * self.reference_energy).float()
