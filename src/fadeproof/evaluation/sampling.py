"""Which frames are judged, and which the adversary may learn from."""

from dataclasses import dataclass

import torch

from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.core.runs import apart_from, overlap_reach, sample_evenly, without_overlap
from fadeproof.core.splits import Split


@dataclass(frozen=True)
class Sample:
    judged: Frames
    side: Frames
    held_out: bool  # whether the judged frames are known to be outside the model's training data
    notes: list[str]


def choose_frames(frames: Frames, split: Split | None, count: int, side_count: int, seed: int) -> Sample:
    """Up to `count` frames to judge and `side_count` to learn from. No two judged frames, nor the two sets, overlap."""
    notes = []
    trained, unseen = split.partition(frames) if split else (frames[:0], frames)
    require(
        len(unseen),
        f"{frames.name}: the model saw all {len(frames)} of these frames in training. Give it new frames.",
    )
    reach = overlap_reach(frames)
    pool = without_overlap(unseen, reach)
    if len(pool) < min(count, len(frames)):
        reasons = ["were held out from training"] * (len(unseen) < len(frames)) + ["overlap no other"] * (reach > 0)
        notes.append(f"Only {len(pool):,} of the {len(frames):,} frames {' and '.join(reasons) or 'are distinct'}.")
    drawn = sample_evenly(pool, count, seed)
    judged = drawn.audible()
    if silent := len(drawn) - len(judged):
        notes.append(f"{silent:,} frames were left out because every sample in them is zero.")
    side = sample_evenly(apart_from(trained if len(trained) else frames, judged, reach), side_count, seed + 1)
    usable = torch.isfinite(side.samples).all(1) & (side.samples != 0).any(1)
    return Sample(judged, side if usable.all() else side[usable], len(unseen) < len(frames), notes)
