"""The least-power search for frames that a race finds hard, and for models without a usable gradient."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from fadeproof.attacks.boundary import MAX_GROWTH, Search
from fadeproof.attacks.decoys import decoys
from fadeproof.attacks.finishing import lengthen, shorter_of
from fadeproof.attacks.loop import Gradient, Reading, climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.starts import by_frame, longest_length, reference_length
from fadeproof.attacks.view import Goal, View
from fadeproof.attacks.walking import Walk
from fadeproof.core.power import energy, norm, scaled, unit, with_energy

_SUBSTITUTE_SHARE = 0.25  # of the frame's energy
_FAINT, _FAR, _CREEP_FROM = 0.03, 0.16, (0.1, 0.25)  # of the reference length
_MANY = 1 / 3  # of the frames; up to twice that at an effort under 1, whose waveforms are longer
_FAR_TURNS, _FAR_TURNS_IF_RECURRENT, _FAR_SOFTNESS = 120, 200, 0.35
_WIDEST, _WIDEST_FROM_SCORES = 0.3, 1.0  # of the reference length; most of a step along an estimate cancels later
_CREEP_TURNS = 0.7  # the share of the turns in which a creeping try grows to the reference length
_FINALISTS = 2
_BISECTIONS = 10
_STILL_TO_GROW = 1.5  # a try that has yet to succeed is ranked as this many times its length
_REGULARISERS = (0.5, 0.15, 0.04, 0.01, 1e-3, 1e-5)  # of the channel's mean gain


class Try(NamedTuple):
    start: Tensor  # (B, N); zero where a frame has none
    swing: float  # at the first turn
    growth: float = MAX_GROWTH  # of the length in a turn, until the goal is met


def longer_than(share: float, view: View, sent: Tensor) -> Tensor:
    """Where no waveform was found within this share of the reference length: bool (B,)."""
    return (norm(sent) == 0) | (norm(sent) > share * reference_length(view))


def is_far(view: View, objective: Objective, sent: Tensor) -> Tensor:
    """The frames whose way to the goal is long enough for a race to go astray: bool (B,).

    Where any of several classes will do, that is rare, and worth a search only if many frames have a long way.
    """
    is_long, wanted = longer_than(_FAR, view, sent), objective.wanted.sum(1)
    is_choosy = (wanted == 1) | (wanted < view.model.classes - 1) | objective.needs_any_sure_class
    return is_long & (is_choosy | (is_long.float().mean() >= _MANY / min(1, max(0.5, view.effort))))


def from_afar(view: View, goal: Goal, gradient: Gradient, *tries: Try) -> Tensor:
    """A long search of far frames, from these starts and by creeping. It lowers all the classes in the way together."""
    turns = view.turns(_FAR_TURNS_IF_RECURRENT if view.model.is_recurrent else _FAR_TURNS)
    creepers = [creeping(view, turns, share) for share in _CREEP_FROM[: 2 if view.model.trusted else 1]]
    return bracketed(view, Objective.of(view, goal, _FAR_SOFTNESS), gradient, turns, [*creepers, *tries])


def noise_start(view: View, share: float = _FAINT) -> Tensor:
    """White noise (B, N) at this share of the reference length."""
    noise = view.streams.fork("restart", share).complex_normal(view.samples)
    return scaled(unit(noise), share * reference_length(view))


def creeping(view: View, turns: int, share: float = _FAINT) -> Try:
    """A try from noise at this share of the reference length, which grows so slowly that each length is searched.

    One that lengthens by its shortfall can overshoot, to where it drowns the frame and the gradient leads nowhere.
    """
    return Try(noise_start(view, share), swing=0.45, growth=share ** (-1 / (_CREEP_TURNS * turns)))


def overwriting(view: View, objective: Objective, sent: Tensor) -> list[Tensor]:
    """Successful waveforms (B, N), or zero, that cancel the frame and leave something else in its place.

    The first leaves nothing, which finds a sensor's quiet region that a gradient jumps over, or else what `sent`
    makes of the frame, or the frame clipped. Each of the others leaves a decoy, as it is or in phase with the frame.
    """
    fooled = view.frames + view.channel.best_guess.apply(sent)
    heard = decoys(view, objective)
    in_phase = heard * (heard.conj() * view.frames).sum(-1, keepdim=True).sgn()
    groups = torch.stack([torch.zeros_like(fooled), fooled]), *torch.stack([heard, in_phase], 1)
    first, *others = (_leaving(view, objective, signals) for signals in groups)
    return [shorter_of(first, _clipping(view, objective)) if view.model.receiver.scale == "none" else first, *others]


def _clipping(view: View, objective: Objective) -> Tensor:
    """The success that clips the frame at the highest level. A gradient shows a peak detector one sample at a time."""
    channel, sizes, found = view.channel.best_guess, view.frames.abs(), torch.zeros_like(view.frames)
    level = step = sizes.amax(1, keepdim=True) / 2
    regulariser = _REGULARISERS[-1] * channel.mean_gain()
    for _ in range(_BISECTIONS):
        excess = view.frames.sgn() * (sizes - level).clamp(min=0)
        tried = channel.solve(-excess, regulariser)
        fools = objective.margin(view.model.logits(view.frames + channel.apply(tried)))[:, None] > 0
        found, step = tried.where(fools, found), step / 2
        level = level + step.where(fools, -step)
    return lengthen(view, objective, found, torch.zeros_like(norm(found)))


def _leaving(view: View, objective: Objective, signals: Tensor) -> Tensor:
    """The shortest success that leaves a faint copy of one of `signals` (S, B, N), for a gain control to bring up."""
    channel, shortest = view.channel.best_guess, torch.zeros_like(view.frames)
    for wanted in with_energy(signals, _SUBSTITUTE_SHARE * energy(view.frames)) - view.frames:
        tried = torch.stack([channel.solve(wanted, share * channel.mean_gain()) for share in _REGULARISERS])
        logits = view.model.logits((view.frames + channel.apply(tried)).flatten(0, 1)).unflatten(0, tried.shape[:2])
        shortest = reduce(shorter_of, scaled(tried, objective.margin(logits) > 0), shortest)
    return lengthen(view, objective, shortest, torch.zeros_like(norm(shortest)))


def bracketed(view: View, objective: Objective, gradient: Gradient, turns: int, tries: Sequence[Try]) -> Tensor:
    """The shortest waveforms (B, N) that any try finds, with no more than a rough gradient.

    The tries share each pass through the model. After half of the turns, only each frame's leading two go on.
    """
    sent, shape = torch.cat([one.start for one in tries]), (len(tries), len(view))
    runner = norm(sent).nonzero()[:, 0]  # try-major: frame = runner % frames
    if not len(runner):
        return torch.zeros_like(view.frames)
    sent, frame = sent[runner], runner % len(view)
    swing, growth = sent.real.new_tensor([one[1:] for one in tries])[runner // len(view)].T
    reference = reference_length(view)[frame]
    widest = reference * (_WIDEST if view.model.trusted else _WIDEST_FROM_SCORES)
    walk = Walk.of(Search.starting(sent, longest_length(view)[frame]), reference, widest, swing, growth)

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        return walk.step(sent, reading, turn, turns)

    sent = climb(view[frame], objective[frame], gradient, step, sent, range(turns // 2))
    promise = walk.best_length.where(walk.best_length.isfinite(), _STILL_TO_GROW * norm(sent))
    lengths = by_frame(promise, runner, shape, torch.inf)
    stays = (lengths.argsort(dim=0, stable=True).argsort(0).flatten()[runner] < _FINALISTS).nonzero()[:, 0]
    runner, frame, walk = runner[stays], frame[stays], walk[stays]
    climb(view[frame], objective[frame], gradient, step, sent[stays], range(turns // 2, turns))
    found = lengthen(view[frame], objective[frame], walk.best, walk.best_rise)
    return reduce(shorter_of, by_frame(found, runner, shape, 0))
