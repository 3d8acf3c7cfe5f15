"""Fading models. Each has unit mean power gain."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.channels.channel import Channel
from fadeproof.channels.drawn import Drawn, Gains
from fadeproof.channels.paths import DrawnPaths, PathChannel
from fadeproof.core.errors import require
from fadeproof.core.seeds import Streams


@dataclass(frozen=True)
class Identity(Channel):
    """No channel: what is sent arrives unchanged."""

    def draw(self, streams: Streams, samples: int) -> Drawn:
        return Gains(torch.ones(len(streams), 1, dtype=torch.complex64, device=streams.device), samples)


@dataclass(frozen=True)
class Flat(Channel):
    """Flat Rayleigh fading: one gain h ~ CN(0, 1) per frame."""

    def draw(self, streams: Streams, samples: int) -> Drawn:
        return Gains(streams.complex_normal(1), samples)


@dataclass(frozen=True)
class Rayleigh(Channel):
    """Fast Rayleigh fading: an independent gain h[n] ~ CN(0, 1) for every sample."""

    def draw(self, streams: Streams, samples: int) -> Drawn:
        return Gains(streams.complex_normal(samples), samples)


@dataclass(frozen=True)
class Rician(Channel):
    """Rician fading: h = sqrt(K / (K + 1)) + CN(0, 1 / (K + 1)), one gain per frame or per sample."""

    k_factor: float = 4.0
    per_sample: bool = False

    def __post_init__(self) -> None:
        require(0 <= self.k_factor < math.inf, f"k_factor is a power ratio of 0 or more, not {self.k_factor}.")

    def draw(self, streams: Streams, samples: int) -> Drawn:
        scattered = streams.complex_normal(samples if self.per_sample else 1)
        return Gains((math.sqrt(self.k_factor) + scattered) / math.sqrt(self.k_factor + 1), samples)


@dataclass(frozen=True)
class Multipath(PathChannel):
    """Sparse multipath: `active` of `taps` sample-spaced taps are CN(0, 1 / active), and the rest are zero."""

    taps: int = 32
    active: int = 6

    def __post_init__(self) -> None:
        whole = isinstance(self.taps, int) and isinstance(self.active, int)
        require(whole and 1 <= self.active <= self.taps <= 2**16, "give whole numbers, 1 <= active <= taps <= 65536.")

    def draw_paths(self, streams: Streams) -> DrawnPaths:
        delays = streams.fork("delays").uniform(self.taps).topk(self.active).indices
        gains = streams.fork("gains").complex_normal(self.active) / math.sqrt(self.active)
        return DrawnPaths(gains, delays, torch.full((1, self.active), 1 / self.active, device=streams.device))

    def profile(self) -> tuple[Tensor, Tensor]:
        return torch.arange(self.taps), torch.full((self.taps,), 1 / self.taps)
