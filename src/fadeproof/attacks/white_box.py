"""The gradient attacks, as compositions on the one loop. Each maps (view, goal, budgets) to waveforms."""

import torch
from torch import Tensor

from fadeproof.attacks.gradients import usable
from fadeproof.attacks.least_power import least_power
from fadeproof.attacks.loop import climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.spending import spend
from fadeproof.attacks.steps import Normalised
from fadeproof.attacks.view import Goal, LeastPower, View
from fadeproof.core.power import with_energy


def min_power(view: View, goal: Goal, budgets: Tensor) -> Tensor | LeastPower:
    """Per frame, the least energy that flips the decision. On a view that is not exact, it goes on to spend."""
    sent = least_power(view, goal)
    return LeastPower(sent) if view.is_exact else spend(view, goal, budgets, start=sent)


def mrpp(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """Maximum received perturbation power (Kim et al., 2020): one step, ε·unit(Ĥᴴg)."""
    reading = usable(view)(view, Objective.of(view, goal), torch.zeros_like(view.frames), view.streams)
    return with_energy(reading.slope, budgets)


def pgd(view: View, goal: Goal, budgets: Tensor, *, steps: int = 20, step_size: float = 0.125) -> Tensor:
    """L2 projected gradient descent at each budget, in steps of `step_size`·ε. In doubt, it averages over draws."""
    if view.channel.doubt is not None or view.model.is_random:
        return spend(view, goal, budgets)
    tiled, budget = view[view.rows.repeat(len(budgets))], budgets.flatten()
    start, step = torch.zeros_like(tiled.frames), Normalised(budget, step_size)
    sent = climb(tiled, Objective.of(tiled, goal), usable(view), step, start, range(view.turns(steps)))
    return with_energy(sent, budget).unflatten(0, budgets.shape)
