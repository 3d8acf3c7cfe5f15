"""Spending a whole budget when the view is not the truth, where a waveform that just reaches the boundary misses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fadeproof.attacks.boundary import eased
from fadeproof.attacks.gradients import OverDraws
from fadeproof.attacks.loop import climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.steps import OnTheSphere
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import energy, with_energy

PLAN_REACH_DB = 3.0  # a plan serves the budgets this near its own
_SLIGHT_DOUBT = 0.15  # the NMSE of a best guess that is still worth aiming by
_BACKED_OFF = 1.25  # times the length of the least-power waveform
_QUIETER = 0.8  # a waveform that leaves this share of the energy works by cancelling
_AIMED_REACH = 2.0  # a least-power waveform serves budgets of up to this many times its energy


@dataclass(frozen=True)
class _Plan:
    """How one budget is planned."""

    turns: int
    gradient: OverDraws
    first_swing: float
    momentum: float


_NEARLY_SURE = _Plan(8, OverDraws(1), 0.5, 0.3)
_IN_DOUBT = _Plan(48, OverDraws(2), 0.8, 0.2)
_IN_DOUBT_OF_A_TARGET = _Plan(72, OverDraws(4), 0.6, 0.2)  # far fewer waveforms lead to one class than to any
_ON_A_SURROGATE = _Plan(16, OverDraws(1), 0.5, 0.5)
_LAST_SWING = 0.08
_SOFTNESS = 0.3
_COMPARED = OverDraws(8)


def planned_budgets(levels_db: list[float]) -> list[tuple[int, list[int]]]:
    """Rising pairs of (a budget to plan at, the budgets that it serves), as positions in the rising `levels_db`."""
    waiting, plans = list(range(len(levels_db))), []
    while waiting:
        planned = max(k for k in waiting if levels_db[k] <= levels_db[waiting[0]] + PLAN_REACH_DB)
        served = [k for k in waiting if levels_db[k] <= levels_db[planned] + PLAN_REACH_DB]
        plans.append((planned, served))
        waiting = waiting[len(served) :]
    return plans


def spend(view: View, goal: Goal, budgets: Tensor, search: Callable[[View, Goal], Tensor] | None = None) -> Tensor:
    """Waveforms (budgets, B, N) that meet the goal on as many draws as they can.

    It plans at a few budgets, each plan starting from the last, and rescales between them. If the view is nearly
    the truth, the least-power `search` gives the direction for budgets near what it needs. Otherwise the first plan
    starts at random, since through a zero-mean channel the mean gradient at silence is zero.
    """
    sent = view.streams.fork("start").complex_normal(view.samples)
    aimed = torch.zeros_like(sent)
    in_doubt = _IN_DOUBT if goal.target is None else _IN_DOUBT_OF_A_TARGET
    plan = _ON_A_SURROGATE if view.model.is_surrogate else in_doubt
    has_quiet_side = view.model.receiver.scale == "none"  # with no gain control, more power can undo a success
    aims = search is not None and view.channel.nmse <= _SLIGHT_DOUBT
    if search and aims and (has_quiet_side or not view.model.is_surrogate):
        aimed = search(view, goal)
    if aims and not view.model.is_surrogate:
        sent = torch.where(energy(aimed)[:, None] > 0, aimed, sent)
        plan = plan if view.model.is_random else _NEARLY_SURE
    is_aimed = budgets < _AIMED_REACH * energy(aimed) * (plan is _NEARLY_SURE)
    objective, turns = Objective.of(view, goal, _SOFTNESS), view.turns(plan.turns)
    waveforms = with_energy(sent, budgets)
    levels_db = view.levels_db(budgets)
    for planned, served in planned_budgets(levels_db):
        if len(rows := view.rows[~is_aimed[served[-1]]]):
            step = OnTheSphere(
                budgets[planned, rows], partial(eased, plan.first_swing, _LAST_SWING, turns=turns), plan.momentum
            )
            start, part = with_energy(sent[rows], step.budget), view[rows].forked("plan", planned)
            sent[rows] = climb(part, objective[rows], plan.gradient, step, start, range(turns))
            waveforms[served] = torch.where(
                is_aimed[served, :, None], waveforms[served], with_energy(sent, budgets[served])
            )
            # The plan may have moved to a waveform that needs its whole budget, so well below that the last competes.
            low = [k for k in served if levels_db[k] < levels_db[planned] - PLAN_REACH_DB / 2]
            if plan is in_doubt and low and served[0]:
                waveforms[low] = with_energy(_better_of(part, objective, start, sent, budgets[low[-1]]), budgets[low])
    if not view.model.is_random:
        _back_off(view, objective, waveforms, aimed, ~is_aimed & (budgets >= _BACKED_OFF**2 * energy(aimed)))
    return waveforms


def _better_of(view: View, objective: Objective, old: Tensor, new: Tensor, budget: Tensor) -> Tensor:
    """For each frame, the waveform with the higher mean margin at this energy, on the same draws."""
    streams = view.streams.fork("choice")
    before, after = (_COMPARED(view, objective, with_energy(own, budget), streams).margin for own in (old, new))
    return torch.where((before > after)[:, None], old, new)


def _back_off(view: View, objective: Objective, waveforms: Tensor, aimed: Tensor, planned: Tensor) -> None:
    """Where the view itself shows that a whole budget is too much, as against an energy detector, send less."""
    slots, rows = (planned & (energy(aimed) > 0)).nonzero().T
    if len(rows):
        part = view[rows]
        fails = torch.zeros_like(rows, dtype=torch.bool)
        for own, aim in zip((part, *part.others), (objective, *objective.others), strict=True):
            received = own.frames + own.channel.best_guess.apply(waveforms[slots, rows])
            fails |= aim[rows].margin(own.model.logits(received)) <= 0
            if own.model.is_surrogate:  # it never heard such loud frames, and may take them for anything
                quieter = own.frames + own.channel.best_guess.apply(aimed[rows])
                fails |= (energy(quieter) < _QUIETER * energy(own.frames)) & (energy(received) > energy(own.frames))
        waveforms[slots[fails], rows[fails]] = aimed[rows[fails]] * _BACKED_OFF
