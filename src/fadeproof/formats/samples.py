"""Interleaved samples in a file's bytes: their types, and reading any stretch of them through a memory map."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.errors import require
from fadeproof.formats.source import MAX_CHANNELS, Span


@dataclass(frozen=True)
class SampleType:
    """A tick of the sample clock holds `values` numbers: I and Q of each channel in turn, or real values alone."""

    dtype: np.dtype
    values: int = 2
    is_real: bool = False
    zero: float = 0  # the integer that stands for no signal
    is_24_bit: bool = False  # three little-endian bytes a value, read as the top of `dtype`

    def __post_init__(self) -> None:
        require(1 <= self.channels <= MAX_CHANNELS, f"it claims {self.channels} channels, not 1 to {MAX_CHANNELS}.")

    @property
    def channels(self) -> int:
        return self.values if self.is_real else self.values // 2

    @property
    def tick_bytes(self) -> int:
        return self.values * (3 if self.is_24_bit else self.dtype.itemsize)

    def ticks_in(self, size: int) -> int:
        require(size >= 0, "it is shorter than its header. Copy the file again.")
        require(
            size % self.tick_bytes == 0,
            f"its {size:,} bytes of samples are not a whole number of samples of {self.tick_bytes} bytes, so it is "
            "truncated or of another type. Copy it again, or check the type.",
        )
        return size // self.tick_bytes

    def decode(self, data: NDArray[np.uint8]) -> NDArray[np.complex64]:
        """Complex (ticks, channels). Integers are centred, and scaled so that full scale is 1."""
        if self.is_24_bit:
            data = np.pad(data.reshape(-1, 3), ((0, 0), (1, 0))).ravel()
        numbers = data.view(self.dtype)
        if self.dtype.kind != "f":
            exact = np.float32 if self.dtype.itemsize <= 2 else np.float64
            numbers = np.subtract(numbers, self.zero, dtype=exact)
            numbers *= 2.0 ** (1 - 8 * self.dtype.itemsize)
        numbers = numbers.astype(np.float32, copy=False).reshape(-1, self.values)
        return numbers.astype(np.complex64) if self.is_real else numbers.view(np.complex64)


def as_bytes(data: Path | bytes) -> NDArray[np.uint8]:
    return np.asarray(np.memmap(data, mode="r")) if isinstance(data, Path) else np.frombuffer(data, np.uint8)


def reader(
    data: Path | bytes, kind: SampleType, pieces: Sequence[tuple[int, int]]
) -> Callable[[Sequence[Span]], NDArray[np.complex64]]:
    """Reads spans of the samples that lie in `pieces` of the data, each (first byte, ticks).

    The file is mapped only during a read, so that neither its pages nor its descriptor stay with the process.
    """
    offsets, ticks = np.array(pieces, np.int64).reshape(-1, 2).T
    ends = ticks.cumsum()

    def read(spans: Sequence[Span]) -> NDArray[np.complex64]:
        held, found = as_bytes(data), []
        for start, stop in spans:
            piece = int(ends.searchsorted(start, "right"))
            while start < stop:
                first = offsets[piece] + (start - ends[piece] + ticks[piece]) * kind.tick_bytes
                count = min(stop, int(ends[piece])) - start
                found.append(held[first : first + count * kind.tick_bytes])
                start, piece = start + count, piece + 1
        return kind.decode(np.concatenate(found))

    return read
