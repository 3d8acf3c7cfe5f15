"""The published gradient attacks, as compositions on the one loop. Each maps (view, goal, budgets) to waveforms.

They steer by the view's best guess of the channel. g is the gradient at the receiver, and ε² the budget.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from fadeproof.attacks.gradients import OverTransforms, Usable
from fadeproof.attacks.loop import Gradient, Step, climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.spending import spend
from fadeproof.attacks.steps import Normalised, Sign
from fadeproof.attacks.view import Goal, View
from fadeproof.core.errors import require
from fadeproof.core.power import with_energy

_INVERSION_REGULARISER = 1e-6  # of the channel's mean gain


def iterate(
    view: View,
    goal: Goal,
    budgets: Tensor,
    steps: int,
    step: Callable[[Tensor], Step],
    gradient: Callable[[Tensor], Gradient] = lambda _: Usable(),
    rescale: bool = True,
) -> Tensor:
    """Climb from silence at every budget at once. `step` and `gradient` are built from the budget of each row."""
    require(isinstance(steps, int) and steps >= 1, f"steps must be 1, 2, 3, ..., not {steps}.")
    rows, budget = view.rows.repeat(len(budgets)), budgets.flatten()
    tiled, objective = view[rows], Objective.of(view, goal)[rows]
    sent = climb(tiled, objective, gradient(budget), step(budget), torch.zeros_like(tiled.frames), range(steps))
    return (with_energy(sent, budget) if rescale else sent).unflatten(0, budgets.shape)


def _first_slope(view: View, objective: Objective) -> Tensor:
    return Usable(probes=view.turns(96))(view, objective, torch.zeros_like(view.frames), view.streams).slope


def fgsm(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """The fast gradient sign method (Goodfellow et al., 2015): ε·unit(sign(Ĥᴴg)), with the signs of I and Q."""
    slope = _first_slope(view, Objective.of(view, goal))
    return with_energy(torch.complex(slope.real.sign(), slope.imag.sign()), budgets)


def bim(
    view: View, goal: Goal, budgets: Tensor, *, steps: int = 10, step_size: float = 0.2, rescale: bool = True
) -> Tensor:
    """The basic iterative method (Kurakin et al., 2017): sign steps of `step_size` times the L∞ radius."""
    return iterate(view, goal, budgets, view.turns(steps), lambda budget: Sign(budget, step_size), rescale=rescale)


def mi_fgsm(
    view: View, goal: Goal, budgets: Tensor, *, steps: int = 10, momentum: float = 1.0, rescale: bool = True
) -> Tensor:
    """The momentum iterative method (Dong et al., 2018): sign steps of the L∞ radius over `steps`."""
    steps = view.turns(steps)
    return iterate(view, goal, budgets, steps, lambda budget: Sign(budget, 1 / steps, momentum), rescale=rescale)


def pgd(
    view: View, goal: Goal, budgets: Tensor, *, steps: int = 20, step_size: float = 0.125, rescale: bool = True
) -> Tensor:
    """L2 projected gradient descent (Madry et al., 2018), in steps of `step_size`·ε.

    Where the channel is in doubt or the model random, it averages over draws instead, on a schedule of its own.
    """
    if view.channel.doubt is not None or view.model.is_random:
        return spend(view, goal, budgets)
    return iterate(
        view, goal, budgets, view.turns(steps), lambda budget: Normalised(budget, step_size), rescale=rescale
    )


def inversion(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """Channel inversion (Kim et al., 2020): ε·unit(Ĥ⁻¹g), so that what arrives is parallel to the gradient."""
    require(not view.others, "it inverts one channel, not several.")
    channel, slope = view.channel.best_guess, _first_slope(view.blind(), Objective.of(view, goal))
    return with_energy(
        channel.solve(with_energy(slope, budgets[0]), _INVERSION_REGULARISER * channel.mean_gain()), budgets
    )


def mrpp(view: View, goal: Goal, budgets: Tensor, *, each_class: bool = False) -> Tensor:
    """Maximum received perturbation power (Kim et al., 2020): one step, ε·unit(Ĥᴴg).

    With `each_class` it aims at every wrong class in turn, and keeps the one that needs the least of the budgets.
    """
    objective = Objective.of(view, goal)
    if not each_class or goal.target is not None:
        return with_energy(_first_slope(view, objective), budgets)
    slopes, costs = [], []
    for target in range(view.model.classes):
        slopes.append(_first_slope(view, Objective.of(view, replace(goal, target=target))))
        received = view.frames + view.channel.best_guess.apply(with_energy(slopes[-1], budgets))
        margin = objective.margin(view.model.logits(received.flatten(0, 1)).unflatten(0, budgets.shape))
        needed = (margin > 0).cumsum(0).eq(0).sum(0)
        lead = margin.gather(0, needed.clamp(max=len(budgets) - 1)[None])[0]  # settles ties
        costs.append((needed - lead.atan() / 4).masked_fill(~objective.wanted[:, target], torch.inf))
    return with_energy(torch.stack(slopes)[torch.stack(costs).argmin(0), view.rows], budgets)


def ftha(
    view: View,
    goal: Goal,
    budgets: Tensor,
    *,
    steps: int = 10,
    copies: int = 20,
    rho: float = 0.5,
    noise: float = 1.0,
    sign: bool = False,
) -> Tensor:
    """The channel-aware frequency transform attack: `steps` steps of ε / `steps` along Ĥᴴ·mean ∇L(T(frame + Ĥw))."""
    steps, step = view.turns(steps), Sign if sign else Normalised
    return iterate(
        view, goal, budgets, steps, lambda e: step(e, 1 / steps), lambda e: OverTransforms(e, copies, rho, noise)
    )


@wraps(ftha, assigned=())  # it takes the same settings
def fta(view: View, goal: Goal, budgets: Tensor, **settings: Any) -> Tensor:
    """The frequency transform attack: `ftha`, blind to the channel."""
    return ftha(view.blind(), goal, budgets, **settings)
