"""A leak-free split for training, and the record by which an audit later avoids the frames that a model saw."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.core.runs import overlap_reach, runs

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1
_VALIDATION_BLOCKS = 4


@dataclass(frozen=True)
class Split:
    """Which frames a model has seen, as positions in each run of the source.

    `seen` maps a run's fingerprint to the start and stop of what training and validation used. The fingerprint is a
    hash of the run's first frame, so a run is recognised whichever files or SNRs are loaded beside it.
    """

    seen: dict[str, tuple[int, int]]
    gap_frames: int

    def partition(self, frames: Frames) -> tuple[Frames, Frames]:
        """Of these frames, those that the model saw, and those that share no sample with any that it saw."""
        seen, touched = torch.zeros(2, len(frames.source), dtype=torch.bool)
        for fingerprint, run in _fingerprinted_runs(frames):
            if fingerprint in self.seen:
                start, stop = self.seen[fingerprint]
                seen[run[start:stop]] = True
                touched[run[max(0, start - self.gap_frames) : stop + self.gap_frames]] = True
        return frames[seen[frames.index]], frames[~touched[frames.index]]


def _fingerprinted_runs(frames: Frames) -> list[tuple[str, Tensor]]:
    """The whole runs of the source that these frames come from."""
    chosen = torch.zeros(len(frames.source), dtype=torch.bool).index_fill_(0, frames.index, True)
    whole = [run for run in runs(frames.source) if chosen[run].any()]
    firsts = frames.at(torch.stack([run[0] for run in whole])).samples.numpy()
    return [(hashlib.sha256(first.tobytes()).hexdigest()[:16], run) for first, run in zip(firsts, whole, strict=True)]


def split(frames: Frames) -> tuple[Frames, Frames, Frames, Split]:
    """Training, validation and test frames, by position in each run and with gaps where frames overlap.

    The test part is the last fifth. Validation is a tenth, in blocks spread over the rest, so that training meets
    the whole of a run that drifts.
    """
    gap = overlap_reach(frames)
    chosen = torch.zeros(len(frames.source), dtype=torch.bool).index_fill_(0, frames.index, True)
    parts: list[list[Tensor]] = [[], [], []]
    seen: dict[str, tuple[int, int]] = {}
    for fingerprint, run in _fingerprinted_runs(frames):
        positions = chosen[run].nonzero()[:, 0]
        test_start = round((1 - TEST_SHARE) * len(positions))
        early, test = positions[: max(1, test_start - gap)], positions[test_start:]
        count = min(round(VALIDATION_SHARE * len(positions)), len(early) - 1)
        blocks = max(1, min(_VALIDATION_BLOCKS, count // (1 + 2 * gap)))
        block = torch.arange(count) * blocks // max(1, count)
        validation = early[torch.arange(count) + (2 * block + 1) * (len(early) - count) // (2 * blocks)]
        train = early[~torch.isin(early, validation[:, None] + torch.arange(-gap, gap + 1))]
        for part, rows in zip(parts, (train, validation, test[test > early[-1] + gap]), strict=True):
            part.append(run[rows])
        start, stop = seen.get(fingerprint, (len(run), 0))  # runs that start with the same frame share a record
        seen[fingerprint] = (min(start, int(early[0])), max(stop, int(early[-1]) + 1))
    train_frames, validation_frames, test_frames = (frames.at(torch.cat(part).sort().values) for part in parts)
    require(
        len(train_frames) and len(validation_frames) and len(test_frames),
        f"{frames.name}: {len(frames)} frames in {len(parts[0])} runs of one class and SNR are too few to split "
        f"into training, validation and test parts. Give at least {10 * (gap + 1)} frames a run.",
    )
    return train_frames, validation_frames, test_frames, Split(seen, gap)
