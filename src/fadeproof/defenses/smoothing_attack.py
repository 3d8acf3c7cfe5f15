"""The least power found that changes a smoothed receiver's decision, by an adversary who knows all but the noise."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fadeproof.attacks.boundary import eased
from fadeproof.attacks.gradients import Usable, of_copies
from fadeproof.attacks.loop import Reading, climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.view import Goal, KnownChannel, View
from fadeproof.channels import Identity
from fadeproof.core.power import divide, inner, norm, scaled, unit
from fadeproof.core.seeds import Streams
from fadeproof.defenses.smoothing import ABSTAINED, Smoothed

_TURNS, _COPIES = 32, 8
_JUDGING_VOTES = 1000
_AIMED_LEAD = 0.2  # of the votes: enough for the judge to tell
_LENGTHENINGS = (1, 1.04, 1.1, 1.2, 1.5, 2, 4, 10)


@dataclass(frozen=True)
class OverNoise:
    """The mean gradient over copies with the smoothing's noise. The margin is the lead in their share of the votes."""

    smoothed: Smoothed

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        channel, rows, streams = view.channel.best_guess, view.rows.repeat(_COPIES), streams.repeat(_COPIES)
        arrived = channel.apply(sent)
        received = view.frames + arrived
        # Noise after a gain control is noise before it, in proportion to what is received.
        level = divide(norm(received), norm(self.smoothed.levelled(received)))
        noisy = view.frames[rows] + scaled(self.smoothed.noise(streams, view.samples), level[rows])
        at_receiver = replace(
            view[rows], known_frames=noisy, channel=KnownChannel(Identity().draw(streams, view.samples))
        )
        reading = Usable(probes=4)(at_receiver, objective[rows], arrived[rows], streams)
        slopes, values, margins = of_copies(reading, _COPIES)
        slope = slopes.mean(0)
        if self.smoothed.has_gain_control:  # which undoes any step along what is received
            slope = slope - scaled(unit(received), inner(unit(received), slope))
        return Reading(channel.adjoint(slope), values.mean(0), margins.sign().mean(0))


def _planned(smoothed: Smoothed, view: View, goal: Goal) -> Tensor:
    """Waveforms (B, N) a little past the point where the votes turn.

    Each turn meets fresh noise, so nothing is fitted to one draw of it. The direction swings towards the gradient, and
    the length grows or shrinks with the votes, both by less and less.
    """
    objective, gradient, turns = Objective.of(view, goal), OverNoise(smoothed), view.turns(_TURNS)
    channel = view.channel.best_guess
    direction = unit(gradient(view, objective, torch.zeros_like(view.frames), view.streams.fork("aim")).slope)
    direction = unit(direction + 0.01 * unit(view.streams.fork("start").complex_normal(view.samples)))
    level = norm(view.frames) / norm(smoothed.levelled(view.frames))
    start = scaled(direction, divide(3 * smoothed.sigma * level, norm(channel.apply(direction))))

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        swing, stride = eased(0.8, 0.08, turn, turns), eased(0.3, 0.02, turn, turns)
        length = norm(sent) * (stride * (_AIMED_LEAD - reading.margin)).exp()
        return scaled(unit(unit(sent) + swing * unit(reading.slope)), length)

    return climb(view, objective, gradient, step, start, range(turns))


def attack(smoothed: Smoothed, view: View, judging: Streams) -> tuple[Tensor, Tensor]:
    """For an exact view, waveforms (B, N) that change the decision, or zero; and the decisions (B,) that they bring.

    Each is lengthened until votes from the `judging` streams, which the search never met, show that it works. An
    abstention is no success, and the tries share the risk that the confidence allows.
    """
    goal, risk = Goal(rule=smoothed.rule), max(2e-12, (1 - smoothed.confidence) / len(_LENGTHENINGS))
    sent, judge = _planned(smoothed, view, goal), replace(smoothed, votes=_JUDGING_VOTES, confidence=1 - risk)
    arrived, rows = view.channel.best_guess.apply(sent), view.rows
    factors, decisions = torch.zeros_like(view.reference_energy), view.labels.clone()
    for factor in _LENGTHENINGS:
        if len(rows):
            found = judge.decide(view.frames[rows] + factor * arrived[rows], judging[rows].fork(factor))
            works = (found != ABSTAINED) & goal.is_met(found, view.labels[rows])
            factors[rows[works]], decisions[rows[works]] = factor, found[works]
            rows = rows[~works]
    return scaled(sent, factors), decisions
