"""For each frame, the waveform of least energy that changes the decision: min ||w|| such that margin(x + Hw) > 0."""

import torch
from torch import Tensor

from fadeproof.attacks.boundary import Search, eased
from fadeproof.attacks.gradients import FromScores, verified
from fadeproof.attacks.laps import raced
from fadeproof.attacks.loop import Gradient, Reading, climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.starts import longest_length, reference_length
from fadeproof.attacks.view import Goal, View
from fadeproof.core.power import divide, energy, norm, scaled, unit, with_energy

SOFTNESS = 0.1
_SUBSTITUTE_SHARE = 0.25  # of the frame's energy
_REGULARISERS = (0.5, 0.15, 0.04, 0.01, 1e-3, 1e-5)  # of the channel's mean gain
_OVERSHOOTS = (0.001, 0.005, 0.02, 0.06, 0.2, 0.5, 1.0)
_LEAP = 2e-3  # of the frame's length
_SAFE_MARGIN = 1e-6  # relative: above the rounding that another batch size changes


def least_power(view: View, goal: Goal) -> Tensor:
    """Waveforms (B, N) that flip the view's model through its best guess of the channel; zero where none was found.

    Frames that the fast search finds hard get a slower one, and a model whose gradients may mislead is also
    searched through its scores alone, so that a failed search is never mistaken for robustness.
    """
    objective = Objective.of(view, goal, SOFTNESS)
    sent = torch.zeros_like(view.frames)

    def try_again(rows: Tensor, gradient: Gradient, turns: int, swing: float, start: Tensor | None = None) -> None:
        if len(rows):
            found = bracket(view[rows], objective[rows], gradient, view.turns(turns), swing, start)
            sent[rows] = shorter_of(sent[rows], found)

    def hard() -> Tensor:
        return view.rows[(norm(sent) == 0) | (norm(sent) > 0.8 * reference_length(view))]

    if view.model.copy is not None:
        found = raced(view, objective)
        sent = lengthen(view, objective, found.best, found.best_rise)
    from_scores = FromScores(max(24, 3 * view.samples // 16))
    if view.model.trusted:
        try_again(hard(), verified, 40, 0.7)
    if not view.model.trusted or goal.target is None:  # a target may be out of reach, but some wrong class never is
        try_again(view.rows[(norm(sent) == 0) | (not view.model.trusted)], from_scores, 80, 0.3)
    if len(rows := hard()):
        start = _overwriting(view[rows], objective[rows], sent[rows])
        sent[rows], works = shorter_of(sent[rows], start), norm(start) > 0
        try_again(rows[works], verified if view.model.trusted else from_scores, 40, 0.3, start[works])
    return sent


def _overwriting(view: View, objective: Objective, sent: Tensor) -> Tensor:
    """The shortest of a few waveforms that cancel the frame, if one succeeds; else zero.

    Plain cancelling finds a sensor's quiet region, which a gradient jumps over. The others leave a faint copy of
    what `sent` makes of the frame, which a gain control brings back up.
    """
    channel, shortest = view.channel.best_guess, torch.zeros_like(sent)
    substitute = with_energy(view.frames + channel.apply(sent), _SUBSTITUTE_SHARE * energy(view.frames))
    for regulariser in _REGULARISERS:
        for wanted in (-view.frames, substitute - view.frames):
            tried = channel.solve(wanted, regulariser * channel.mean_gain())
            succeeds = objective.margin(view.model.logits(view.frames + channel.apply(tried))) > 0
            shortest = shorter_of(shortest, tried * succeeds[:, None])
    return lengthen(view, objective, shortest, torch.zeros_like(norm(sent)))


def shorter_of(first: Tensor, second: Tensor) -> Tensor:
    """Of two successful waveforms a frame, the shorter. Zero stands for a failed search."""
    takes_second = (norm(first) == 0) | ((norm(second) > 0) & (norm(second) < norm(first)))
    return torch.where(takes_second[:, None], second, first)


def bracket(
    view: View, objective: Objective, gradient: Gradient, turns: int, swing: float, start: Tensor | None = None
) -> Tensor:
    """A slow search, by default from a random start, which needs no more than a rough gradient."""
    reference = reference_length(view)
    sent = scaled(unit(view.streams.fork("restart").complex_normal(view.samples)), 0.03 * reference)
    sent = sent if start is None else start
    search = Search.starting(sent, longest_length(view))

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
    whole = divide(norm(view.frames), norm(arrivals[0]))  # the factor at which it is as large as the frame
    swing = slope * whole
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
        # A frame that the copy's rounding alone puts over the boundary comes with next to no length, and may leap.
        most = 0.03 + 4 * overshoot + _LEAP * whole[rows] * (attempt > 0)
        shortfall = torch.where(slope[rows] > 0, (safe / 2 - spare) / slope[rows], 0).clamp(min=-0.5).minimum(most)
        factor[rows] = (factor[rows] + shortfall) * (1 + overshoot)
        # A waveform that flipped at once gets one try at being shorter, if that is worth a model call.
        rows = rows[(accepted[rows] == 0) | ((factor[rows] < 0.997 * accepted[rows]) & (attempt == 0))]
    return scaled(sent, accepted)
