"""For each frame, the waveform of least energy that changes the decision: min ||w|| such that margin(x + Hw) > 0."""

from functools import reduce

import torch
from torch import Tensor

from fadeproof.attacks.finishing import lengthen, shorter_of
from fadeproof.attacks.gradients import FromScores, sure_gradient
from fadeproof.attacks.laps import raced
from fadeproof.attacks.loop import Gradient
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.slow_search import (
    Try,
    bracketed,
    creeping,
    from_afar,
    is_far,
    longer_than,
    noise_start,
    overwriting,
)
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import norm

SOFTNESS = 0.1
_HARD = 0.8  # a frame is hard if it needs this share of its reference length


def least_power(view: View, goal: Goal) -> Tensor:
    """Waveforms (B, N) that flip the view's model through its best guess of the channel; zero where none was found.

    Frames that the fast search finds hard get a slower one, and a model whose gradients may mislead is also
    searched through its scores alone, so that a failed search is never mistaken for robustness.
    """
    objective, is_trusted = Objective.of(view, goal, SOFTNESS), view.model.trusted
    sent, from_scores = torch.zeros_like(view.frames), FromScores(max(24, 3 * view.samples // 16))

    def surest(rows: Tensor) -> Gradient:
        return sure_gradient(view[rows], objective[rows], sent[rows]) if is_trusted else from_scores

    def try_again(rows: Tensor, gradient: Gradient, turns: int, *tries: Try) -> None:
        sent[rows] = shorter_of(sent[rows], bracketed(view[rows], objective[rows], gradient, view.turns(turns), tries))

    def try_scores(rows: Tensor) -> None:
        try_again(rows, from_scores, 80, creeping(view[rows], view.turns(80)))

    def overwrite(rows: Tensor) -> list[Try]:
        starts = overwriting(view[rows], objective[rows], sent[rows])
        sent[rows] = shorter_of(sent[rows], shortest := reduce(shorter_of, starts))
        return [Try(start, swing=0.5) for start in (starts if is_trusted else [shortest])]  # scores are dear

    if view.model.copy is not None:
        found = raced(view, objective)
        sent = lengthen(view, objective, found.best, found.best_rise)
    # Bare decisions, which are scores of two values, tell so little that every frame needs the search from afar.
    if not is_trusted and len(view.model.logits(view.side.specimens).unique()) > 2:
        try_scores(view.rows)
    if len(rows := view.rows[is_far(view, objective, sent)]):
        tries = overwrite(rows)
        sent[rows] = shorter_of(sent[rows], from_afar(view[rows], goal, surest(rows), *tries))
    is_new = torch.ones_like(view.rows, dtype=torch.bool)  # whether overwriting has yet to see a success for a frame
    if is_trusted and len(rows := view.rows[longer_than(_HARD, view, sent)]):
        tries = overwrite(rows)
        is_new = norm(sent) == 0
        try_again(rows, surest(rows), 40, Try(noise_start(view[rows]), swing=0.7), *tries)
    # A target may be out of reach, but some wrong class never is.
    if is_trusted and goal.target is None and len(rows := view.rows[norm(sent) == 0]):
        try_scores(rows)
    if len(rows := view.rows[is_new & longer_than(_HARD, view, sent)]):
        tries = overwrite(rows)
        try_again(rows, surest(rows), 40, *tries)
    return sent
