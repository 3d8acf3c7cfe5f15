"""The fast least-power search: several runners a frame make for the boundary, and those that fall behind drop out."""

from typing import NamedTuple

import torch
from torch import Tensor

from fadeproof.attacks.boundary import Search, eased
from fadeproof.attacks.gradients import plain
from fadeproof.attacks.loop import Reading, climb
from fadeproof.attacks.objectives import Objective, Thresholded
from fadeproof.attacks.view import View
from fadeproof.core.power import divide, inner, norm, scaled, to_db, unit

MAX_ARRIVED_PSR_DB = 60  # where a search gives up


class _Start(NamedTuple):
    """A runner sets out along sign·d + jitter·(a random direction), where d leads to the `rank`-th rival class.

    It runs only if the cosine between the gradients at the frame and at the nearest linearised boundary is below
    `bent`: where the model is nearly linear, there is no other basin to find.
    """

    rank: int
    sign: int
    jitter: float
    bent: float


# The best basin is often on the far side of the frame, as a feature that is a power ignores the sign.
_STARTS = (_Start(0, 1, 0, 2), _Start(1, 1, 0, 2), _Start(0, -1, 0, 0.6), _Start(2, 1, 1.5, 0.8), _Start(1, -1, 1, 0.5))
_LAP_JITTER = 1.5
_MAX_RIVALS = 32  # classes whose boundaries are linearised at the start
_TOO_FAR = 2.0  # a rival whose linearised boundary is this many times as far as one already reached does not start
_STAGE_TURNS = 2  # in the first stage, each runner keeps to its own rival
# After each stage, a runner drops out if its waveform is this many times as long as that of its frame's leader.
_BRISK = (2.1, 1.62, 1.3, 1.15, 1.07, 1.03, 1.0, 1.0)
_PATIENT = (3.0, 2.2, 1.7, 1.4, 1.2, 1.11, 1.05, 1.02, 1.0, 1.0)  # worth 0.1 dB on recurrent and hardened networks
_SAME_PATH = 0.85  # the cosine between two runners' waveforms at which the longer drops out
_WORTH_GOING_ON = 0.988  # a runner stops when it cannot hope to beat its frame's best by this factor: 0.1 dB


def reference_length(view: View) -> Tensor:
    """The length of a white waveform that arrives as strong as the frame: (B,)."""
    return divide(norm(view.frames), view.channel.best_guess.mean_gain().sqrt())


def race(
    view: View, objective: Objective, rivals: Tensor, directions: Tensor, distances: Tensor, lap: int
) -> tuple[Search, Tensor]:
    """Race rival classes for a few turns, then refine each frame's winner.

    The first lap takes the likeliest rivals. Later ones take the rest in turn, from starts that are more random.
    Also returns each frame's luck: the dB by which its best beats the runners that set out along a gradient.
    """
    reference = reference_length(view)
    longest = reference * 10 ** (MAX_ARRIVED_PSR_DB / 20)
    distances = distances.minimum(longest)

    # The nearest linearised boundary is the answer for a linear model, and for a frame very near a boundary.
    sent = scaled(directions[0], distances[0])
    result = Search.starting(sent, longest)
    reading = plain(view, objective, sent, view.streams)
    result.newton_step(sent, reading, 0, 0)
    straightness = inner(unit(reading.slope), directions[0])

    starts = [start for start in _STARTS if start.rank < len(rivals) or start.jitter]
    runners, taken = len(starts), [(3 * lap + start.rank) % len(rivals) for start in starts]
    _, sign, jitter, bent = reference.new_tensor(starts).T[..., None]
    noise = unit(view.streams.fork("lap", lap).repeat(runners).complex_normal(view.samples)).unflatten(0, (runners, -1))
    directions = unit(scaled(directions[taken], sign) + scaled(noise, jitter + _LAP_JITTER * bool(lap)))
    has_choice, rivals, distances = len(rivals) > 1, rivals[taken], distances[taken]
    sent = scaled(directions, torch.minimum(0.65 * distances, 0.065 * reference)).flatten(0, 1)
    runs = ((distances <= _TOO_FAR * result.best_length) & (straightness < bent)) | bool(lap)
    runner = runs.flatten().nonzero()[:, 0]  # start-major: frame = runner % frames
    sent, search = sent[runner], Search.starting(sent[runner], longest.repeat(runners)[runner])
    stage_turns = max(1, round(_STAGE_TURNS * min(1, view.effort)))
    stages = _PATIENT if lap > 1 or (view.model.copy and view.model.copy.is_recurrent) else _BRISK
    final_turns = (len(stages) - 1) * stage_turns

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        if (turn := turn - stage_turns) < 0:
            return search.newton_step(sent, reading, 0.55, 0.13)
        return search.newton_step(
            sent, reading, eased(0.75, 0.11, turn, final_turns), eased(0.13, 0, turn, final_turns)
        )

    def by_frame(values: Tensor, absent: float) -> Tensor:
        """The runners' values as (runners, frames, ...)."""
        table = values.new_full((runners * len(view), *values.shape[1:]), absent).index_copy_(0, runner, values)
        return table.unflatten(0, (runners, -1))

    is_tame, tame = (sign > 0) & (jitter == 0), result.best_length
    for stage, behind in enumerate(stages):
        if not len(runner):
            break
        frame = runner % len(view)
        aim = objective[frame].towards(rivals.flatten()[runner]) if has_choice and not stage else objective[frame]
        sent = climb(view[frame], aim, plain, step, sent, range(stage * stage_turns, (stage + 1) * stage_turns))

        reached = by_frame(search.best_length, torch.inf)
        (shortest, leader), tame = reached.min(0), tame.minimum(reached.masked_fill(~is_tame, torch.inf).amin(0))
        best, rise = (by_frame(values, 0)[leader, view.rows] for values in (search.best, search.best_rise))
        result.remember(shortest.isfinite(), best, shortest, rise)

        lengths = by_frame(torch.minimum(norm(sent), search.best_length), torch.inf)
        paths = unit(sent) * search.best_length.isfinite()[:, None]  # all paths look alike far from the boundary
        stays = _contenders(by_frame(paths, 0), lengths, result.best_length, behind).flatten()[runner]
        # A threshold's boundary curves round the frame, so more can be gained along it than its slope promises.
        is_hopeful = (search.hope < _WORTH_GOING_ON * result.best_length[frame]) | isinstance(objective, Thresholded)
        stays = (stays & is_hopeful).nonzero()[:, 0]
        runner, sent, search = runner[stays], sent[stays], search[stays]
    return result, (2 * to_db(tame / result.best_length)).nan_to_num(0)


def _contenders(directions: Tensor, lengths: Tensor, found: Tensor, behind: float) -> Tensor:
    """Which runners (R, B) are neither too far behind their frame's leader, nor on the path of a better runner."""
    # Runners held at the same limit are equally long but for rounding, which must not decide between them.
    lengths = lengths * (1 + 1e-4 * torch.arange(len(lengths), device=lengths.device)[:, None])
    place = lengths.argsort(dim=0, stable=True).argsort(0)
    parts = torch.view_as_real(directions).flatten(2)
    follows = (torch.einsum("rbn,sbn->rsb", parts, parts) > _SAME_PATH) & (place[:, None] > place)
    return (lengths <= behind * torch.minimum(lengths.amin(0), 1.05 * found)) & ~follows.any(1)


def linearise(view: View, objective: Objective) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame's wanted classes (R, B), with the unit directions (R, B, N) and distances (R, B) of their boundaries.

    The nearest boundary comes first. After it the order alternates between nearest and highest-scoring.
    """
    count = min(_MAX_RIVALS, int(objective.wanted.sum(1).max()))

    def highest(logits: Tensor, wanted: Tensor) -> Tensor:
        scores, classes = logits.masked_fill(~wanted, -torch.inf).topk(count)
        return classes.where(scores > -torch.inf, classes[:, :1]).T  # a frame with fewer rivals repeats its first

    def weigh(logits: Tensor, rows: slice) -> Tensor:
        return torch.stack(
            [objective[rows].towards(r).weights(logits) for r in highest(logits, objective.wanted[rows])]
        )

    logits, slopes = view.model.gradients(view.frames, weigh)
    rivals, slopes = highest(logits, objective.wanted), view.channel.best_guess.adjoint(slopes)
    shortfall = -torch.stack([objective.towards(rival).value(logits) for rival in rivals])
    # The copy may already call a frame wrong that the original gets right, by a hair.
    distances = (torch.where(shortfall > 0, shortfall, 1e-4 * logits.std(1)) / norm(slopes)).nan_to_num(
        torch.inf, torch.inf
    )
    by_score = torch.arange(count, device=logits.device)[:, None]
    order = (torch.minimum(by_score, distances.argsort(0).argsort(0) - 0.5) + 0.01 * by_score).argsort(0)
    return rivals[order, view.rows], unit(slopes)[order, view.rows], distances[order, view.rows]
