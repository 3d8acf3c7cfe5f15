"""From tallies to the plain record of an audit: curves, breakdowns, the confusion and one example."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fadeproof.core.frames import Frames
from fadeproof.evaluation.crossings import Losses, band, finite, interval, resampled_crossings
from fadeproof.evaluation.identity import model_answers
from fadeproof.evaluation.judge import Verdicts
from fadeproof.evaluation.metrics import Meter
from fadeproof.evaluation.tails import independent_bursts, tail
from fadeproof.evaluation.tally import Tally
from fadeproof.evaluation.victim import Victim, blocks_of
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import REJECTED, REJECTED_NAME, Decider

Record = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """Everything that an audit measured."""

    judged: Frames
    classes: tuple[str, ...]
    labels: Tensor  # of the judged frames, as positions in `classes`
    clean_decisions: Tensor
    attacked: Tensor  # bool: the judged frames that the clean receiver got right and the goal covers
    budget_db: list[float]
    rows: list[Tally]
    best: Tally | None  # None if there was nothing to attack
    silent: Verdicts  # the attacked frames with nothing sent
    reference_energy: Tensor  # of the attacked frames
    rule: Decider

    @property
    def correct(self) -> Tensor:
        return self.rule.is_right(self.clean_decisions, self.labels)

    @property
    def names(self) -> tuple[str, ...]:
        """Of each decision. A rejection is the last."""
        return self.classes + (REJECTED_NAME,) * bool(self.rule.reject_below)

    @property
    def attacked_blocks(self) -> Any:
        return blocks_of(self.judged)[self.attacked.numpy()]

    def over_budgets(self, row: Tally, name: str) -> Tensor:
        """One measure of a row: (budgets, attacked frames)."""
        return torch.stack([row.at(budget, name, self.silent) for budget in self.budget_db])

    def losses(self, row: Tally) -> Losses:
        # Without a search, `best` knows each frame's power only as the next budget up, so its median would be too safe.
        searched = row is not self.best or any(
            own.is_least_power and own.threat == row.threat for own in self.rows if own is not row
        )
        least_db = row.least_db.double().numpy() if row.is_least_power and searched else None
        return Losses(np.array(self.budget_db), self.over_budgets(row, "fooled").numpy(), least_db)


def curves(outcome: Outcome, seed: int, shares: Sequence[float]) -> list[Record]:
    """One record a row, as measured, with its crossing, its tail at these `shares` and its gain over the jammer."""
    blocks, attacked_blocks = blocks_of(outcome.judged), outcome.attacked_blocks
    meter = Meter(outcome.judged[outcome.attacked], outcome.silent["received"], outcome.reference_energy)
    losses = [outcome.losses(row) for row in outcome.rows]
    crossings = [float(lost.db_at(0.5)[0]) for lost in losses]
    resampled = resampled_crossings(losses, attacked_blocks, seed)

    def strongest(threat: str) -> int | None:
        own = [k for k, row in enumerate(outcome.rows) if row.threat.name == threat]
        order = lambda k: (outcome.rows[k] is not outcome.best, crossings[k], -losses[k].fooled.mean())  # noqa: E731
        return min(own, key=order, default=None)

    jammer, records = strongest("jammer"), []
    for k, (row, lost) in enumerate(zip(outcome.rows, losses, strict=True)):
        record: Record = {"threat": row.threat.name, "attack": row.name, "headline": k == strongest(row.threat.name)}
        record |= {"seconds": row.seconds, **lost.on_the_grid(crossings[k])}
        record["db_at_half_low"], record["db_at_half_high"] = lost.widened(*interval(resampled[k]))
        record["median_least_db"] = None if lost.least_db is None else finite(crossings[k])
        record |= {
            "is_least_power": lost.least_db is not None,
            "tail": [_tail(s, lost, attacked_blocks) for s in shares],
        }
        record |= dict.fromkeys(("gain_db", "gain_db_low", "gain_db_high"))
        if jammer is not None and row.threat.name != "jammer":
            record["gain_db"] = finite(crossings[jammer] - crossings[k])
            if (ours := resampled[k]) is not None and (theirs := resampled[jammer]) is not None:
                with np.errstate(invalid="ignore"):
                    record["gain_db_low"], record["gain_db_high"] = interval(theirs - ours)
        right = outcome.correct.repeat(len(outcome.budget_db), 1)
        right[:, outcome.attacked] = outcome.rule.is_right(
            outcome.over_budgets(row, "decision"), outcome.labels[outcome.attacked]
        )
        record |= {"budget_db": outcome.budget_db}
        record |= band("success", lost.fooled, attacked_blocks) | band("accuracy", right.numpy(), blocks)
        record |= meter.metrics(partial(outcome.over_budgets, row))
        record |= _peak(record) | {"model_calls": dict(row.calls), "overspent": row.overspent}
        records.append(record)
    return records


def _tail(share: float, lost: Losses, blocks: Any) -> Record:
    return tail(share, lost.budget_db, lost.fooled.mean(1), lost.least_db, independent_bursts(blocks))


def _peak(curve: Record) -> Record:
    """Where a curve peaks, if it later falls by more than its band."""
    top = int(np.argmax(curve["success"]))
    falls = min(curve["success_high"][top:]) < curve["success_low"][top]
    return {"peak": {"budget_db": curve["budget_db"][top], "success": curve["success"][top]} if falls else None}


def breakdown(outcome: Outcome, headlines: list[Tally], keys: Tensor, names: dict[Any, Any]) -> list[Record]:
    """For the judged frames with each value of `keys`: how many, their clean accuracy, and each headline's crossing."""
    losses, records = {row.threat.name: outcome.losses(row) for row in headlines}, []
    for key, name in names.items():
        members = keys == key
        attacked = members[outcome.attacked].numpy()
        parts = {threat: lost.among(attacked) for threat, lost in losses.items() if attacked.any()}
        records.append(
            {
                "name": name,
                "frames": int(members.sum()),
                "attacked": int(attacked.sum()),
                "clean_accuracy": float(outcome.correct[members].double().mean()),
                "threats": {threat: part.on_the_grid(part.db_at(0.5)[0]) for threat, part in parts.items()},
            }
        )
    return records


def weakest(outcome: Outcome, row: Tally, keys: Tensor, names: dict[Any, Any]) -> Record:
    """Of the groups of `breakdown`, the one that this row halves with least power, and that power as a tail entry."""
    lost, own = outcome.losses(row), keys[outcome.attacked]
    groups = {name: members for key, name in names.items() if (members := (own == key).numpy()).any()}
    parts = {name: lost.among(members) for name, members in groups.items()}
    name = min(parts, key=lambda name: (parts[name].db_at(0.5)[0], -parts[name].fooled.mean()))
    entry = _tail(0.5, parts[name], outcome.attacked_blocks[groups[name]])
    return {"name": name, "attacked": int(groups[name].sum())} | entry


def confusion(outcome: Outcome, row: Tally, curve: Record) -> Record:
    """Counts of (true class, decision) over all judged frames, at the first budget that loses half, or the worst."""
    budget = outcome.budget_db[int(np.argmax(np.minimum(curve["success"], 0.5)))]
    decisions, count = outcome.clean_decisions.clone(), len(outcome.names)
    decisions[outcome.attacked] = row.at(budget, "decision", outcome.silent).long()
    counts = (
        (outcome.labels * count + decisions % count).bincount(minlength=len(outcome.classes) * count).reshape(-1, count)
    )
    return {"threat": row.threat.name, "attack": row.name, "budget_db": budget, "counts": counts.tolist()}


def example(outcome: Outcome) -> Record | None:
    """The fooled frame of median least power, before and after, as [I, Q] lists."""
    assert outcome.best is not None
    least = outcome.best.least
    fooled = least["fooled"].nonzero()[:, 0]
    if not len(fooled):
        return None
    chosen = fooled[least["sent_db"][fooled].argsort()[len(fooled) // 2]]
    row = min(outcome.rows, key=lambda row: float(row.least_db[chosen]))
    return {
        "index": int(outcome.judged.index[outcome.attacked][chosen]),
        "threat": row.threat.name,
        "class": outcome.classes[outcome.labels[outcome.attacked][chosen]],
        "decision": outcome.names[least["decision"][chosen]],
        "sent_db": float(least["sent_db"][chosen]),
        "clean": torch.view_as_real(outcome.silent["received"][chosen]).T.tolist(),
        "received": torch.view_as_real(least["received"][chosen]).T.tolist(),
    }


def clean_columns(victim: Victim) -> dict[str, list[Any]]:
    """The columns that every frames.csv starts with: each judged frame and the verdict on it as it is."""
    judged, names = victim.judged, np.array([*victim.receiver.classes, REJECTED_NAME], object)
    return {
        "index": judged.index.tolist(),
        "burst": blocks_of(judged).tolist(),
        "class": names[victim.labels.numpy()].tolist(),
        "snr_db": [None] * len(judged) if judged.snr_db is None else judged.snr_db.tolist(),
        "clean_decision": names[victim.decisions.numpy()].tolist(),
        "correct": victim.correct.int().tolist(),
    }


def clean_facts(victim: Victim, source: Frames, held_out: bool) -> Record:
    """What every record says of the model, the frames, and the verdicts on them as they are."""
    receiver, judged, blocks = victim.receiver, victim.judged, blocks_of(victim.judged)
    is_partial = receiver.split is not None and not receiver.split.is_whole
    return {
        "frames": len(judged),
        "bursts": len(np.unique(blocks)),
        **{key: value for key, (value,) in band("clean_accuracy", victim.correct.numpy()[None], blocks).items()},
        "clean_rejected": float((victim.decisions == REJECTED).double().mean()),
        "labelled": judged.labels is not None,
        "held_out": held_out and not is_partial,
        **({"split_is_partial": True} if is_partial else {}),
        "classes": list(receiver.classes),
        "rule": victim.rule.record(receiver.classes),
        "model": model_facts(receiver),
        "answers": {"model": model_answers(receiver, source.length, victim.device)},
        "data": {"name": source.name, "frames": len(source), "samples": source.length, "sha256": judged.digest()},
    }


def model_facts(receiver: Receiver) -> Record:
    return {key: getattr(receiver, key) for key in ("name", "scale", "layout", "output")} | {
        "sha256": receiver.digest()
    }


def attack_columns(outcome: Outcome) -> dict[str, list[Any]]:
    """For each judged frame, each curve's least power that fooled it, and as what."""
    judged, names = outcome.judged, np.array(outcome.names, object)
    columns: dict[str, list[Any]] = {"attacked": outcome.attacked.int().tolist()}
    for row in outcome.rows:
        fooled = row.least["fooled"].numpy()
        places = np.flatnonzero(outcome.attacked.numpy())[fooled]
        found = {"least_db": row.least_db.double().numpy().round(4), "decision": names[row.least["decision"].numpy()]}
        for name, values in found.items():
            column = np.full(len(judged), None)
            column[places] = values[fooled]
            columns[f"{row.threat.name}.{row.name}.{name}"] = column.tolist()
    return columns
