"""What every reader of data is given, and what it returns: frames, or recordings that are yet to be cut."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.classes import as_names
from fadeproof.core.frames import Frames

MAX_CHANNELS = 256

Span = tuple[int, int]  # the first sample, and the one after the last


class Counting:
    """Whether numbered labels count from 1, settled over all files of one kind and list of classes.

    They do if none is 0, and the files are MATLAB's or one label equals the number of classes.
    """

    def __init__(self) -> None:
        self._files: dict[object, tuple[bool, bool]] = {}  # whether any has a 0, and whether any suggests 1
        self.has_changed = False  # an answer, so that the earlier files must be read again

    def is_from_one(self, labels: NDArray[Any], classes: NDArray[Any] | None, from_matlab: bool) -> bool:
        kind = from_matlab, None if classes is None else as_names(classes)
        own = bool(labels.min() < 1), from_matlab or (classes is not None and classes.size in labels)
        had_zero, suggested = self._files.get(kind, own)
        has_zero, suggests = self._files[kind] = had_zero or own[0], suggested or own[1]
        self.has_changed |= (suggests and not has_zero) != (suggested and not had_zero)
        return suggests and not has_zero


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
    counting: Counting = field(default_factory=Counting)  # shared by the files that are loaded together


class Segment(NamedTuple):
    """Samples that are continuous in time. `label` is None where the file gives none."""

    start: int
    stop: int
    label: str | None = None
    snr_db: float | None = None
    noise_power: float | None = None
    burst: int | None = None  # segments of one recording that share this number are not independent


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
