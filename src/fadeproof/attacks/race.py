"""One race to the decision boundary: several runners a frame, of which those that fall behind drop out."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from fadeproof.attacks.boundary import MOMENTUM, Search, eased
from fadeproof.attacks.gradients import plain
from fadeproof.attacks.loop import Reading, climb
from fadeproof.attacks.objectives import Objective, Thresholded
from fadeproof.attacks.starts import Starts, by_frame
from fadeproof.attacks.view import View
from fadeproof.core.power import norm, unit

_SAME_PATH = 0.8  # the cosine between two runners' waveforms at which the longer drops out
_WORTH_GOING_ON = 0.988  # a runner stops when it cannot hope to beat its frame's best by this factor: 0.1 dB


class Course(NamedTuple):
    """After each stage, a runner drops out if its waveform is `behind` times as long as that of its frame's leader.

    The swing and slack of `Search.newton_step` ease from their first value to their last.
    """

    behind: tuple[float, ...]
    swing: tuple[float, float]
    slack: tuple[float, float]
    momentum: float = MOMENTUM
    stage_turns: int = 2
    aimed_stages: int = 1  # for this long, each runner keeps to the classes that it set out for


class Finish(NamedTuple):
    leader: Tensor  # where each frame's leader stands, or zero if none of its runners is left: (B, N)
    reached: Tensor  # the least length at which each runner met the boundary, or infinity: (R, B)


def race(view: View, objective: Objective, starts: Starts, course: Course, result: Search) -> Finish:
    """Run the course. `result` holds each frame's best so far, and remembers what beats it."""
    runners, longest = len(starts.sent), starts.longest.flatten()
    runner = longest.nonzero()[:, 0]  # start-major: frame = runner % frames
    sent = starts.sent.flatten(0, 1)[runner]
    search, reached = Search.starting(sent, longest[runner]), torch.full_like(starts.longest, torch.inf)
    stage_turns, turns = course.stage_turns, len(course.behind) * course.stage_turns

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        swing, slack = (eased(*ends, turn, turns) for ends in (course.swing, course.slack))
        return search.newton_step(sent, reading, swing, slack, course.momentum)

    def table(values: Tensor, absent: float) -> Tensor:
        return by_frame(values, runner, (runners, len(view)), absent)

    def lengths() -> Tensor:
        """Runners held at the same limit are equally long but for rounding, which must not decide between them."""
        handicap = 1 + 1e-4 * torch.arange(runners, device=sent.device)[:, None]
        return table(torch.minimum(norm(sent), search.best_length), torch.inf) * handicap

    for stage, behind in enumerate(course.behind):
        if not len(runner):
            break
        frame = runner % len(view)
        aim = objective[frame]
        aim = replace(aim, up=starts.aim.flatten(0, 1)[runner]) if stage < course.aimed_stages else aim
        sent = climb(view[frame], aim, plain, step, sent, range(stage * stage_turns, (stage + 1) * stage_turns))

        found = table(search.best_length, torch.inf)
        (shortest, winner), reached = found.min(0), reached.minimum(found)
        best, rise = (table(values, 0)[winner, view.rows] for values in (search.best, search.best_rise))
        result.remember(shortest.isfinite(), best, shortest, rise)

        stays = _contenders(table(unit(sent), 0), lengths(), result.best_length, behind).flatten()[runner]
        # A threshold's boundary curves round the frame, so more can be gained along it than its slope promises.
        is_hopeful = (search.hope < _WORTH_GOING_ON * result.best_length[frame]) | isinstance(objective, Thresholded)
        stays = (stays & is_hopeful).nonzero()[:, 0]
        runner, sent, search = runner[stays], sent[stays], search[stays]
    return Finish(table(sent, 0)[lengths().argmin(0), view.rows], reached)


def _contenders(directions: Tensor, lengths: Tensor, found: Tensor, behind: float) -> Tensor:
    """Which runners (R, B) are neither too far behind their frame's leader, nor on the path of a better runner."""
    place = lengths.argsort(dim=0, stable=True).argsort(0)
    parts = torch.view_as_real(directions).flatten(2)
    follows = (torch.einsum("rbn,sbn->rsb", parts, parts) > _SAME_PATH) & (place[:, None] > place)
    return (lengths <= behind * torch.minimum(lengths.amin(0), 1.05 * found)) & ~follows.any(1)
