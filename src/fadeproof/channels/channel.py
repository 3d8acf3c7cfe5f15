"""A channel model: the distribution that each frame's H is drawn from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from fadeproof.channels.drawn import Drawn
from fadeproof.core.seeds import Streams

_PROBE_DRAWS = 256


class Channel(ABC):
    """Models compose with `*`: `Multipath() * PathLoss(distance=2) * Shadowing()`."""

    @abstractmethod
    def draw(self, streams: Streams, samples: int) -> Drawn:
        """One H for each stream, for frames of `samples` samples."""

    def __mul__(self, other: "Channel") -> "Channel":
        """The waveform passes through this channel and then `other`."""
        return Chain((*_parts(self), *_parts(other)))

    def typical_gain(self, samples: int) -> float:
        """The median power gain over a fixed set of draws."""
        return float(self.draw(Streams.of(0, "gain", torch.arange(_PROBE_DRAWS)), samples).mean_gain().median())


@dataclass(frozen=True)
class Chain(Channel):
    """Independent channels, one after another."""

    parts: tuple[Channel, ...]

    def __repr__(self) -> str:
        return " * ".join(map(repr, self.parts))

    def draw(self, streams: Streams, samples: int) -> Drawn:
        # The first part draws what it would alone, so adding path loss leaves the fading as it was.
        drawn = self.parts[0].draw(streams, samples)
        for position, part in enumerate(self.parts[1:]):
            drawn = drawn.then(part.draw(streams.fork("part", position), samples))
        return drawn


def _parts(channel: Channel) -> tuple[Channel, ...]:
    return channel.parts if isinstance(channel, Chain) else (channel,)
