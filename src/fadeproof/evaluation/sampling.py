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


def choose_frames(
    frames: Frames, split: Split | None, count: int, side_count: int, seed: int, fewest_side: int = 0
) -> Sample:
    """Up to `count` frames to judge and `side_count` to learn from. No two judged frames, nor the two sets, overlap.

    Up to half of the judged frames are given up, if that is what it takes to leave `fewest_side`.
    """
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

    def draw(asked: int) -> tuple[Frames, Frames, int]:
        """The frames to judge, those to learn from, and how many silent ones were left out."""
        drawn = sample_evenly(pool, asked, seed)
        judged = drawn.audible()
        side = sample_evenly(apart_from(trained if len(trained) else frames, judged, reach), side_count, seed + 1)
        usable = torch.isfinite(side.samples).all(1) & (side.samples != 0).any(1)
        return judged, side if usable.all() else side[usable], len(drawn) - len(judged)

    judged, side, silent = draw(count)
    wanted = len(judged)
    while len(side) < fewest_side and len(judged) > (half := (wanted + 1) // 2):
        judged, side, silent = draw(max(half, len(judged) - (fewest_side - len(side))))
    if len(judged) < wanted:
        notes.append(
            f"Only {len(judged):,} frames were judged, not {wanted:,}, to leave {len(side):,} for the "
            "adversary to learn from. With so few, the threats that learn may be weaker here than in the field."
        )
    if silent:
        notes.append(f"{silent:,} frames were left out because every sample in them is zero.")
    return Sample(judged, side, len(unseen) < len(frames), notes)
