"""How much work goes into spending a budget, and at which budgets."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fadeproof.attacks.boundary import eased
from fadeproof.attacks.gradients import OverCloseDraws, OverDraws
from fadeproof.attacks.loop import climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.starts import reference_length
from fadeproof.attacks.steps import OnTheSphere
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import divide

_REACH_DB, _FINE_REACH_DB = 3.0, 0.75
_FULL_SWING_UP_TO = 0.15  # of the reference length


@dataclass(frozen=True)
class Plan:
    """How one budget is planned. Swings are shares of the waveform's length.

    Few waveforms meet a narrow goal, and they miss it when they are rescaled by 2 dB or swung far. So a `fine` plan is
    made at nearly every budget, and takes fewer turns the nearer the last one was. It swings a loud waveform by less,
    as does a plan in doubt.
    """

    turns: int
    gradient: OverDraws
    swing: tuple[float, float]  # at the first turn and the last
    momentum: float
    aimed_reach: float = 0.0  # a least-power waveform serves budgets of up to this many times its energy instead
    is_fine: bool = False
    is_in_doubt: bool = False  # whether the adversary has the model, but no guess that is worth aiming by
    sure_draws: int = 0  # a frame that its start fools clearly on this many draws keeps that start

    @property
    def reach_db(self) -> float:
        """It serves the budgets this near its own."""
        return _FINE_REACH_DB if self.is_fine else _REACH_DB

    def improve(self, view: View, objective: Objective, start: Tensor, budget: Tensor, gap_db: float) -> Tensor:
        """Waveforms (B, N) with the energies `budget` (B,), which lie `gap_db` above those of the last plan."""
        turns, pace = view.turns(self.turns), torch.ones_like(budget)
        if self.is_fine:
            turns = view.turns(self.turns * min(1, max(gap_db, 2 * _FINE_REACH_DB) / (2 * _REACH_DB)))
        if self.is_fine or self.is_in_doubt:
            pace = divide(_FULL_SWING_UP_TO * reference_length(view), budget.sqrt()).sqrt().clamp(max=1)
        step = OnTheSphere(budget, lambda turn: pace[:, None] * eased(*self.swing, turn, turns), self.momentum)
        return climb(view, objective, self.gradient, step, start, range(turns))


_NEARLY_SURE = Plan(8, OverDraws(1), (0.5, 0.08), 0.3, aimed_reach=2.0)
_NEARLY_SURE_FINE = Plan(48, OverDraws(2), (0.3, 0.05), 0.3, aimed_reach=1.0, is_fine=True, sure_draws=6)
_IN_DOUBT = Plan(24, OverCloseDraws(4), (0.8, 0.08), 0.2, is_in_doubt=True, sure_draws=6)
_IN_DOUBT_FINE = Plan(144, OverCloseDraws(4), (0.35, 0.05), 0.1, is_fine=True, is_in_doubt=True)
_ON_A_SURROGATE = Plan(16, OverDraws(1), (0.5, 0.08), 0.5)
_ON_A_SURROGATE_NARROW = Plan(128, OverDraws(1), (0.5, 0.08), 0.5)  # what a fine plan adds does not transfer


def plan_for(view: View, goal: Goal, is_nearly_sure: bool) -> Plan:
    is_narrow = goal.is_narrow(view.model.classes)
    if view.model.is_surrogate:
        return _ON_A_SURROGATE_NARROW if is_narrow else _ON_A_SURROGATE
    if not is_nearly_sure:
        return _IN_DOUBT_FINE if is_narrow else _IN_DOUBT
    plan = _NEARLY_SURE_FINE if is_narrow else _NEARLY_SURE
    return replace(plan, aimed_reach=0) if view.others else plan  # rescaling adds no margin at an easy receiver


def planned_budgets(levels_db: list[float], reach_db: float = _REACH_DB) -> list[tuple[int, list[int]]]:
    """Rising pairs of (a budget to plan at, the budgets that it serves), as positions in the rising `levels_db`."""
    waiting, plans = list(range(len(levels_db))), []
    while waiting:
        planned = max(k for k in waiting if levels_db[k] <= levels_db[waiting[0]] + reach_db)
        served = [k for k in waiting if levels_db[k] <= levels_db[planned] + reach_db]
        plans.append((planned, served))
        waiting = waiting[len(served) :]
    return plans
