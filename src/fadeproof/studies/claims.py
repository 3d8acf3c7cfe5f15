"""A paper's claims, each decided by a stated test over training seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fadeproof.core.intervals import Floats
from fadeproof.evaluation.crossings import finite
from fadeproof.studies.cells import Done

MIN_SEEDS = 3


def over_seeds(values: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The mean along axis 0, which holds two seeds or more, and the ends of Student's 95% interval for it."""
    each = np.asarray(values, float)
    with np.errstate(invalid="ignore"):
        mean, half = each.mean(0), special.stdtrit(len(each) - 1, 0.975) * each.std(0, ddof=1) / math.sqrt(len(each))
        return mean, mean - half, mean + half


def in_percent(shares: ArrayLike, digits: int = 1) -> str:
    """The mean of each seed's share, with its interval; empty if a seed has none.

    >>> in_percent([0.5, 0.5, 0.5])
    '50.0% (50.0 to 50.0)'
    """
    mean, low, high = 100 * np.clip(over_seeds(shares), 0, 1)
    return f"{mean:.{digits}f}% ({low:.{digits}f} to {high:.{digits}f})" if np.isfinite(mean) else ""


@dataclass(frozen=True)
class Claim:
    """That a statistic lies between `above` and `below`. For "level with", those are minus and plus a margin.

    `measure` gives the statistic for each training seed. The interval reaches at least `resolution` to each side, so
    that seeds which agree only because a share has saturated decide nothing. `setting` is our reading of what the
    paper leaves open. `added_later` marks a test that was chosen after results had been seen.
    """

    claim: str
    paper: str
    statistic: str
    measure: Callable[[Done], Sequence[float]]
    above: float = -math.inf
    below: float = math.inf
    unit: str = ""
    setting: str = ""
    resolution: float = 0
    added_later: bool = False

    def __post_init__(self) -> None:
        if not self.above < self.below or (math.isinf(self.above) and math.isinf(self.below)):
            raise ValueError(f"{self.claim}: a claim needs a range that it could fall outside of.")

    def judged(self, done: Done) -> dict[str, Any]:
        """The claim's record. It holds if the interval lies wholly inside its range, and fails if wholly outside."""
        values = [float(value) for value in self.measure(done)]
        if len(values) < MIN_SEEDS:
            raise ValueError(f"{self.claim}: a claim needs {MIN_SEEDS} seeds, not {len(values)}.")
        mean, low, high = map(float, over_seeds(values))
        low, high = min(low, mean - self.resolution), max(high, mean + self.resolution)
        verdict, measured = "undecided", "not measurable for every seed"
        if all(map(math.isfinite, values)):
            measured = f"{self._in_units(mean)} ({low:.3g} to {high:.3g})"
            if self.above < low and high < self.below:
                verdict = "holds"
            elif high < self.above or self.below < low:
                verdict = "fails"
        ends = {"above": self.above, "below": self.below}
        return {
            **{key: getattr(self, key) for key in ("claim", "setting", "paper", "statistic", "unit", "added_later")},
            "holds_if": " and ".join(f"{end} {self._in_units(at)}" for end, at in ends.items() if math.isfinite(at)),
            **{"measured": measured, "verdict": verdict, "per_seed": list(map(finite, values))},
            **{key: finite(value) for key, value in ({"mean": mean, "low": low, "high": high} | ends).items()},
        }

    def _in_units(self, value: float) -> str:
        return f"{value:.3g}{'' if self.unit in ('', '%') else ' '}{self.unit}"
