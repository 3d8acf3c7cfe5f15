"""The power at which any share of frames is lost, with an interval that assumes nothing of the distribution."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.intervals import Floats, clopper_pearson
from fadeproof.evaluation.crossings import finite, first_crossing, quantile

USUAL_SHARES = (0.01, 0.05, 0.1)


def independent_bursts(blocks: NDArray[np.int64]) -> float:
    """What these frames are worth if those of a burst stand or fall together: (Σ size)² / Σ size² (Kish, 1965).

    A tail rests on so few frames that they cannot show how alike a burst's frames are, so the worst is assumed.
    """
    sizes = np.unique(blocks, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def frames_needed(share: float) -> int:
    """The fewest independent frames that can show that less than `share` is lost: (1 − share)ⁿ <= 0.025.

    >>> frames_needed(0.01), frames_needed(0.05), frames_needed(0.1)
    (368, 72, 36)
    """
    return math.ceil(math.log(0.025) / math.log1p(-share))


def tail(share: float, budget_db: Floats, success: Floats, least_db: Floats | None, worth: float) -> dict[str, Any]:
    """The power `db` at which `share` is lost, among frames that are `worth` so many independent ones.

    The 95% interval holds the powers at which an exact binomial test cannot tell the loss from `share`. Its ends
    are order statistics of `least_db` where each frame has one, and otherwise budgets that were measured. An end
    that is open is None. `bound` is exact, or below or above where `db` is only the grid's end, or too-few.
    """
    entry = {"share": share, "db": None, "db_low": None, "db_high": None, "bound": "too-few"}
    if worth < frames_needed(share):
        return entry
    if least_db is None:
        db, sure_db, lost_db = first_crossing(budget_db, success[None], share)[0], budget_db, budget_db
    else:
        # Just under the least power of frame k + 1, and at that of frame k, k frames are lost.
        ordered, db = np.sort(least_db), quantile(least_db, np.ones((1, len(least_db))), share)[0]
        success, sure_db, lost_db = (
            np.arange(len(ordered) + 1) / len(ordered),
            np.r_[ordered, np.inf],
            np.r_[0, ordered],
        )
        sure_db = np.minimum(sure_db, ordered[np.isfinite(ordered)].max(initial=budget_db[-1]))
    low, high = clopper_pearson(success, worth)
    sure, lost = sure_db[np.logical_and.accumulate(high <= share)], lost_db[low >= share]
    return entry | {
        "db": float(db if np.isfinite(db) else np.clip(db, budget_db[0], sure_db[-1])),
        "db_low": finite(sure[-1]) if len(sure) else None,
        "db_high": finite(lost[0]) if len(lost) else None,
        "bound": "exact" if np.isfinite(db) else "below" if db < 0 else "above",
    }
