"""The power at which half the frames are lost, with intervals from one paired bootstrap."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fadeproof.core.intervals import MIN_BLOCKS, Floats, percentile_interval, resample_weights, wilson

_WIDEST_STEP_DB = 6  # over which a curve is taken to be straight


@dataclass(frozen=True)
class Losses:
    """Which frames a row lost: `fooled` (budgets, frames), and for a least-power row each frame's `least_db`."""

    budget_db: Floats
    fooled: NDArray[np.bool_]
    least_db: Floats | None

    def among(self, frames: NDArray[np.bool_]) -> "Losses":
        return Losses(self.budget_db, self.fooled[:, frames], None if self.least_db is None else self.least_db[frames])

    def db_at(self, share: float, weights: NDArray[np.float32] | None = None) -> Floats:
        """Where `share` is first lost, for each row of frame `weights`; ∓infinity if that is below or above the grid.

        For a least-power row it is a quantile of the least powers, wherever that lies.
        """
        weights = np.ones((1, self.fooled.shape[1]), np.float32) if weights is None else weights
        if self.least_db is not None:
            return quantile(self.least_db, weights, share)
        # In torch, since NumPy's threads would spin on and slow what runs next; in float64, which autocast leaves be.
        counts, fooled = (torch.from_numpy(part.astype(float)) for part in (weights, self.fooled))
        success = (counts @ fooled.T / counts.sum(1, keepdim=True)).numpy()
        return first_crossing(self.budget_db, success, share)

    def widened(self, low: float | None, high: float | None) -> tuple[float | None, float | None]:
        """A crossing's interval, with an end that was only interpolated across a wide step moved out to a budget."""
        for first, last in wide_steps(self.budget_db.tolist()) if self.least_db is None else ():
            low = first if low is not None and first < low < last else low
            high = last if high is not None and first < high < last else high
        return low, high

    def on_the_grid(self, db: float) -> dict[str, Any]:
        """`db_at_half` and its `bound`: a crossing off the grid is given as the grid's end."""
        low, high = self.budget_db[[0, -1]]
        return {
            "db_at_half": float(np.clip(db, low, high)),
            "bound": "below" if db < low else "above" if db > high else "exact",
        }


def wide_steps(budget_db: list[float]) -> list[tuple[float, float]]:
    """The pairs of neighbouring budgets that are too far apart to interpolate between."""
    return [(first, last) for first, last in pairwise(budget_db) if last - first > _WIDEST_STEP_DB]


def lost_at(budget_db: Floats, least_db: Floats) -> NDArray[np.bool_]:
    """Which frames each budget takes (budgets, frames), from least powers that frames.csv rounds to four places."""
    return least_db <= budget_db[:, None] + 1e-4


def quantile(values: Floats, weights: NDArray[Any], share: float) -> Floats:
    """The quantile of `values` (items,) under each row of `weights`; where two are as good, their mean."""
    order = np.argsort(values)
    counts = weights[:, order].cumsum(1)
    wanted = (counts[:, -1:].astype(float) * share).round(6)
    lower, upper = (values[order][passed.argmax(1)] for passed in (counts >= wanted, counts > wanted))
    return np.where(np.isfinite(upper), (lower + upper) / 2, lower)


def first_crossing(levels: Floats, curves: Floats, height: float) -> Floats:
    """The level at which each of `curves` (rows, levels) first rises to `height`; ∓infinity before or after them."""
    after = (curves >= height).argmax(1)
    before, rows = np.maximum(after - 1, 0), np.arange(len(curves))
    rise = curves[rows, after] - curves[rows, before]
    part: Floats = (height - curves[rows, before]) / np.where(rise > 0, rise, 1)
    low: Floats = levels[before]
    high: Floats = levels[after]
    crossing = low + part * (high - low)
    return np.select([curves.max(1) < height, curves[:, 0] > height], [np.inf, -np.inf], crossing)


def resampled_crossings(
    rows: list[Losses], blocks: NDArray[np.int64], seed: int, share: float = 0.5
) -> list[Floats | None]:
    """Each row's crossing in the same bootstrap resamples; None where there are too few independent frames."""
    if len(np.unique(blocks)) < MIN_BLOCKS:
        return [None] * len(rows)
    pieces = [[row.db_at(share, weights) for row in rows] for weights in resample_weights(blocks, seed)]
    return list(np.concatenate(pieces, axis=1))


def interval(resampled: Floats | None) -> tuple[float | None, float | None]:
    """The 95% interval. An end that is open, because resamples left the grid, is None."""
    if resampled is None:
        return None, None
    # A difference of two crossings off the grid is unknown, so it counts against both ends.
    low = percentile_interval(np.where(np.isnan(resampled), -np.inf, resampled))[0]
    high = percentile_interval(np.where(np.isnan(resampled), np.inf, resampled))[1]
    return finite(low), finite(high)


def finite(value: Any) -> float | None:
    """A number that JSON can hold, or None."""
    return float(value) if np.isfinite(value) else None


def band(name: str, events: NDArray[np.bool_], blocks: NDArray[np.int64]) -> dict[str, list[float]]:
    """The share of frames in each row of `events` (rows, frames), as `name`, with `name_low` and `name_high`."""
    share = events.mean(1)
    low, high = wilson(share, independent_frames(events, blocks))
    return {name: share.tolist(), f"{name}_low": low.tolist(), f"{name}_high": high.tolist()}


def paired_change(
    before: NDArray[np.bool_], after: NDArray[np.bool_], blocks: NDArray[np.int64]
) -> tuple[Floats, Floats, Floats]:
    """How much each share (rows,) rises on the same frames, and the ends of its interval.

    The change is the share gained less the share lost. Each has its own band, so few frames never look certain.
    """
    gained, lost = (np.array(list(band("", events, blocks).values())) for events in (after & ~before, before & ~after))
    return gained[0] - lost[0], gained[1] - lost[2], gained[2] - lost[1]


def independent_frames(fooled: NDArray[np.bool_], blocks: NDArray[np.int64]) -> Floats:
    """How many independent frames each share (budgets,) is worth, where those of a burst stand or fall together."""
    distinct, block, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    if len(distinct) == len(blocks):
        return np.full(len(fooled), float(len(blocks)))
    share = fooled.mean(1)
    excess = np.stack([np.bincount(block, row) for row in fooled]) - share[:, None] * sizes
    variance = (excess**2).sum(1) / len(blocks) ** 2
    worth = np.divide(share * (1 - share), variance, out=np.zeros_like(share), where=variance > 0)
    return np.clip(worth, len(distinct), len(blocks))
