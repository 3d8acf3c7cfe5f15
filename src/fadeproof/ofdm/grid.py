"""The subcarriers of one OFDM symbol: which are used, and which of those carry pilots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fadeproof.channels.drawn import rotation
from fadeproof.core.errors import require, whole
from fadeproof.core.seeds import Streams

MAX_SUBCARRIERS = 2**13
MAX_PILOTS = 2**11
_CANDIDATE_PATTERNS = 256


@dataclass(frozen=True, eq=False)
class Grid:
    """Values on the grid are (frames, used), in rising frequency.

    `frequencies` (used,) counts subcarriers from the carrier, `pilots` are positions among the used subcarriers,
    `pilot_symbols` are sent there, and `prefix` is the cyclic prefix in samples.
    """

    subcarriers: int
    frequencies: Tensor
    pilots: Tensor
    pilot_symbols: Tensor
    prefix: int

    @property
    def used(self) -> int:
        return len(self.frequencies)

    @property
    def bins(self) -> Tensor:
        """The FFT bin of each used subcarrier."""
        return self.frequencies % self.subcarriers

    @cached_property
    def data(self) -> Tensor:
        """The positions of the data subcarriers among the used ones."""
        return torch.ones(self.used, dtype=torch.bool).index_fill(0, self.pilots, False).nonzero()[:, 0]

    def steering(self, delay_samples: Tensor, positions: Tensor | slice = slice(None)) -> Tensor:
        """The response exp(−j2π·f·delay) of a unit path at the used subcarriers `positions`: (...) to (..., them)."""
        cycles_per_sample = self.frequencies[positions].to(delay_samples.device).double() / self.subcarriers
        return rotation(-delay_samples[..., None] * cycles_per_sample)

    def fill(self, data: Tensor) -> Tensor:
        """The pilots, with `data` (frames, data) between them."""
        symbols = data.new_empty(len(data), self.used)
        symbols[:, self.data], symbols[:, self.pilots] = data, self.pilot_symbols.to(data.device)
        return symbols

    def to_samples(self, symbols: Tensor) -> Tensor:
        """IFFT and cyclic prefix: (..., used) to (..., prefix + subcarriers)."""
        spectrum = symbols.new_zeros(*symbols.shape[:-1], self.subcarriers)
        body = torch.fft.ifft(spectrum.index_copy_(-1, self.bins.to(symbols.device), symbols), norm="ortho")
        return torch.cat([body[..., self.subcarriers - self.prefix :], body], -1)

    def from_samples(self, samples: Tensor) -> Tensor:
        """Drop the prefix, if it is there, and FFT: (..., [prefix +] subcarriers) to (..., used)."""
        return torch.fft.fft(samples[..., -self.subcarriers :], norm="ortho")[..., self.bins]


def used_frequencies(subcarriers: int, guard: int | Sequence[int], null_dc: bool) -> Tensor:
    """What the guard bands (one width, or the lower and the upper) and a null at the carrier leave."""
    widths = list(guard) if isinstance(guard, Sequence) else [guard, guard]
    require(len(widths) == 2, f"guard is one width or two (lower, upper), not {guard}.")
    lower, upper = (whole(width, "guard", 0, subcarriers) for width in widths)
    frequencies = (torch.arange(subcarriers) - subcarriers // 2)[lower : subcarriers - upper]
    frequencies = frequencies[frequencies != 0] if null_dc else frequencies
    require(
        len(frequencies), f"guards of {lower} and {upper} leave none of the {subcarriers} subcarriers. Narrow them."
    )
    return frequencies


def even_pilots(used: int, count: int, interval: float) -> Tensor:
    """A comb, as far from one edge as from the other."""
    positions = (torch.arange(count, dtype=torch.float64) * interval).round().long()
    return positions + (used - 1 - positions[-1]) // 2


def irregular_pilots(frequencies: Tensor, subcarriers: int, count: int, taps: int) -> Tensor:
    """One pilot in each of `count` equal stretches: of some fixed patterns, the one that confuses two taps least."""
    edges = torch.arange(count + 1) * len(frequencies) // count
    patterns = (
        edges[:-1] + Streams.of(0, "pilots", torch.arange(_CANDIDATE_PATTERNS)).integers(2**31, count) % edges.diff()
    )
    marks = torch.zeros(len(patterns), subcarriers, dtype=torch.float64).scatter(
        1, frequencies[patterns] % subcarriers, 1
    )
    coherence = torch.fft.fft(marks)[:, 1:taps].abs().amax(1)
    return patterns[coherence.round(decimals=6).argmin()]


def default_pilot_symbols(count: int) -> Tensor:
    """A fixed QPSK sequence."""
    return rotation((Streams.of(0, "pilot symbols", torch.zeros(1)).integers(4, count)[0] + 0.5) / 4)
