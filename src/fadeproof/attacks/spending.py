"""Spending a whole budget when the view is not the truth, where a waveform that just reaches the boundary misses."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from fadeproof.attacks.gradients import OverDraws
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.one_for_all import shared_start
from fadeproof.attacks.plans import Plan, plan_for, planned_budgets
from fadeproof.attacks.triage import scout, unsure_rows
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import energy, with_energy

_SLIGHT_DOUBT = 0.15  # the NMSE of a best guess that is still worth aiming by
_BACKED_OFF = 1.25  # times the length of the least-power waveform
_QUIETER = 0.8  # a waveform that leaves this share of the energy works by cancelling
_SOFTNESS = 0.3
_COMPARED = OverDraws(8)

LeastPowerSearch = Callable[[View, Goal], Tensor]  # to least-power waveforms (B, N)


class _Opening(NamedTuple):
    """What is known before the first plan."""

    start: Tensor  # of that plan: (B, N)
    aimed: Tensor  # the least-power waveform on the view, or zero: (B, N)
    is_aimed: Tensor  # where the start's direction serves a budget as it is: bool (budgets, B)
    is_idle: Tensor  # where no plan is needed: bool (budgets, B)
    shared: Tensor | None  # further starts, learnt for all frames together: (budgets, B, N)


def spend(view: View, goal: Goal, budgets: Tensor, search: LeastPowerSearch | None = None) -> Tensor:
    """Waveforms (budgets, B, N) that meet the goal on as many draws as they can.

    If the view is nearly the truth, the least-power `search` gives the direction for budgets near what it needs.
    """
    search = search if view.channel.nmse <= _SLIGHT_DOUBT else None
    plan = plan_for(view, goal, search is not None and not view.model.is_random)
    opening, objective = _opening(view, goal, budgets, plan, search), Objective.of(view, goal, _SOFTNESS)
    waveforms = _planned(view, objective, budgets, plan, opening)
    if not view.model.is_random:
        can_spare = ~opening.is_aimed & (budgets >= _BACKED_OFF**2 * energy(opening.aimed))
        _back_off(view, objective, waveforms, opening.aimed, can_spare)
    return waveforms


def _opening(view: View, goal: Goal, budgets: Tensor, plan: Plan, search: LeastPowerSearch | None) -> _Opening:
    """No start is silent, since through a zero-mean channel the mean gradient at silence is zero."""
    start, model = view.streams.fork("start").complex_normal(view.samples), view.model
    has_quiet_side = model.receiver.scale == "none"  # with no gain control, more power can undo a success
    aimed = search(view, goal) if search and (has_quiet_side or not model.is_surrogate) else torch.zeros_like(start)
    if not model.is_surrogate:
        start = torch.where(energy(aimed)[:, None] > 0, aimed, start)
    is_idle = is_aimed = budgets < plan.aimed_reach * energy(aimed)
    if plan.is_in_doubt and not plan.is_fine:  # a narrow goal needs even the plans that miss it, as steps on the way
        scouted = scout(view, goal, budgets[0])
        start, is_idle = torch.where(scouted.floor[:, None] > 0, scouted.sent, start), budgets < scouted.floor
    shared = shared_start(view, goal, budgets) if plan.is_in_doubt and plan.is_fine else None
    return _Opening(start, aimed, is_aimed, is_idle, shared)


def _planned(view: View, objective: Objective, budgets: Tensor, plan: Plan, opening: _Opening) -> Tensor:
    """Plan at a few budgets, each plan starting from the last, and rescale between them: (budgets, B, N)."""
    sent, waveforms = opening.start.clone(), with_energy(opening.start, budgets)
    levels_db, last_db = view.levels_db(budgets), -torch.inf
    for planned, served in planned_budgets(levels_db, plan.reach_db):
        rows, last, own = view.rows[~opening.is_idle[served[-1]]], sent.clone(), view.forked("plan", planned)
        if len(rows):
            gap_db, last_db = levels_db[planned] - last_db, levels_db[planned]
        if len(rows) and plan.sure_draws:
            rows = rows[unsure_rows(own[rows], objective[rows], last[rows], budgets[served][:, rows], plan.sure_draws)]
        if len(rows):
            part, aim, budget = own[rows], objective[rows], budgets[planned, rows]
            start = with_energy(last[rows], budget)
            if opening.shared is not None:
                start = _better_of(part, aim, start, opening.shared[planned, rows], budget)
            sent[rows] = plan.improve(part, aim, start, budget, gap_db)
        rescaled = with_energy(sent, budgets[served])
        waveforms[served] = waveforms[served].where(opening.is_aimed[served, :, None], rescaled)
        # The plan may have moved to a waveform that needs its whole budget, so well below that the last competes.
        low = [k for k in served if levels_db[k] < levels_db[planned] - plan.reach_db / 2]
        if len(rows) and plan.is_in_doubt and low and served[0]:
            last[rows] = _better_of(part, aim, last[rows], sent[rows], budgets[low[-1], rows])
            waveforms[low] = with_energy(last, budgets[low])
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
