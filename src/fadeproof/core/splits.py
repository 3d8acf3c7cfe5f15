"""A leak-free split for training, and the record by which an audit later avoids the frames that a model saw."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.core.runs import overlap_reach, runs

TRAIN_END, VALIDATION_END = 0.7, 0.8  # shares of each run; the last fifth is the test part


@dataclass(frozen=True)
class Split:
    """Which frames a model has seen, as positions in each run of the source.

    `seen` maps a run's fingerprint to (first, end of training, end of validation). The fingerprint is a hash of
    the run's first frame, so a run is recognised whichever files or SNRs are loaded beside it.
    """

    seen: dict[str, tuple[int, int, int]]
    gap_frames: int

    def partition(self, frames: Frames) -> tuple[Frames, Frames]:
        """Of these frames, those that the model trained on, and those that share no sample with any it saw."""
        trained, touched = torch.zeros(2, len(frames.source), dtype=torch.bool)
        for fingerprint, run in _fingerprinted_runs(frames):
            if fingerprint in self.seen:
                first, train_end, validation_end = self.seen[fingerprint]
                trained[run[first:train_end]] = True
                touched[run[max(0, first - self.gap_frames) : validation_end + self.gap_frames]] = True
        return frames[trained[frames.index]], frames[~touched[frames.index]]


def _fingerprinted_runs(frames: Frames) -> list[tuple[str, Tensor]]:
    """The whole runs of the source that these frames come from."""
    chosen = torch.zeros(len(frames.source), dtype=torch.bool).index_fill_(0, frames.index, True)
    whole = [run for run in runs(frames.source) if chosen[run].any()]
    firsts = frames.at(torch.stack([run[0] for run in whole])).samples.numpy()
    return [(hashlib.sha256(first.tobytes()).hexdigest()[:16], run) for first, run in zip(firsts, whole, strict=True)]


def split(frames: Frames) -> tuple[Frames, Frames, Frames, Split]:
    """Training, validation and test frames: 70, 10 and 20% of each run by position, with gaps where frames overlap."""
    gap = overlap_reach(frames)
    chosen = torch.zeros(len(frames.source), dtype=torch.bool).index_fill_(0, frames.index, True)
    parts: list[list[Tensor]] = [[], [], []]
    seen: dict[str, tuple[int, int, int]] = {}
    for fingerprint, run in _fingerprinted_runs(frames):
        positions = chosen[run].nonzero()[:, 0]
        train_end, validation_end = (round(share * len(positions)) for share in (TRAIN_END, VALIDATION_END))
        train = positions[: max(1, train_end - gap)]
        validation = positions[max(train_end, len(train) + gap) : max(0, validation_end - gap)]
        last = int(torch.cat([train, validation])[-1])
        test = positions[validation_end:]
        for part, rows in zip(parts, (train, validation, test[test > last + gap]), strict=True):
            part.append(run[rows])
        first, *ends = seen.get(fingerprint, (len(run), 0, 0))  # runs that start with the same frame share a record
        seen[fingerprint] = (min(first, int(train[0])), max(ends[0], int(train[-1]) + 1), max(ends[1], last + 1))
    train_frames, validation_frames, test_frames = (frames.at(torch.cat(part).sort().values) for part in parts)
    require(
        len(validation_frames) and len(test_frames),
        f"{frames.name}: {len(frames)} frames in {len(parts[0])} runs of one class and SNR are too few to split "
        f"into training, validation and test parts. Give at least {10 * (gap + 1)} frames a run.",
    )
    return train_frames, validation_frames, test_frames, Split(seen, gap)
