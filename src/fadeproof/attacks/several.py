"""One waveform of least energy that fools several receivers, each through its own channel."""

from dataclasses import replace

import torch
from torch import Tensor

from fadeproof.attacks.boundary import Search, eased
from fadeproof.attacks.finishing import lengthen, shorter_of
from fadeproof.attacks.gradients import Usable
from fadeproof.attacks.half_spaces import nearest
from fadeproof.attacks.least_power import SOFTNESS, least_power
from fadeproof.attacks.loop import Reading, climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.slow_search import Try, bracketed, creeping, from_afar, is_far
from fadeproof.attacks.starts import reference_length
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import energy, norm, scaled, unit

_TURNS = 48
_AT_ODDS = 1.5  # times the energy that the hardest receiver needs alone
_PAST = 1.5  # times the length of one receiver's own waveform


def least_power_for_all(view: View, goal: Goal) -> Tensor:
    """min ||w|| such that every receiver's margin(x + Hw) > 0: waveforms (B, N), zero where none was found.

    Each receiver's own least-power waveform marks a half-space. The search starts at the nearest point in all of
    them, which is the answer for linear receivers of two classes.
    """
    objective = Objective.of(view, goal, SOFTNESS)
    receivers = view, *view.others
    alone = torch.stack([least_power(replace(own, others=()), goal) for own in receivers])
    sent = _slid(view, objective, scaled(unit(alone), nearest(unit(alone), norm(alone))).sum(0))
    # Where the receivers' nearest classes pull against each other, other classes may be cheaper.
    at_odds = _AT_ODDS * energy(alone).amax(0)
    for start in _PAST * alone if any(own.model.classes > 2 for own in receivers) else ():
        if len(rows := view.rows[(norm(sent) == 0) | (energy(sent) > at_odds)]):
            sent[rows] = shorter_of(sent[rows], _slid(view[rows], objective[rows], start[rows]))
    if len(rows := view.rows[is_far(view, objective, sent)]):
        together = Try(alone[:, rows].sum(0), swing=0.3, growth=1.03)
        sent[rows] = shorter_of(sent[rows], from_afar(view[rows], goal, Usable(), together))
    rows = view.rows[(norm(sent) == 0) | (not all(own.model.trusted for own in receivers))]
    if len(rows):
        tries = [creeping(view[rows], view.turns(80))]
        sent[rows] = shorter_of(sent[rows], bracketed(view[rows], objective[rows], Usable(), view.turns(80), tries))
    return sent


def _slid(view: View, objective: Objective, sent: Tensor) -> Tensor:
    """The shortest success (B, N), or zero, on the way from `sent` along the receivers' joint boundary."""
    reference, turns = reference_length(view), view.turns(_TURNS)
    search = Search.starting(sent, 1e3 * torch.maximum(reference, norm(sent)))

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        return search.newton_step(sent, reading, eased(0.7, 0.1, turn, turns), eased(0.13, 0.01, turn, turns))

    climb(view, objective, Usable(), step, sent, range(turns))
    return lengthen(view, objective, search.best, torch.zeros_like(reference))
