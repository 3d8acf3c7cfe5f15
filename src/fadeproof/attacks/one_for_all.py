"""Attacks that need no sight of the frame: one waveform for all, learnt from side frames."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from fadeproof.attacks import jammers
from fadeproof.attacks.boundary import eased
from fadeproof.attacks.gradients import OverSideFrames, Usable
from fadeproof.attacks.loop import climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.plans import planned_budgets
from fadeproof.attacks.starts import reference_length
from fadeproof.attacks.steps import OnTheSphere
from fadeproof.attacks.view import Goal, View
from fadeproof.core.errors import require
from fadeproof.core.power import scaled, to_db, unit, with_energy

_TRIAL_FRAMES = 512  # on which candidate waveforms are compared
_STARTS, _STARTS_FOR_A_TARGET = 2, 6  # of each jammer
_MOST_AIMS = 32
_BATCH = 64
_TURNS = 80
_PLANS_EACH_WAY = 2  # that are always adapted, from the first
_SETTLED = 0.1  # past those, a waveform this near no or full success is only rescaled


def pca(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """The first singular vector of the side frames' unit gradients (Sadeghi and Larsson, 2019), in its better sign."""
    levels_db = view.levels_db(budgets)

    def learn() -> Tensor:
        side, objective = _side_view(view, goal)
        slopes = unit(Usable()(side, objective, torch.zeros_like(side.frames), side.streams).slope)
        vector = torch.linalg.svd(torch.view_as_real(slopes).flatten(1), full_matrices=False).Vh[0]
        signs = torch.view_as_complex(torch.stack([vector, -vector]).unflatten(1, (-1, 2)))
        return signs[torch.stack([_success(side, objective, signs, level).argmax() for level in levels_db])]

    return _sent(view, view.side.once(("pca", goal, *levels_db), learn), budgets)


def universal(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """A waveform trained over side frames, channel draws and whatever of the timing is unknown."""
    levels_db = view.levels_db(budgets)
    key = "universal", view.model.trusted, goal, *levels_db  # `query` has the same side, but no gradients
    return _sent(view, view.side.once(key, partial(_train, view, goal, levels_db)), budgets)


def shared_start(view: View, goal: Goal, budgets: Tensor) -> Tensor | None:
    """`universal` for the first receiver, learnt from the specimens; None if its model takes them all for the target.

    One frame's noisy gradients seldom find the loud waveform that all the frames' together do.
    """
    own = replace(view, side=view.side.once("of specimens", view.side.of_specimens), others=())
    goal = replace(goal, attacked=None)
    return universal(own, goal, budgets) if goal.covers(own.of_side().labels).any() else None


def _sent(view: View, waveforms: Tensor, budgets: Tensor) -> Tensor:
    """One waveform a budget (budgets, N) for every frame, matched to its channel where that is known."""
    return with_energy(view.channel.best_guess.adjoint(waveforms[:, None].expand(-1, len(view), -1)), budgets)


def _side_view(view: View, goal: Goal, softness: float | None = None) -> tuple[View, Objective]:
    side = view.of_side()
    side = side[side.rows[goal.covers(side.labels)]]
    require(len(side), "the model takes none of the side frames for a class to attack.")
    return side, Objective.of(side, goal, softness)


def _success(side: View, objective: Objective, waveforms: Tensor, level_db: float) -> Tensor:
    """The share of side frames that each unit waveform (W, N) fools at this budget, all on the same draws: (W,)."""
    streams = side.streams[:1].fork("trial").repeat(side.turns(_TRIAL_FRAMES))
    rows = streams.integers(len(side))[:, 0]
    drawn = side[rows].drawn(streams)
    sent = scaled(waveforms[:, None], (drawn.reference_energy * 10 ** (level_db / 10)).sqrt())
    logits = side.model.logits((drawn.frames + drawn.channel.best_guess.apply(sent)).flatten(0, 1))
    return (objective[rows].margin(logits.unflatten(0, sent.shape[:2])) > 0).float().mean(1)


def _train(view: View, goal: Goal, levels_db: list[float]) -> Tensor:
    """Unit waveforms (budgets, N). Starts race near half success, and the winner is adapted to other budgets."""
    side, objective = _side_view(view, goal, softness=0.1)
    plans = planned_budgets(levels_db)
    plans_db = [levels_db[planned] for planned, _ in plans]

    def refine(waveforms: Tensor, plan: int, share: float, gradient: OverSideFrames) -> Tensor:
        turns = side.turns(share * _TURNS)
        budget = side.reference_energy.new_full((len(waveforms),), 10 ** (plans_db[plan] / 10))
        step = OnTheSphere(budget, partial(eased, 0.4, 0.03, turns=turns), momentum=0.6)
        start, fresh = with_energy(waveforms, budget), side.forked("plan", plan, gradient.batch)
        return unit(climb(fresh, objective, gradient, step, start, range(turns)))

    starts, aims = _starts(side, goal)
    # Noise may never fool the attacked classes, so it only moves the race down. A target may need the loudest plan.
    first = _overwriting_plan(side, plans_db) if goal.target is None else len(plans) - 1
    while first and _success(side, objective, starts[:1], plans_db[first]) > 0.55:
        first -= 1
    raced = refine(starts, first, 0.4, OverSideFrames(_BATCH // 2, aims))
    leader = _success(side, objective, raced, plans_db[first]).argmax()[None]
    gradient = OverSideFrames(_BATCH, None if aims is None else aims[leader])
    winner = refine(raced[leader], first, 1, gradient)
    waveforms = winner.repeat(len(levels_db), 1)
    for outwards, end in (range(first + 1, len(plans)), 1), (range(first - 1, -1, -1), 0):
        current, is_settled = winner, False
        for distance, plan in enumerate(outwards, 1):
            if not is_settled:
                current = refine(current, plan, 0.4, gradient)
                if _PLANS_EACH_WAY <= distance < len(outwards) and not goal.is_choosy:
                    is_settled = abs(float(_success(side, objective, current, plans_db[plan])) - end) < _SETTLED
            waveforms[plans[plan][1]] = current
    return waveforms


def _starts(side: View, goal: Goal) -> tuple[Tensor, Tensor | None]:
    """The jammers' waveforms (W, N), so that training can only add to them; and each one's class (W,), if it has one.

    Left to itself, a start makes for the nearest wrong class, of which the model may never be sure enough.
    """
    count, aims = _STARTS if goal.target is None else _STARTS_FOR_A_TARGET, None
    if goal.needs_any_sure_class:
        count = min(max(_STARTS_FOR_A_TARGET, side.model.classes), _MOST_AIMS)
        aims = (torch.arange(count, device=side.labels.device) % side.model.classes).repeat(2)
    few, ones = replace(side, streams=side.streams[:1].repeat(count)), side.reference_energy.new_ones(1, count)
    return torch.cat([jammers.shaped_noise(few, goal, ones)[0], jammers.tone(few, goal, ones)[0]]), aims


def _overwriting_plan(side: View, plans_db: list[float]) -> int:
    """The first plan whose waveform arrives as strong as a frame, or else the last."""
    level_db = float(to_db(reference_length(side).square() / side.reference_energy).median())
    return min(bisect_left(plans_db, level_db - 1), len(plans_db) - 1)
