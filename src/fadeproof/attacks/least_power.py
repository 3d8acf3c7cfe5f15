"""For each frame, the waveform of least energy that changes the decision: min ||w|| such that margin(x + Hw) > 0."""

import torch
from torch import Tensor

from fadeproof.attacks.boundary import Search, eased
from fadeproof.attacks.gradients import FromScores, plain
from fadeproof.attacks.loop import Gradient, Reading, climb
from fadeproof.attacks.objectives import Objective, Thresholded
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import divide, norm, scaled, unit

MAX_ARRIVED_PSR_DB = 60  # where a search gives up

SOFTNESS = 0.1
_MAX_RIVALS = 32  # classes whose boundaries are linearised at the start
_RUNNERS = 3  # rival classes raced for each frame
_TOO_FAR = 2.0  # a rival whose linearised boundary is this many times as far as one already reached does not start
_JITTER = 1.5
_STAGE_TURNS = 2
_HEATS = 2  # the stages in which each runner keeps to its own rival
# After each stage, a runner drops out if its waveform is this many times as long as that of its frame's leader.
_BEHIND = (2.0, 1.6, 1.45, 1.35, 1.27, 1.2, 1.14, 1.09, 1.05, 1.02, 1.0, 1.0)
_SAME_PATH = 0.85  # the cosine between two runners' waveforms at which the longer drops out
_WORTH_GOING_ON = 0.988  # a runner stops when it cannot hope to beat its frame's best by this factor
_OVERSHOOTS = (0.001, 0.005, 0.02, 0.06, 0.2, 0.5, 1.0)
_SAFE_MARGIN = 1e-6  # relative: above the rounding that another batch size changes


def least_power(view: View, goal: Goal) -> Tensor:
    """Waveforms (B, N) that flip the view's model through its best guess of the channel; zero where none was found.

    Frames that the fast search finds hard get a slower one, and a model whose gradients may mislead is also
    searched through its scores alone, so that a failed search is never mistaken for robustness.
    """
    objective = Objective.of(view, goal, SOFTNESS)
    sent = torch.zeros_like(view.frames)

    def try_again(rows: Tensor, gradient: Gradient, turns: int, swing: float) -> None:
        if len(rows):
            sent[rows] = shorter_of(
                sent[rows], bracket(view[rows], objective[rows], gradient, view.turns(turns), swing)
            )

    if view.model.copy is not None:
        boundaries = _linearise(view, objective)
        for lap in range(view.turns(1)):  # a longer race gains little: what is left to find lies in other basins
            search = _race(view, objective, *boundaries, lap)
            sent = shorter_of(sent, lengthen(view, objective, search.best, search.best_rise))
    if view.model.trusted:
        try_again(view.rows[(norm(sent) == 0) | (norm(sent) > 0.8 * reference_length(view))], plain, 40, 0.7)
    if not view.model.trusted or goal.target is None:  # a target may be out of reach, but some wrong class never is
        try_again(
            view.rows[(norm(sent) == 0) | (not view.model.trusted)],
            FromScores(max(24, 3 * view.samples // 16)),
            80,
            0.3,
        )
    return sent


def reference_length(view: View) -> Tensor:
    """The length of a white waveform that arrives as strong as the frame: (B,)."""
    return divide(norm(view.frames), view.channel.best_guess.mean_gain().sqrt())


def shorter_of(first: Tensor, second: Tensor) -> Tensor:
    """Of two successful waveforms a frame, the shorter. Zero stands for a failed search."""
    takes_second = (norm(first) == 0) | ((norm(second) > 0) & (norm(second) < norm(first)))
    return torch.where(takes_second[:, None], second, first)


def _race(view: View, objective: Objective, rivals: Tensor, directions: Tensor, distances: Tensor, lap: int) -> Search:
    """Race rival classes for a few turns, then refine each frame's winner.

    The first lap takes the likeliest rivals. Later ones take the rest in turn, from starts that are partly random.
    """
    reference = reference_length(view)
    longest = reference * 10 ** (MAX_ARRIVED_PSR_DB / 20)
    distances = distances.minimum(longest)

    # The nearest linearised boundary is the answer for a linear model, and for a frame very near a boundary.
    sent = scaled(directions[0], distances[0])
    result = Search.starting(sent, longest)
    climb(view, objective, plain, lambda w, reading, _: result.newton_step(w, reading, 0, 0), sent, range(1))

    runners = min(_RUNNERS, len(rivals))
    taken = [(lap * runners + k) % len(rivals) for k in range(runners)]
    rivals, directions, distances = rivals[taken], directions[taken], distances[taken]
    if lap:
        jitter = view.streams.fork("lap", lap).repeat(runners).complex_normal(view.samples)
        directions = unit(directions + _JITTER * unit(jitter).unflatten(0, (runners, -1)))
    runner = torch.arange(runners * len(view), device=sent.device)  # rival-major: frame = runner % frames
    sent = scaled(directions, torch.minimum(0.5 * distances, 0.08 * reference)).flatten(0, 1)
    search = Search.starting(sent, longest.repeat(runners))
    starts = ((distances <= _TOO_FAR * result.best_length) | bool(lap)).flatten().nonzero()[:, 0]
    runner, sent, search = runner[starts], sent[starts], search[starts]
    stage_turns = max(1, round(_STAGE_TURNS * min(1, view.effort)))
    heat_turns, final_turns = _HEATS * stage_turns, (len(_BEHIND) - _HEATS) * stage_turns

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        if (turn := turn - heat_turns) < 0:
            return search.newton_step(sent, reading, 0.47, 0.13)
        return search.newton_step(sent, reading, eased(0.8, 0.08, turn, final_turns), eased(0.13, 0, turn, final_turns))

    def by_frame(values: Tensor, absent: float) -> Tensor:
        """The runners' values as (runners, frames, ...)."""
        table = values.new_full((runners * len(view), *values.shape[1:]), absent).index_copy_(0, runner, values)
        return table.unflatten(0, (runners, -1))

    for stage, behind in enumerate(_BEHIND):
        if not len(runner):
            break
        frame = runner % len(view)
        aim = objective[frame].towards(rivals.flatten()[runner]) if stage < _HEATS and runners > 1 else objective[frame]
        sent = climb(view[frame], aim, plain, step, sent, range(stage * stage_turns, (stage + 1) * stage_turns))

        shortest, leader = by_frame(search.best_length, torch.inf).min(0)
        best, rise = (by_frame(values, 0)[leader, view.rows] for values in (search.best, search.best_rise))
        result.remember(shortest.isfinite(), best, shortest, rise)

        lengths = by_frame(torch.minimum(norm(sent), search.best_length), torch.inf)
        paths = unit(sent) * search.best_length.isfinite()[:, None]  # all paths look alike far from the boundary
        stays = _contenders(by_frame(paths, 0), lengths, result.best_length, behind).flatten()[runner]
        # A threshold's boundary curves round the frame, so more can be gained along it than its slope promises.
        is_hopeful = (search.hope < _WORTH_GOING_ON * result.best_length[frame]) | isinstance(objective, Thresholded)
        stays = (stays & is_hopeful).nonzero()[:, 0]
        runner, sent, search = runner[stays], sent[stays], search[stays]
    return result


def _contenders(directions: Tensor, lengths: Tensor, found: Tensor, behind: float) -> Tensor:
    """Which runners (R, B) are neither too far behind their frame's leader, nor on the path of a better runner."""
    # Runners held at the same limit are equally long but for rounding, which must not decide between them.
    lengths = lengths * (1 + 1e-4 * torch.arange(len(lengths), device=lengths.device)[:, None])
    place = lengths.argsort(dim=0, stable=True).argsort(0)
    parts = torch.view_as_real(directions).flatten(2)
    follows = (torch.einsum("rbn,sbn->rsb", parts, parts) > _SAME_PATH) & (place[:, None] > place)
    return (lengths <= behind * torch.minimum(lengths.amin(0), 1.05 * found)) & ~follows.any(1)


def _linearise(view: View, objective: Objective) -> tuple[Tensor, Tensor, Tensor]:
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


def bracket(view: View, objective: Objective, gradient: Gradient, turns: int, swing: float) -> Tensor:
    """A slow search from a random start, which needs no more than a rough gradient."""
    reference = reference_length(view)
    sent = scaled(unit(view.streams.fork("restart").complex_normal(view.samples)), 0.03 * reference)
    search = Search.starting(sent, reference * 10 ** (MAX_ARRIVED_PSR_DB / 20))

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        return search.bracketing_step(
            sent, reading, eased(swing, swing / 6, turn, turns), eased(0.2, 0.02, turn, turns)
        )

    climb(view, objective, gradient, step, sent, range(turns))
    return lengthen(view, objective, search.best, search.best_rise)


def lengthen(view: View, objective: Objective, sent: Tensor, rise: Tensor) -> Tensor:
    """Rescale each waveform until the untouched model flips with a small margin; zero where it never does.

    `rise` is ∂margin / ∂length, or zero if unknown. With it, a Newton step also takes back what the copy overshot.
    """
    receivers = list(zip((view, *view.others), (objective, *objective.others), strict=True))
    arrivals, slope = [own.channel.best_guess.apply(sent) for own, _ in receivers], rise * norm(sent)
    swing = slope * divide(norm(view.frames), norm(arrivals[0]))  # the margin moved by a change as large as the frame
    factor, accepted = torch.ones_like(rise), torch.zeros_like(rise)
    rows = view.rows[norm(sent) > 0]
    for attempt, overshoot in enumerate(_OVERSHOOTS):
        if not len(rows):
            break
        spare = torch.full_like(factor[rows], torch.inf)  # the margin beyond what is safe
        for (own, aim), arrived in zip(receivers, arrivals, strict=True):
            logits = own.model.unsaturated_logits(own.frames[rows] + scaled(arrived[rows], factor[rows]))
            safe = _SAFE_MARGIN * (logits.topk(2).values.abs().amax(1) + swing[rows] / 4)
            spare = torch.minimum(spare, aim[rows].margin(logits) - safe)
        accepted[rows] = torch.where(spare > 0, factor[rows], accepted[rows])
        shortfall = torch.where(slope[rows] > 0, (safe / 2 - spare) / slope[rows], 0).clamp(-0.5, 0.03 + 4 * overshoot)
        factor[rows] = (factor[rows] + shortfall) * (1 + overshoot)
        # A waveform that flipped at once gets one try at being shorter, if that is worth a model call.
        rows = rows[(accepted[rows] == 0) | ((factor[rows] < 0.997 * accepted[rows]) & (attempt == 0))]
    return scaled(sent, accepted)
