"""The fast least-power search: which races are run, and with which runners."""

import numpy as np
import torch
from torch import Tensor

from fadeproof.attacks.boundary import Search
from fadeproof.attacks.gradients import plain
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.race import Course, race
from fadeproof.attacks.starts import (
    Boundaries,
    Starts,
    from_here,
    from_inside,
    from_outside,
    linearise,
    longest_length,
    reference_length,
    together,
)
from fadeproof.attacks.view import View
from fadeproof.core.power import inner, norm, scaled, to_db, unit

_OPENING = Course(behind=(1.8, 1.3, 1.1), swing=(0.7, 0.5), slack=(0.13, 0.13))
_BRISK = Course(behind=(1.7, 1.3, 1.12, 1.04, 1, 1), swing=(0.8, 0.11), slack=(0.13, 0))
_WIDE = Course(behind=(2, 1.5, 1.25, 1.12, 1.05, 1, 1, 1), swing=(0.85, 0.11), slack=(0.13, 0), momentum=0.4)
_PATIENT = Course((9, 3, 1.8, 1.5, 1.3, 1.2, 1.1, 1.05, 1.02, 1, 1), swing=(0.85, 0.11), slack=(0.13, 0), momentum=0.45)
_AIMED = _PATIENT._replace(aimed_stages=len(_PATIENT.behind))
_MOST_AIMED = 10  # rivals
_SPRINT_BELOW = 0.75  # an effort
_SPRINT_RIVALS, _FEWEST_RIVALS = 0.8, 3  # the share of the classes that is linearised, times the effort
_SPRINT_TURNS, _FEWEST_TURNS = 22, 8  # times the effort; with fewer, many frames are left to the slow search
_TOO_FAR = 2.0  # a rival whose linearised boundary is this many times as far as one already reached does not start
_STRAIGHT = 0.85  # with this cosine between the gradients at the frame and at the boundary, there is no other basin

# Means over frames. Networks have a luck of 0.1 to 0.7 dB, gain two thirds of that from a second lap, and a fifth as
# much from a third. The safer a model looks at its median PSR, the less luck it takes to look again.
_MEDIAN_PSR_DB, _MUCH_LUCK_DB = (-25.5, -22.5), (0.65, 0.05)
_LOOKS_SAFE_DB = -20.0  # a PSR; a whole class of such frames can gain over 1 dB with no sign of luck
_WIDE_LUCK = 1.5  # how much more luck a wide first lap has on the same network
_WORTH_ANOTHER_LAP_DB, _MOST_LAPS = 0.35, 8
_MOST_GAIN_DB = 3.0  # that one frame counts for


def raced(view: View, objective: Objective) -> Search:
    """Each frame's best of some laps. A longer lap gains little: what is left to find lies in other basins.

    If the median frame looks safe, or if luck (the gain of the runners from outside) counted for much in the first
    lap, more are run until one gains little. If neither, only the frames that look safe get a short one. The effort
    multiplies the number of full laps.
    """
    if view.effort < _SPRINT_BELOW:
        return sprint(view, objective)
    boundaries = linearise(view, objective)
    is_wide = view.model.is_recurrent  # these gain the most from further runners
    result, unlucky = _first_lap(view, objective, boundaries, is_wide)
    if objective.needs_any_sure_class:  # free runners all end at the nearest class
        likeliest = boundaries.ranked(0, min(_MOST_AIMED, len(boundaries.rivals)))
        race(view, objective, from_inside(view, objective, likeliest), _AIMED, result)

    def gain_db(over: Tensor) -> float:
        return float((2 * to_db(over / result.best_length)).nan_to_num(0).clamp(0, _MOST_GAIN_DB).mean())

    psr_db = 2 * to_db(result.best_length / reference_length(view))
    median_psr_db = float(psr_db.median())
    much_luck_db = float(np.interp(median_psr_db, _MEDIAN_PSR_DB, _MUCH_LUCK_DB)) * (_WIDE_LUCK if is_wide else 1)
    laps, goes_on = 1, gain_db(unlucky) > much_luck_db or median_psr_db > _LOOKS_SAFE_DB
    if not goes_on and len(rows := view.rows[(psr_db > _LOOKS_SAFE_DB) & psr_db.isfinite()]):
        part = result[rows]
        _rematch(view[rows].forked("short lap"), objective[rows], part, part.best[None])
        result[rows] = part
    while goes_on and laps < _MOST_LAPS:
        before = result.best_length
        _later_lap(view, objective, boundaries, result, laps)
        laps, goes_on = laps + 1, gain_db(before) > _WORTH_ANOTHER_LAP_DB
    for number in range(laps, view.turns(laps)):
        _later_lap(view, objective, boundaries, result, number)
    return result


def _opening(view: View, objective: Objective, boundaries: Boundaries) -> tuple[Search, Starts, Tensor]:
    """The result at the nearest linearised boundary, runners for the two likeliest rivals, and where the model bends.

    That boundary is the answer for a linear model, and for a frame very near a boundary.
    """
    sent = scaled(boundaries.directions[0], boundaries.distances[0])
    result = Search.starting(sent, longest_length(view))
    reading = plain(view, objective, sent, view.streams)
    result.newton_step(sent, reading, swing=0, slack=0)
    likeliest = boundaries.ranked(0, min(2, len(boundaries.rivals)))
    starts = from_inside(view, objective, likeliest).only(likeliest.distances <= _TOO_FAR * result.best_length)
    return result, starts, inner(unit(reading.slope), boundaries.directions[0]) < _STRAIGHT


def sprint(view: View, objective: Objective) -> Search:
    """A quick look in place of a lap: the two likeliest rivals for two turns, and then their leader alone."""
    rivals = max(_FEWEST_RIVALS, view.turns(_SPRINT_RIVALS * view.model.classes))
    result, starts, _ = _opening(view, objective, linearise(view, objective, rivals))
    behind = (1.3, 1.1, *[1] * (max(_FEWEST_TURNS, view.turns(_SPRINT_TURNS)) - 2))
    race(view, objective, starts, Course(behind, swing=(0.7, 0.15), slack=(0.13, 0), stage_turns=1), result)
    return result


def _first_lap(view: View, objective: Objective, boundaries: Boundaries, is_wide: bool) -> tuple[Search, Tensor]:
    """The two likeliest rivals open the race, and runners from outside then take on their leader.

    Also returns the lengths (B,) that were reached without those runners.
    """
    result, starts, is_bent = _opening(view, objective, boundaries)
    leader = race(view, objective, starts, _OPENING, result).leader
    runs_on, opened = norm(leader) > 0, result.best_length
    leader = torch.where(runs_on[:, None], leader, result.best)

    like = torch.stack([leader, boundaries.directions[0]]) if is_wide else leader[None]
    outsiders = from_outside(view.forked("lap", 0), objective, like, norm(leader).minimum(opened))
    starts = together(from_here(view, objective, leader).only(runs_on), outsiders.only(is_bent))
    reached = race(view, objective, starts, _WIDE if is_wide else _BRISK, result).reached
    return result, reached[0].minimum(opened)


def _later_lap(view: View, objective: Objective, boundaries: Boundaries, result: Search, number: int) -> None:
    """A rematch that also has a runner for the next rival, and pairs from outside like two rivals' gradients."""
    like = torch.cat([result.best[None], boundaries.ranked(2 * number - 2, 2).directions])
    next_rival = from_inside(view, objective, boundaries.ranked(number + 1, 1))
    _rematch(view.forked("lap", number), objective, result, like, next_rival)


def _rematch(view: View, objective: Objective, result: Search, like: Tensor, *others: Starts) -> None:
    """The best so far against these others, and against a pair from outside for each of `like` (P, B, N)."""
    is_found = result.best_length.isfinite()
    outsiders = from_outside(view, objective, like, result.best_length.where(is_found, reference_length(view)))
    starts = together(from_here(view, objective, result.best).only(is_found), *others, outsiders)
    race(view, objective, starts, _PATIENT, result)
