"""Measured frequency responses, such as Wi-Fi channel state."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from fadeproof.channels.channel import Channel
from fadeproof.channels.drawn import Drawn, Response, rotation
from fadeproof.channels.paths import as_numbers, digest, positive
from fadeproof.core.errors import require
from fadeproof.core.power import power
from fadeproof.core.seeds import Streams

MAX_VALUES = 2**24
_EMPTY_BELOW = 1 / 25  # of the magnitude of the strong columns
_NULL_BELOW = 1 / 5  # of the magnitude of both neighbours
_SHORTEST_RUN = 8
_WIDEST_NULL = 3


def usable_blocks(responses: NDArray[np.complex128]) -> list[NDArray[np.int64]]:
    """The columns of (packets, columns) that hold a channel, as blocks in rising frequency, the widest first.

    Left out are empty columns, nulls, columns that never change while the rest do, and runs too short to be a band.
    A block may span a null of a few columns and wrap round the last column, so FFT order and rising order both work.
    """
    level: NDArray[np.float64] = np.median(np.abs(responses), axis=0)
    frozen = (responses == responses[0]).all(0)
    usable = level > _EMPTY_BELOW * np.quantile(level, 0.9)
    usable &= level > _NULL_BELOW * np.minimum(np.roll(level, 1), np.roll(level, -1))
    usable &= ~frozen | frozen.all()
    # Start after the widest gap; without one, at the band's edge, where the response jumps.
    found, count = np.flatnonzero(usable), len(level)
    gaps = np.diff(found, prepend=found[-1:] - count)
    if gaps.max(initial=0) > _WIDEST_NULL + 1:
        start = int(found[gaps.argmax()])
    else:
        start = max((0, (count + 1) // 2), key=lambda k: _jump(responses, k))
    runs = [run for run in _split(np.sort((found - start) % count), 1) if len(run) >= _SHORTEST_RUN]
    blocks = _split(np.concatenate(runs), _WIDEST_NULL + 1) if runs else []
    return sorted(((block + start) % count for block in blocks), key=len, reverse=True)


def _jump(responses: NDArray[np.complex128], column: int) -> float:
    """How far from smooth the responses are between this column and the one before."""
    return float(np.abs(np.diff(responses.take(range(column - 2, column + 2), axis=1, mode="wrap"), 3)).sum())


def _split(rising: NDArray[np.int64], step: int) -> list[NDArray[np.int64]]:
    return np.split(rising, np.flatnonzero(np.diff(rising) > step) + 1)


class Measured(Channel):
    """Responses (packets, subcarriers) as measured. Each frame meets one packet's.

    One `block` of usable subcarriers is kept (or the given `columns`, in rising frequency) and scaled to unit mean
    gain; the others count for nothing. Frames at `sample_rate_hz` meet a stretch of the block that wide, at a random
    place. Where they are wider than the block, its edges are continued.
    """

    def __init__(
        self,
        responses: ArrayLike | Tensor,
        sample_rate_hz: float | None = None,
        subcarrier_spacing_hz: float = 312.5e3,
        block: int = 0,
        columns: Sequence[int] | None = None,
    ) -> None:
        values = np.atleast_2d(as_numbers(responses, "the responses").numpy())
        require(values.ndim == 2 and values.size, f"the responses are {values.shape}, not (packets, subcarriers).")
        require(values.size <= MAX_VALUES, f"the responses hold over {MAX_VALUES:,} values. Keep fewer packets.")
        values[:, np.isnan(values).all(0)] = 0  # masked subcarriers
        broken = int((~np.isfinite(values).all(1) | ~values.any(1)).sum())
        require(not broken, f"{broken} of {len(values)} responses are all zero, NaN or infinite. Remove those rows.")
        if columns is None:
            blocks = usable_blocks(values)
            require(blocks, f"no {_SHORTEST_RUN} adjacent subcarriers hold a channel. Name them: columns=FIRST-LAST.")
            require(block in range(len(blocks)), f"it has {len(blocks)} usable blocks, so block={block} is none.")
            columns = blocks[block].tolist()
        width = values.shape[1]
        self.columns = torch.tensor(list(columns), dtype=torch.int64)
        self.offsets = (self.columns - self.columns[:1]) % width  # subcarriers from the block's first
        require(
            len(self.columns) > 1 and all(0 <= k < width for k in columns) and (self.offsets.diff() > 0).all(),
            f"columns must name two or more of the columns 0 to {width - 1}, in rising frequency.",
        )
        kept = torch.from_numpy(values)[:, self.columns]
        require(kept.any(), "these columns hold only zeros. Name others.")
        self.responses = (kept / power(kept).mean().sqrt()).to(torch.complex64)
        self.span = int(self.offsets[-1]) + 1
        self.fft_size = 2 ** math.ceil(math.log2(self.span))
        self.subcarrier_spacing_hz = positive(subcarrier_spacing_hz, "subcarrier_spacing_hz", "312.5e3")
        self.sample_rate_hz = sample_rate_hz

    def __repr__(self) -> str:
        return (
            f"Measured(packets={len(self.responses)}, usable={len(self.columns)}, "
            f"columns='{int(self.columns[0])}-{int(self.columns[-1])}', "
            f"subcarrier_spacing_hz={self.subcarrier_spacing_hz:g}, sample_rate_hz={self.sample_rate_hz}, "
            f"digest={digest(self.responses)!r})"
        )

    def packets(self, streams: Streams) -> Tensor:
        """The row of `responses` that each frame meets: (frames,), on the CPU."""
        return streams.integers(len(self.responses))[:, 0].cpu()

    @cached_property
    def _splines(self) -> tuple[Tensor, Tensor]:
        """Each packet's mean phase slope in cycles per subcarrier, and cubic splines through what that leaves."""
        from scipy.interpolate import CubicSpline  # a third of a second to import

        steps = (self.responses[:, 1:] * self.responses[:, :-1].conj())[:, self.offsets.diff() == 1]
        slope = steps.sum(1, keepdim=True).angle().double() / (2 * math.pi)
        level = self.responses * rotation(-slope * self.offsets)
        coefficients = CubicSpline(self.offsets.numpy(), level.numpy(), axis=1).c
        return slope, torch.from_numpy(coefficients).to(torch.complex64)

    def between(self, packets: Tensor, offsets: Tensor) -> Tensor:
        """The responses of `packets` (frames,) at `offsets` (frames or 1, bins), which need not be whole."""
        slope, coefficients = self._splines
        inside = offsets.double().clamp(0, self.span - 1)
        piece = torch.searchsorted(self.offsets[1:-1].double(), inside, right=True)
        past = (inside - self.offsets[piece]).float()
        cubic, square, linear, constant = coefficients[:, piece, packets[:, None]]
        return (((cubic * past + square) * past + linear) * past + constant) * rotation(slope[packets] * offsets)

    def _stretch(self, streams: Streams, samples: int) -> Tensor:
        require(
            self.sample_rate_hz is not None,
            "measured responses need the frames' sample rate. Add it to the channel, as in csi.npy:sample_rate_hz=20e6",
        )
        width = positive(self.sample_rate_hz, "sample_rate_hz", "20e6") / self.subcarrier_spacing_hz
        require(
            width <= self.fft_size,
            f"the responses cover {self.span * self.subcarrier_spacing_hz / 1e6:g} MHz, too little for frames at "
            f"{width * self.subcarrier_spacing_hz / 1e6:g} MS/s. Check sample_rate_hz and subcarrier_spacing_hz.",
        )
        room = max(0, self.span - 1 - width)
        centre = (self.span - 1) / 2 + room * (streams.fork("centre").uniform().cpu().double() - 0.5)
        return self.between(self.packets(streams), centre + width * torch.fft.fftfreq(samples, dtype=torch.float64))

    @cached_property
    def _stretch_gain(self) -> float:
        """Stretches weigh the block's subcarriers unevenly, so their mean gain is not quite the block's."""
        return float(power(self._stretch(Streams.of(0, "gain", torch.arange(2**13)), 64)).mean())

    def draw(self, streams: Streams, samples: int) -> Drawn:
        return Response((self._stretch(streams, samples) / math.sqrt(self._stretch_gain)).to(streams.device), samples)
