"""Attacks that hide a signal. More power is not always better here, since too much looks like a signal again."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps

import torch
from torch import Tensor

from fadeproof.attacks.baselines import iterate, mrpp
from fadeproof.attacks.gradients import Usable
from fadeproof.attacks.loop import Gradient, Reading, Step
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.starts import reference_length
from fadeproof.attacks.view import Attack, Goal, KnownChannel, View
from fadeproof.channels.drawn import Gains, rotation
from fadeproof.core.errors import require
from fadeproof.core.power import divide, energy, norm, scaled, unit, within_energy
from fadeproof.core.seeds import Streams

_BISECTIONS = 16
_WEAKEST_REGULARISER = 1e-6  # of the channel's mean gain
_FIRST_STEP, _LAST_STEP = 0.5, 0.02
_PAST_THE_BOUNDARY = 1.001  # more than rounding can take back


def cancel(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """Leave as little of the frame r as the budget allows, with no model: −(ĤᴴĤ + λ)⁻¹·Ĥᴴr.

    This minimises ||r + Ĥw||² for ||w||² <= ε². The energy falls as λ rises, and λ = ||Ĥᴴr|| / ε is always enough.
    """
    tiled, budget = view[view.rows.repeat(len(budgets))], budgets.flatten()
    channel, frames = tiled.channel.best_guess, tiled.frames
    high = norm(channel.adjoint(frames)) / budget.sqrt()
    low = torch.minimum(high, _WEAKEST_REGULARISER * channel.mean_gain())
    for _ in range(_BISECTIONS):
        middle = low.sqrt() * high.sqrt()
        is_enough = energy(channel.solve(frames, middle)) <= budget
        low, high = torch.where(is_enough, low, middle), torch.where(is_enough, middle, high)
    return within_energy(-channel.solve(frames, high), budget).unflatten(0, budgets.shape)


def _first_length(holds: Callable[[Tensor, Tensor], Tensor], usual: Tensor, scan_db: Tensor) -> Tensor:
    """For each frame, the first length at which `holds(lengths, rows)`; infinite if at none of `scan_db` over `usual`.

    What holds at one length may fail at a greater one, so the scan brackets the first before bisection.
    """
    low, high = torch.zeros_like(usual), torch.full_like(usual, torch.inf)

    def narrow(length: Tensor, rows: Tensor) -> Tensor:
        held = holds(length, rows)
        high[rows[held]], low[rows[~held]] = length[held], length[~held]
        return held

    rows = torch.arange(len(usual), device=usual.device)
    for level_db in scan_db.tolist():
        rows = rows[~narrow(usual[rows] * 10 ** (level_db / 20), rows)] if len(rows) else rows
    rows = high.isfinite().nonzero()[:, 0]
    for _ in range(_BISECTIONS if len(rows) else 0):
        narrow((low[rows] + high[rows]) / 2, rows)
    return high


def mrpp_least(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """MRPP's direction at the least energy that fools the view's model, or with the whole budget if that is less."""
    direction, objective = unit(mrpp(view, goal, budgets[:1])[0]), Objective.of(view, goal)
    arrival = view.channel.best_guess.apply(direction)

    def fools(length: Tensor, rows: Tensor) -> Tensor:
        return objective[rows].margin(view.model.logits(view.frames[rows] + scaled(arrival[rows], length))) > 0

    least = _first_length(fools, divide(norm(view.frames), norm(arrival)), torch.arange(-30, 20, 0.5))
    return scaled(direction, torch.minimum(least * _PAST_THE_BOUNDARY, budgets.sqrt()))


def _at_the_threshold(view: View, goal: Goal, copies: int) -> Gradient:
    """A surrogate's gradient, read at a random carrier phase and at the level at which it starts to hear the frame.

    It learnt at the adversary's levels, not the sensor's, and far from its threshold its slope is mostly its own quirk.
    """
    shapes, objective = unit(view.frames), Objective.of(view, goal)

    def hears(length: Tensor, rows: Tensor) -> Tensor:
        return objective[rows].margin(view.model.logits(scaled(shapes[rows], length))) <= 0

    threshold = _first_length(hears, norm(view.frames), torch.arange(-60, 60, 3)).repeat(copies)

    def gradient(view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        channel = view.channel.best_guess
        gain = (threshold / norm(view.frames + channel.apply(sent))).nan_to_num(1, 1)
        moved = Gains(gain[:, None] * rotation(streams.fork("phase").uniform(1)), view.samples)
        view = replace(view, known_frames=moved.apply(view.frames), channel=KnownChannel(channel.then(moved)))
        return Usable()(view, objective, sent, streams)

    return gradient


def iterated(view: View, goal: Goal, budgets: Tensor, *, steps: int = 30) -> Tensor:
    """MRPP's step, taken again and again from where the last one led. It need not spend the whole budget.

    Steps shrink from half of the budget's length, or of the frame's if that is less, so no budget is too large.
    """
    turns, longest = view.turns(steps), reference_length(view).repeat(len(budgets))
    sizes = torch.logspace(math.log10(_FIRST_STEP), math.log10(_LAST_STEP), turns).tolist()
    gradient = _at_the_threshold(view, goal, len(budgets)) if view.model.is_surrogate else Usable()

    def step(budget: Tensor) -> Step:
        reach = torch.minimum(budget.sqrt(), longest)
        return lambda sent, read, turn: within_energy(sent + scaled(unit(read.slope), sizes[turn] * reach), budget)

    return iterate(view, goal, budgets, turns, step, lambda _: gradient, rescale=False)


def gated(attack: Callable[[View, Goal, Tensor], Tensor]) -> Attack:
    """The attack of an adversary that stays silent unless its model hears a signal in its own copy of the frame."""

    @wraps(attack)
    def behind_the_gate(view: View, goal: Goal, budgets: Tensor) -> Tensor:
        require(view.overheard is not None, "a gate listens to the adversary's copies. Pass them as `overheard`.")
        require(goal.target is not None, "a gate needs the class of an empty channel as the target.")
        assert view.overheard is not None
        assert goal.target is not None
        return attack(view, goal, budgets) * (view.model.logits(view.overheard).argmax(1) != goal.target)[:, None]

    return behind_the_gate
