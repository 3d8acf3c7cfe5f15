"""Random numbers keyed by (seed, purpose, frame index), so that no draw depends on its batch."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# SplitMix64 (Steele, Lea and Flood, 2014), with its constants as signed 64-bit integers.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))
_FEW_WORDS = 2**13  # on so few, the time goes to each call, which is cheaper in NumPy


def mix(state: Tensor) -> Tensor:
    """The SplitMix64 finaliser, in place. The mask makes torch's signed shift a logical one."""
    words: Any = state.numpy() if state.device.type == "cpu" and state.numel() <= _FEW_WORDS else state
    for shift, factor in _ROUNDS:
        shifted = words >> shift
        shifted &= 2 ** (64 - shift) - 1
        words ^= shifted
        words *= factor
    return state


def _fraction(bits: Tensor) -> Tensor:
    """The low 23 bits as a float32 strictly inside (0, 1)."""
    return (bits & (2**23 - 1)).float().add_(0.5).mul_(2.0**-23)


def key_of(*parts: object) -> int:
    """A stable 63-bit key for a tuple of names and numbers."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


@dataclass(frozen=True)
class Streams:
    """One random stream per frame. Every method returns shape (frames, count).

    A stream has no state: the same call gives the same numbers. `fork` gives independent ones.

    >>> both = Streams.of(0, "noise", torch.tensor([5, 9])).normal(3)
    >>> torch.allclose(both[1:], Streams.of(0, "noise", torch.tensor([9])).normal(3))
    True
    """

    keys: Tensor

    @classmethod
    def of(cls, seed: int, purpose: str, index: Tensor) -> "Streams":
        """The streams of the frames at `index` in their source, on the device of `index`."""
        return cls(mix(index.long() * _GOLDEN + key_of(seed, purpose)))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Tensor | slice) -> "Streams":
        return Streams(self.keys[rows])

    @property
    def device(self) -> torch.device:
        return self.keys.device

    def fork(self, *purpose: object) -> "Streams":
        """Independent streams for the same frames."""
        return Streams(mix(self.keys ^ key_of(*purpose)))

    def repeat(self, copies: int) -> "Streams":
        """Independent streams for `copies` copies of the frames, in the order of `Tensor.repeat`."""
        return Streams(self.fork("copies")._bits(copies).T.flatten())

    def _bits(self, count: int) -> Tensor:
        return mix(self.keys[:, None] + torch.arange(1, count + 1, device=self.device) * _GOLDEN)

    def uniform(self, count: int = 1) -> Tensor:
        """U(0, 1), float32."""
        return _fraction(self._bits(count))

    def integers(self, high: int, count: int = 1) -> Tensor:
        """Uniform on 0 .. high - 1, int64."""
        return (self._bits(count) & (2**62 - 1)) % high

    def complex_normal(self, count: int = 1) -> Tensor:
        """CN(0, 1), complex64, by the Box-Muller transform."""
        bits = self._bits(count)
        radius = _fraction(bits).log_().neg_().sqrt_()
        angle = _fraction(bits >> 32).mul_(2 * math.pi)
        return torch.complex(radius * angle.cos(), radius * angle.sin())

    def normal(self, count: int = 1) -> Tensor:
        """N(0, 1), float32."""
        return torch.view_as_real(self.complex_normal((count + 1) // 2)).flatten(1)[:, :count] * math.sqrt(2)


@contextmanager
def seeded(*purpose: object) -> Iterator[None]:
    """Seed torch's global generators for code that uses them (dropout, a user's model), then restore them."""
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(key_of(*purpose))
        for device in devices:
            torch.cuda.default_generators[device].manual_seed(key_of(*purpose))
        yield
