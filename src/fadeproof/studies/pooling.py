"""Figures over the seeds of a study, and their differences, from one paired bootstrap.

A resample draws the bursts of a data set, and weighs every cell's frames by it. It shows how a figure would vary with
other frames. The spread over seeds also shows how it varies with training. An interval covers whichever is wider.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fadeproof.core.intervals import MIN_BLOCKS, Floats, resample_weights
from fadeproof.evaluation.crossings import Losses, band, finite, interval, lost_at
from fadeproof.studies.claims import MIN_SEEDS, over_seeds

Value = dict[str, Any]  # of `work.attacked`


@dataclass(frozen=True)
class Pooled:
    """A statistic for each seed, and its mean over the seeds in each resample (None with too few bursts)."""

    per_seed: Floats
    resampled: Floats | None

    def __sub__(self, other: "Pooled") -> "Pooled":
        with np.errstate(invalid="ignore"):
            both = self.resampled is not None and other.resampled is not None
            return Pooled(self.per_seed - other.per_seed, self.resampled - other.resampled if both else None)  # type: ignore[operator]

    def record(self, name: str) -> dict[str, float | None]:
        """The mean as `name`, with `name_low` and `name_high`. What is unknown or open is None."""
        return _record(name, self.per_seed, *interval(self.resampled))


def _record(name: str, per_seed: Floats, low: float | None, high: float | None) -> dict[str, float | None]:
    """The mean over seeds, with this interval from the frames widened to Student's."""
    if not np.isfinite(per_seed).all():
        return dict.fromkeys((name, f"{name}_low", f"{name}_high"))
    if len(per_seed) >= MIN_SEEDS:
        _, least, most = map(float, over_seeds(per_seed))
        low, high = None if low is None else min(low, least), None if high is None else max(high, most)
    return {name: float(per_seed.mean()), f"{name}_low": low, f"{name}_high": high}


class Bootstrap:
    """The resamples of one data set, over the bursts that any of these cells judged."""

    def __init__(self, values: Iterable[Value]) -> None:
        self.blocks = np.unique(np.concatenate([value["blocks"] for value in values]))
        self.pieces = [piece.astype(np.uint8) for piece in resample_weights(self.blocks, 0)]

    def half_db(self, values: Sequence[Value]) -> Pooled:
        """The power at which half are lost, from each seed's cell."""
        seeds = [(losses_of(v), np.searchsorted(self.blocks, v["blocks"][v["attacked"]])) for v in values]
        per_seed = np.concatenate([lost.db_at(0.5) for lost, _ in seeds])
        if min(len(np.unique(own)) for _, own in seeds) < MIN_BLOCKS:
            return Pooled(per_seed, None)
        with np.errstate(invalid="ignore"):
            pieces = [[lost.db_at(0.5, p[:, own].astype(np.float32)) for lost, own in seeds] for p in self.pieces]
            return Pooled(per_seed, np.concatenate(pieces, axis=1).mean(0))


def accuracy_record(values: Sequence[Value]) -> dict[str, float | None]:
    """The clean `accuracy`, with its interval."""
    correct, blocks = (np.concatenate([value[key] for value in values]) for key in ("correct", "blocks"))
    _, (low,), (high,) = band("", correct[None], blocks).values()
    record = _record("accuracy", np.array([value["correct"].mean() for value in values]), low, high)
    return {key: min(max(share or 0, 0), 1) for key, share in record.items()}


def losses_of(value: Value) -> Losses:
    curve = value["curve"]
    return Losses(np.array(curve["budget_db"]), value["lost"], value["least_db"] if curve["is_least_power"] else None)


def half_record(pooled: Pooled, values: Sequence[Value]) -> dict[str, Any]:
    """`db_at_half` with its interval and `bound`. A seed whose curve never crosses counts as its grid's end."""
    ends = np.array([[value["curve"]["budget_db"][end] for end in (0, -1)] for value in values])
    each = pooled.per_seed
    is_above, is_below = (each == np.inf).any(), (each == -np.inf).any()
    bound = "unknown" if is_above and is_below else "above" if is_above else "below" if is_below else "exact"
    bounded = np.select([each == np.inf, each == -np.inf], [ends[:, -1], ends[:, 0]], each)
    known = {"db_at_half": float(bounded.mean()), "bound": bound, "per_seed_db": list(map(finite, each))}
    return pooled.record("db_at_half") | known


def success_record(values: Sequence[Value]) -> dict[str, list[float]]:
    """The share lost of all the seeds' attacked frames, at the budgets that every seed tried, with its band."""
    budgets = sorted(set.intersection(*(set(value["curve"]["budget_db"]) for value in values)))
    lost = np.hstack([value["lost"][np.isin(value["curve"]["budget_db"], budgets)] for value in values])
    blocks = np.concatenate([value["blocks"][value["attacked"]] for value in values])
    return {"budget_db": budgets} | band("success", lost, blocks)


def best_of(first: Value, others: Sequence[Value]) -> Value:
    """The cell `first`, with each frame lost at the least power at which any of the others lost it too."""
    least_db, index = first["least_db"].copy(), first["index"][first["attacked"]]
    for other in others:
        _, ours, theirs = np.intersect1d(index, other["index"][other["attacked"]], return_indices=True)
        least_db[ours] = np.minimum(least_db[ours], other["least_db"][theirs])
    curves = [value["curve"] for value in (first, *others)]
    searched = any(curve["is_least_power"] and curve["threat"] == "worst-case" for curve in curves)
    budget_db = np.unique(np.concatenate([curve["budget_db"] for curve in curves]))  # each cell grew its own grid
    curve = first["curve"] | {"budget_db": budget_db.tolist(), "is_least_power": searched}
    return first | {"least_db": least_db, "lost": lost_at(budget_db, least_db), "curve": curve}
