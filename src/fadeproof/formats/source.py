"""What every reader of data is given, and what it returns: frames, or recordings that are yet to be cut."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.frames import Frames

MAX_CHANNELS = 256

Span = tuple[int, int]  # the first sample, and the one after the last


@dataclass(frozen=True)
class Source:
    """One file, and what the user said about the data."""

    path: Path
    default_class: str  # for samples that the file does not label
    named_by_file: bool = False  # `default_class` is only the file's name
    samples: int | None = None
    dtype: str | None = None
    arrays: Mapping[str, str] = field(default_factory=dict)
    verify: bool = False  # whether the data is small enough for its checksums to be worth computing


class Segment(NamedTuple):
    """Samples that are continuous in time. `label` is None where the file gives none."""

    start: int
    stop: int
    label: str | None = None
    snr_db: float | None = None


@dataclass(frozen=True)
class Recording:
    """`count` samples on each of `channels`. `read(spans)` gives those samples joined: complex64 (total, channels)."""

    source: Source
    count: int
    channels: int
    read: Callable[[Sequence[Span]], NDArray[np.complex64]]
    segments: Sequence[Segment]
    sample_type: str
    sample_rate_hz: float | None = None
    notes: tuple[str, ...] = ()


Part = Frames | Recording
