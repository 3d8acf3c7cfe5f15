"""Which frames need no plan at a budget: those far out of its reach, and those that it already fools for sure."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from fadeproof.attacks.gradients import OverDraws
from fadeproof.attacks.laps import sprint
from fadeproof.attacks.least_power import SOFTNESS
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.starts import reference_length
from fadeproof.attacks.view import Goal, KnownChannel, View
from fadeproof.core.power import energy, with_energy

_LUCKIEST_OF = 8  # draws of the channel
_SPRINT_EFFORT = 0.4
_HIGHEST_FLOOR = 0.01  # of the reference energy; further out, a sprint can overshoot by 10 dB
_SURE = 3.0  # standard deviations of the margin, times an effort over 1


class Scouted(NamedTuple):
    sent: Tensor  # what fools each frame through a known channel, or zero: (B, N)
    floor: Tensor  # the energy under which not knowing the channel is hopeless, or zero if none is known: (B,)


def scout(view: View, goal: Goal, least_budget: Tensor) -> Scouted:
    """What each frame needs through a lucky channel that is known. Not knowing the channel can only cost more.

    Flat scores would be no such evidence, as some frames stand at the edge of a cliff.
    """
    highest = _HIGHEST_FLOOR * reference_length(view).square()
    if view.others or view.model.is_random or not view.model.trusted or torch.all(least_budget >= highest):
        return Scouted(torch.zeros_like(view.frames), torch.zeros_like(highest))
    draws = view.channel[view.rows.repeat(_LUCKIEST_OF)].draw(view.streams.fork("luck").repeat(_LUCKIEST_OF))
    luckiest = draws.mean_gain().unflatten(0, (_LUCKIEST_OF, -1)).argmax(0)
    lucky = replace(view, channel=KnownChannel(draws[luckiest * len(view) + view.rows]), effort=_SPRINT_EFFORT)
    sent = sprint(lucky, Objective.of(view, goal, SOFTNESS)).best
    return Scouted(sent, energy(sent).minimum(highest) * (least_budget < highest) / max(1, view.effort))


def unsure_rows(view: View, objective: Objective, sent: Tensor, budgets: Tensor, draws: int) -> Tensor:
    """The rows for which `sent` (B, N) may miss at the least or the most of `budgets` (budgets, B).

    Each gets this many draws of what is unknown, unless the first is a miss.
    """
    sure = view.rows
    for end in sorted({0, len(budgets) - 1}):
        waveforms, margins = with_energy(sent, budgets[end]), sent.real.new_zeros(draws, len(view))
        for first, last in (0, 1), (1, draws):
            if len(sure):
                streams = view.streams[sure].fork("sure", end, first)
                reading = OverDraws(last - first).each(view[sure], objective[sure], waveforms[sure], streams)
                margins[first:last, sure] = reading.margin
                doubt = _SURE * max(1, view.effort) * margins[:, sure].std(0) if first else 0
                sure = sure[margins[:last, sure].mean(0) > doubt]
    return view.rows[~torch.isin(view.rows, sure)]
