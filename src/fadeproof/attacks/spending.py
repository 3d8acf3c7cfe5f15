"""Spending a whole budget when the view is not the truth, where a waveform that just reaches the boundary misses."""

from functools import partial

import torch
from torch import Tensor

from fadeproof.attacks.boundary import eased
from fadeproof.attacks.gradients import OverDraws
from fadeproof.attacks.loop import climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.steps import OnTheSphere
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import norm, to_db, with_energy

PLAN_REACH_DB = 3.0  # a plan serves the budgets this near its own
_TURNS = 32
_COPIES = 2


def planned_budgets(budgets: Tensor) -> list[tuple[int, list[int]]]:
    """Rising pairs of (a budget to plan at, the budgets that it serves), as positions in `budgets` (budgets, B)."""
    level_db, waiting, plans = to_db(budgets[:, 0]).tolist(), list(range(len(budgets))), []
    while waiting:
        planned = max(k for k in waiting if level_db[k] <= level_db[waiting[0]] + PLAN_REACH_DB + 0.01)
        served = [k for k in waiting if level_db[k] <= level_db[planned] + PLAN_REACH_DB + 0.01]
        plans.append((planned, served))
        waiting = waiting[len(served) :]
    return plans


def spend(view: View, goal: Goal, budgets: Tensor, start: Tensor | None = None) -> Tensor:
    """Waveforms (budgets, B, N) that meet the goal on as many draws as they can.

    It plans at a few budgets, each plan starting from the last, and rescales between them. Without a `start` it
    begins at random, since through a zero-mean channel the mean gradient at silence is zero.
    """
    objective = Objective.of(view, goal, softness=0.1)
    sent = view.streams.fork("start").complex_normal(view.samples)
    if start is not None:
        sent = torch.where(norm(start)[:, None] > 0, start, sent)
    turns = view.turns(_TURNS)
    waveforms = sent.new_empty(len(budgets), *sent.shape)
    for number, (planned, served) in enumerate(planned_budgets(budgets)):
        step = OnTheSphere(budgets[planned], partial(eased, 0.8, 0.1, turns=turns), momentum=0.3)
        fresh = view.forked("plan", number)
        sent = climb(fresh, objective, OverDraws(_COPIES), step, with_energy(sent, budgets[planned]), range(turns))
        waveforms[served] = with_energy(sent, budgets[served])
    return waveforms
