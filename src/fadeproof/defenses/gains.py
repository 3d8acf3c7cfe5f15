"""What hardening gained and what it cost, class by class, from two audits of the same frames."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fadeproof.evaluation.crossings import Losses, finite, interval, resampled_crossings
from fadeproof.evaluation.records import Record
from fadeproof.formats.results import Run

WORST_CASE = {"threat": "worst-case", "attack": "min-power"}
_CLASS_LOSS = 0.1  # of a class's accuracy, from which it is named in a note


def gains(before: Run, after: Run, psr_db: float) -> Record:
    """`overall` and `per_class` figures. Half-success powers are those of the frames that both models get right.

    That leaves out what hardening lost, so `attacked_accuracy` counts all: right, and not fooled at `psr_db`.
    """
    runs = {"before": before, "after": after}
    both, blocks = before.flags("attacked") & after.flags("attacked"), before.blocks
    right = {side: run.flags("correct") for side, run in runs.items()}
    least_db = {
        side: run.least_db(WORST_CASE) if right[side].any() else np.full(len(both), np.inf)
        for side, run in runs.items()
    }

    def among(name: str, chosen: NDArray[np.bool_]) -> Record:
        paired = chosen & both
        group: Record = {"name": name, "frames": int(chosen.sum()), "both_right": int(paired.sum())}
        for side in runs:
            group[f"accuracy_{side}"] = float(right[side][chosen].mean())
            group[f"attacked_accuracy_{side}"] = float((right[side] & (least_db[side] > psr_db))[chosen].mean())
        powers = [own[paired] for own in least_db.values()]
        return group | _half_lost(powers, blocks[paired], before.record["provenance"]["seed"])

    names = [group["name"] for group in before.record["per_class"]]
    return {"overall": among("all", np.ones_like(both)), "per_class": [among(n, before.of_class(n)) for n in names]}


def _half_lost(least_db: list[NDArray[np.float64]], blocks: NDArray[np.int64], seed: int) -> Record:
    keys = "db_at_half_before", "db_at_half_after", "gain_db", "gain_db_low", "gain_db_high"
    if not len(blocks):
        return dict.fromkeys(keys)
    losses = [Losses(np.empty(0), np.empty((0, len(own)), bool), own) for own in least_db]
    old, new = resampled_crossings(losses, blocks, seed)
    with np.errstate(invalid="ignore"):
        before, after = (own.db_at(0.5)[0] for own in losses)
        ends = interval(None if old is None or new is None else new - old)
        return dict(zip(keys, (*map(finite, (before, after, after - before)), *ends), strict=True))


def _has_gained(group: Record) -> bool:
    return (group["gain_db_low"] or 0) > 0


def warnings_on(record: Record, classes: Sequence[str]) -> list[str]:
    """The costs that a headline would hide, for a model of these classes."""
    training = record["training"]
    budget_db = dict(zip(classes, training.get("class_psr_db") or [training["psr_db"]] * len(classes), strict=True))
    notes = [
        f"{group['name']} paid for the gain: its accuracy fell from {group['accuracy_before']:.0%} to "
        f"{group['accuracy_after']:.0%}, on {group['frames']:,} frames. More --epochs may cost less, or a --psr below "
        f"the {budget_db[group['name']]:g} dB that this class was trained against."
        for group in record["per_class"]
        if group["accuracy_before"] - group["accuracy_after"] > _CLASS_LOSS
    ]
    if not _has_gained(record["overall"]):
        notes.append("No gain is shown beyond chance. Try more frames or --epochs, or another --psr.")
    elif flat := [group["name"] for group in record["per_class"] if not _has_gained(group)]:
        notes.append(f"No gain is shown beyond chance for {', '.join(flat)}.")
    return notes
