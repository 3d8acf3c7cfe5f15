"""From each frame's certificate and attack to the plain record of a certification."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.intervals import Floats
from fadeproof.defenses.smoothing import ABSTAINED, ABSTAINED_NAME
from fadeproof.evaluation import findings, records
from fadeproof.evaluation.crossings import band, finite, quantile
from fadeproof.evaluation.records import Record
from fadeproof.evaluation.scope import scope_of
from fadeproof.evaluation.tails import independent_bursts, tail
from fadeproof.evaluation.victim import Victim, blocks_of
from fadeproof.receivers.rule import REJECTED_NAME

SHARES = (0.1, 0.5)
_STEP_DB = 1
_NOTABLE_LOSS = 0.1  # of accuracy


class Certificates(NamedTuple):
    """One entry for each judged frame. Powers are transmitted PSRs."""

    decisions: NDArray[np.int64]  # of the smoothed receiver
    right: NDArray[np.bool_]
    gain_db: Floats  # the channel's largest
    certified_db: Floats  # −∞ where there is no certificate
    attacked_db: Floats  # +∞ where no waveform was found
    taken_for: NDArray[np.int64]


def record_of(
    victim: Victim, found: Certificates, facts: Record, attacked: bool, notes: list[str]
) -> tuple[Record, dict[str, list[Any]]]:
    """The record, which starts from these `facts`, and the columns of frames.csv."""
    blocks, right, labels = blocks_of(victim.judged), found.right, victim.labels.numpy()
    powers = {"certified": found.certified_db} | ({"attacked": found.attacked_db} if attacked else {})
    grid = _grid(np.concatenate([db[right] for db in powers.values()]))
    record = facts | {key: value for key, (value,) in band("smoothed_accuracy", right[None], blocks).items()}
    record |= {
        "abstained": float((found.decisions == ABSTAINED).mean()),
        "right_frames": int(right.sum()),
        "certified_frames": int(np.isfinite(found.certified_db[right]).sum()),
        "broken_certificates": int((found.attacked_db < found.certified_db).sum()) if attacked else None,
        "axis": "psr_db",
        "curves": [_curve(name, db, right, grid, blocks) for name, db in powers.items() if right.any()],
        "per_class": [
            {
                "name": facts["classes"][label],
                "frames": int((own := labels == label).sum()),
                "clean_accuracy": float(victim.correct.numpy()[own].mean()),
                "smoothed_accuracy": float(right[own].mean()),
                **{f"{name}_db": _median(db[own & right]) for name, db in powers.items()},
            }
            for label in np.unique(labels)
        ],
    }
    record["scope"] = scope_of("certify", record, victim.receiver.split is not None)
    record["notes"] = [*_notes_on(record), *findings.on_the_frames(record), *notes]
    names = np.array([*facts["classes"], ABSTAINED_NAME, REJECTED_NAME], object)
    columns = records.clean_columns(victim) | {
        "smoothed_decision": names[found.decisions].tolist(),
        "smoothed_correct": right.astype(int).tolist(),
        "gain_db": found.gain_db.round(4).tolist(),
        "certified_db": list(map(finite, np.floor(found.certified_db * 1e4) / 1e4)),
    }
    if attacked:
        columns["attacked_db"] = list(map(finite, found.attacked_db.round(4)))
        pairs = zip(names[found.taken_for].tolist(), np.isfinite(found.attacked_db), strict=True)
        columns["attacked_decision"] = [name if is_fooled else None for name, is_fooled in pairs]
    return record, columns


def _grid(powers_db: Floats) -> Floats:
    known = powers_db[np.isfinite(powers_db)]
    low, high = (known.min(), known.max()) if len(known) else (-40, 0)
    return np.arange(math.floor(low) - _STEP_DB, math.ceil(high) + 2 * _STEP_DB, _STEP_DB, dtype=float)


def _median(powers_db: Floats) -> float | None:
    return finite(quantile(powers_db, np.ones((1, len(powers_db))), 0.5)[0]) if len(powers_db) else None


def _curve(name: str, powers_db: Floats, right: NDArray[np.bool_], grid: Floats, blocks: Any) -> Record:
    """The share of all frames that are right and hold at each power, and the powers at which they give way."""
    holds = right & (powers_db > grid[:, None])
    lost, worth = 1 - holds[:, right].mean(1), independent_bursts(blocks[right])
    tails = [tail(share, grid, lost, powers_db[right], worth) for share in SHARES]
    curve = {"name": name, "db_at_half": _median(powers_db[right]), "tail": tails, "budget_db": grid.tolist()}
    return curve | band("accuracy", holds, blocks)


def _notes_on(record: Record) -> Iterator[str]:
    right, smoothing = record["right_frames"], record["smoothing"]
    if not right:
        yield "The smoothed receiver gets no frame right, so there is nothing to report. Check --sigma and --scale."
    elif record["clean_accuracy"] - record["smoothed_accuracy"] > _NOTABLE_LOSS:
        yield "Smoothing costs this model over ten points. Lower --sigma, or train the model with that much noise."
    if untested := record["scope"]["untested_classes"]:
        yield (
            f"No frame is of class {', '.join(untested)}, so this much noise may ruin those unseen. A receiver that "
            "has given classes up is easy to certify: add frames of every class."
        )
    if missing := right - record["certified_frames"]:
        yield f"There is no certificate for {missing:,} of the {right:,} right frames, for want of a clear majority."
    if broken := record["broken_certificates"]:
        allowed = 2 * (1 - smoothing["confidence"]) * right  # the certificate or the attack's verdict may be wrong
        yield (
            f"The attack broke {broken:,} certificates, where chance allows {allowed:.2g} on average. "
            "Many more would mean that the model keeps a state, or that the channel is not linear."
        )
