"""Errors of timing and carrier between the adversary and the receiver. None changes a waveform's energy."""

from dataclasses import dataclass

import torch

from fadeproof.channels.channel import Channel
from fadeproof.channels.drawn import Drawn, Gains, Response, rotation
from fadeproof.core.errors import require
from fadeproof.core.seeds import Streams


@dataclass(frozen=True)
class TimingOffset(Channel):
    """A circular delay of a whole number of samples, uniform up to `max_delay_samples` or over the frame."""

    max_delay_samples: int | None = None

    def __post_init__(self) -> None:
        limit = self.max_delay_samples
        require(limit is None or (isinstance(limit, int) and limit >= 0), "max_delay_samples must be 0, 1, 2, ...")

    def draw(self, streams: Streams, samples: int) -> Drawn:
        delays = streams.integers(samples if self.max_delay_samples is None else self.max_delay_samples + 1)
        return Response.of_paths(torch.ones_like(delays, dtype=torch.complex64), delays, samples)


@dataclass(frozen=True)
class CarrierPhase(Channel):
    """A carrier phase, uniform over the circle."""

    def draw(self, streams: Streams, samples: int) -> Drawn:
        return Gains(rotation(streams.uniform(1)), samples)


@dataclass(frozen=True)
class CarrierError(Channel):
    """exp(j2π·f·n), with f uniform within ±`max_cycles_per_sample`. The default is 500 Hz at 200 kS/s."""

    max_cycles_per_sample: float = 0.0025

    def __post_init__(self) -> None:
        require(0 <= self.max_cycles_per_sample <= 0.5, "max_cycles_per_sample must lie from 0 to 0.5.")

    def draw(self, streams: Streams, samples: int) -> Drawn:
        frequency = self.max_cycles_per_sample * (2 * streams.uniform(1) - 1)
        return Gains(rotation(frequency * torch.arange(samples, device=streams.device)), samples)
