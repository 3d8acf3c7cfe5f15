"""A leak-free split for training, and the record by which an audit later avoids the frames that a model saw."""

import base64
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fadeproof.core.errors import require
from fadeproof.core.frames import Frames, concatenate
from fadeproof.core.runs import overlap_reach, recorded_order, runs
from fadeproof.core.seeds import mix

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1
_VALIDATION_BLOCKS = 4
_PROBED_FRAMES = 2048
_CHUNK_SAMPLES = 2**18


@dataclass(frozen=True)
class Split:
    """The frames that a model saw, or that overlap one it saw, by their fingerprints as little-endian base64.

    A frame is recognised by its samples, wherever it is and whatever is loaded beside it.
    """

    seen: str
    is_whole: bool = True  # false where only the frames of its hardening are known

    @classmethod
    def of(cls, seen: Frames) -> "Split":
        return cls._of(_fingerprints(seen))

    @classmethod
    def union(cls, splits: Iterable["Split"]) -> "Split":
        """The frames that any of several models saw."""
        known, whole = zip(*((one._known(), one.is_whole) for one in splits), strict=True)
        return replace(cls._of(torch.cat(known)), is_whole=all(whole))

    @classmethod
    def _of(cls, fingerprints: Tensor) -> "Split":
        return cls(base64.b64encode(fingerprints.unique().numpy().astype("<i8").tobytes()).decode())

    def stored(self) -> dict[str, Any]:
        """What a file keeps of it, and `Split(**...)` reads."""
        return {"seen": self.seen} if self.is_whole else asdict(self)

    def _known(self) -> Tensor:
        return torch.from_numpy(np.frombuffer(base64.b64decode(self.seen), "<i8").astype(np.int64))

    def partition(self, frames: Frames) -> tuple[Frames, Frames]:
        """Of these frames, those that the model saw and the rest. Other data is told from a sample, unread."""
        known = self._known()

        def were_seen(some: Frames) -> Tensor:
            found = _fingerprints(some)
            return known[torch.searchsorted(known, found).clamp(max=len(known) - 1)] == found

        is_other_data = False
        if len(frames) > 16 * _PROBED_FRAMES:
            is_other_data = not were_seen(frames[torch.linspace(0, len(frames) - 1, _PROBED_FRAMES).long()]).any()
        seen = torch.zeros(len(frames), dtype=torch.bool) if is_other_data else were_seen(frames)
        return frames[seen], frames[~seen]


def _fingerprints(frames: Frames) -> Tensor:
    """A 64-bit hash of each frame's samples: the wrapping sum of their bits, each times an odd key for its place."""
    keys, size = mix(torch.arange(1, frames.length + 1)) | 1, max(1, _CHUNK_SAMPLES // frames.length)
    chunks = (frames[start : start + size].samples.contiguous() for start in range(0, len(frames), size))
    return torch.cat([chunk.view(torch.int64) @ keys for chunk in chunks])


def split(frames: Frames) -> tuple[Frames, Frames, Frames, Split]:
    """Training, validation and test frames, by position in each run and with gaps where frames overlap.

    The test part is the last fifth. Validation is a tenth, in blocks spread over the rest, so that training meets
    the whole of a run that drifts. Overlapping frames that were shuffled are split as they were recorded.
    """
    gap = overlap_reach(frames)
    if not gap and (order := recorded_order(frames)) is not None:
        recorded = concatenate([frames.at(order)], frames.name)
        if gap := overlap_reach(recorded):
            *parts, seen = _by_position(recorded, gap)
            train, validation, test = (frames.at(order[part.index].sort().values) for part in parts)
            return train, validation, test, seen
    return _by_position(frames, gap)


def _by_position(frames: Frames, gap: int) -> tuple[Frames, Frames, Frames, Split]:
    bursts = frames.source.bursts
    parts: list[list[Tensor]] = [[], [], []]
    for run in runs(frames):
        test_start = round((1 - TEST_SHARE) * len(run))
        if bursts is not None and len(borders := bursts[run].diff().nonzero()[:, 0] + 1):
            nearest = int(borders[(borders - test_start).abs().argmin()])  # so that no burst is on both sides
            test_start = nearest if abs(nearest - test_start) <= TEST_SHARE / 2 * len(run) else test_start
        early, test = run[: max(1, test_start - gap)], run[test_start:]
        count = min(round(VALIDATION_SHARE * len(run)), len(early) - 1)
        blocks = max(1, min(_VALIDATION_BLOCKS, count // (1 + 2 * gap)))
        block = torch.arange(count) * blocks // max(1, count)
        validation = early[torch.arange(count) + (2 * block + 1) * (len(early) - count) // (2 * blocks)]
        train = early[~torch.isin(early, validation[:, None] + torch.arange(-gap, gap + 1))]
        for part, index in zip(parts, (train, validation, test[test > early[-1] + gap]), strict=True):
            part.append(index)
    train_frames, validation_frames, test_frames = (frames.at(torch.cat(part).sort().values) for part in parts)
    require(
        len(train_frames) and len(validation_frames) and len(test_frames),
        f"{frames.name}: {len(frames)} frames in {len(parts[0])} runs of one class and SNR are too few to split "
        f"into training, validation and test parts. Give at least {10 * (gap + 1)} frames a run.",
    )
    used = frames[~torch.isin(frames.index, test_frames.index)]
    return train_frames, validation_frames, test_frames, Split.of(used)
