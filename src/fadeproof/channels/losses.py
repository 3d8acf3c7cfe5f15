"""Large-scale factors, which multiply the fading."""

import math
from dataclasses import dataclass

import torch

from fadeproof.channels.channel import Channel
from fadeproof.channels.drawn import Drawn, Gains
from fadeproof.core.errors import require
from fadeproof.core.seeds import Streams

MAX_LOSS_DB = 200  # beyond this, energies leave the range of float32


@dataclass(frozen=True)
class PathLoss(Channel):
    """A fixed power gain of 10^(−loss_db / 10) · distance^(−exponent), with distance in reference distances."""

    loss_db: float = 0.0
    distance: float = 1.0
    exponent: float = 2.7

    def __post_init__(self) -> None:
        require(self.distance > 0, f"distance must be positive, not {self.distance}.")
        require(
            abs(self.total_db) <= MAX_LOSS_DB, f"a loss of {self.total_db:g} dB is over the {MAX_LOSS_DB} dB limit."
        )

    @property
    def total_db(self) -> float:
        return self.loss_db + 10 * self.exponent * math.log10(self.distance)

    def draw(self, streams: Streams, samples: int) -> Drawn:
        amplitude = 10 ** (-self.total_db / 20)
        return Gains(torch.full((len(streams), 1), amplitude, dtype=torch.complex64, device=streams.device), samples)


@dataclass(frozen=True)
class Shadowing(Channel):
    """Log-normal shadowing: one power gain per frame, N(0, sigma_db²) in dB."""

    sigma_db: float = 8.0

    def __post_init__(self) -> None:
        require(0 <= self.sigma_db <= 30, f"sigma_db must lie from 0 to 30, not {self.sigma_db}.")

    def draw(self, streams: Streams, samples: int) -> Drawn:
        return Gains((10 ** (self.sigma_db * streams.normal(1) / 20)).to(torch.complex64), samples)
