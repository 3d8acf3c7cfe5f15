"""The power at which half the frames are lost, with intervals from one paired bootstrap."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.intervals import MIN_BLOCKS, Floats, percentile_interval, resample_weights


@dataclass(frozen=True)
class Losses:
    """Which frames a row lost: `fooled` (budgets, frames), and for a least-power row each frame's `least_db`."""

    budget_db: Floats
    fooled: NDArray[np.bool_]
    least_db: Floats | None

    def among(self, frames: NDArray[np.bool_]) -> "Losses":
        return Losses(self.budget_db, self.fooled[:, frames], None if self.least_db is None else self.least_db[frames])

    def db_at_half(self, weights: NDArray[np.float32] | None = None) -> Floats:
        """The first upward crossing for each row of frame `weights`; ∓infinity if it is below or above the grid.

        For a least-power row it is the median of the least powers, wherever that lies.
        """
        weights = np.ones((1, self.fooled.shape[1]), np.float32) if weights is None else weights
        if self.least_db is not None:
            order = np.argsort(self.least_db)
            counts = weights[:, order].cumsum(1)
            half = counts[:, -1:] / 2
            lower, upper = (self.least_db[order][passed.argmax(1)] for passed in (counts >= half, counts > half))
            return np.where(np.isfinite(upper), (lower + upper) / 2, lower)
        success = (weights @ self.fooled.T.astype(np.float32)).astype(float) / weights.sum(1, keepdims=True)
        after = (success >= 0.5).argmax(1)
        before, rows = np.maximum(after - 1, 0), np.arange(len(success))
        rise = success[rows, after] - success[rows, before]
        share = (0.5 - success[rows, before]) / np.where(rise > 0, rise, 1)
        crossing = self.budget_db[before] + share * (self.budget_db[after] - self.budget_db[before])
        return np.select([success.max(1) < 0.5, success[:, 0] > 0.5], [np.inf, -np.inf], crossing)

    def on_the_grid(self, db: float) -> dict[str, Any]:
        """`db_at_half` and its `bound`: a crossing off the grid is given as the grid's end."""
        low, high = self.budget_db[[0, -1]]
        return {
            "db_at_half": float(np.clip(db, low, high)),
            "bound": "below" if db < low else "above" if db > high else "exact",
        }


def resampled_crossings(rows: list[Losses], blocks: NDArray[np.int64], seed: int) -> list[Floats | None]:
    """Each row's crossing in the same bootstrap resamples; None where there are too few independent frames."""
    if len(np.unique(blocks)) < MIN_BLOCKS:
        return [None] * len(rows)
    pieces = [[row.db_at_half(weights) for row in rows] for weights in resample_weights(blocks, seed)]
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
