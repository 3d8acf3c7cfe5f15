"""The least-power search for frames that a race finds hard, and for models without a usable gradient."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from fadeproof.attacks.boundary import Search, eased
from fadeproof.attacks.finishing import lengthen, shorter_of
from fadeproof.attacks.loop import Gradient, Reading, climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.starts import by_frame, longest_length, reference_length
from fadeproof.attacks.view import View
from fadeproof.core.power import energy, norm, scaled, unit, with_energy

_SUBSTITUTE_SHARE = 0.25  # of the frame's energy
_CANDIDATES, _DECOYS = 128, 3  # side frames that are looked at, and taken
_FINALISTS = 2
_REGULARISERS = (0.5, 0.15, 0.04, 0.01, 1e-3, 1e-5)  # of the channel's mean gain


class Try(NamedTuple):
    start: Tensor  # (B, N); zero where a frame has none
    swing: float  # at the first turn


def faint_noise(view: View) -> Tensor:
    return scaled(unit(view.streams.fork("restart").complex_normal(view.samples)), 0.03 * reference_length(view))


def overwriting(view: View, objective: Objective, sent: Tensor) -> list[Tensor]:
    """Successful waveforms (B, N), or zero, that cancel the frame and leave something else in its place.

    The first leaves nothing, which finds a sensor's quiet region that a gradient jumps over, or else what `sent`
    makes of the frame. Each of the others leaves a decoy.
    """
    fooled = view.frames + view.channel.best_guess.apply(sent)
    groups = torch.stack([torch.zeros_like(fooled), fooled]), *_decoys(view, objective)
    return [_leaving(view, objective, signals) for signals in groups]


def _leaving(view: View, objective: Objective, signals: Tensor) -> Tensor:
    """The shortest success that leaves a faint copy of one of `signals` (S, B, N), for a gain control to bring up."""
    channel, shortest = view.channel.best_guess, torch.zeros_like(view.frames)
    for wanted in with_energy(signals, _SUBSTITUTE_SHARE * energy(view.frames)) - view.frames:
        tried = torch.stack([channel.solve(wanted, share * channel.mean_gain()) for share in _REGULARISERS])
        logits = view.model.logits((view.frames + channel.apply(tried)).flatten(0, 1)).unflatten(0, tried.shape[:2])
        shortest = reduce(shorter_of, scaled(tried, objective.margin(logits) > 0), shortest)
    return lengthen(view, objective, shortest, torch.zeros_like(norm(shortest)))


def _decoys(view: View, objective: Objective) -> tuple[Tensor, ...]:
    """Of some side frames, those that meet each frame's goal most clearly: each (1, B, N)."""
    side = view.side
    if not len(side.frames):
        return ()
    signals = side.frames[side.streams[:1].fork("decoys").repeat(_CANDIDATES).integers(len(side.frames)).unique()]
    logits = view.model.logits(signals)[:, None].expand(-1, len(view), -1)
    return signals[objective.margin(logits).topk(min(_DECOYS, len(signals)), 0).indices].split(1)


def bracketed(view: View, objective: Objective, gradient: Gradient, turns: int, tries: Sequence[Try]) -> Tensor:
    """The shortest waveforms (B, N) that any try finds, with no more than a rough gradient.

    The tries share each pass through the model. After a third of the turns, only each frame's leading two go on.
    """
    sent, shape = torch.cat([one.start for one in tries]), (len(tries), len(view))
    runner = norm(sent).nonzero()[:, 0]  # try-major: frame = runner % frames
    if not len(runner):
        return torch.zeros_like(view.frames)
    sent, swings, frame = sent[runner], sent.real.new_tensor([one.swing for one in tries]), runner % len(view)
    search = Search.starting(sent, longest_length(view)[frame])

    def step(sent: Tensor, reading: Reading, turn: int) -> Tensor:
        swing = swings[runner // len(view)] * eased(1, 1 / 6, turn, turns)
        return search.bracketing_step(sent, reading, swing, stride=eased(0.2, 0.02, turn, turns))

    sent = climb(view[frame], objective[frame], gradient, step, sent, range(turns // 3))
    # A try that has yet to succeed gets the largest finite length, so that it comes before one that never started.
    lengths = by_frame(search.best_length.nan_to_num(), runner, shape, torch.inf)
    stays = (lengths.argsort(dim=0, stable=True).argsort(0).flatten()[runner] < _FINALISTS).nonzero()[:, 0]
    runner, frame, search = runner[stays], frame[stays], search[stays]
    climb(view[frame], objective[frame], gradient, step, sent[stays], range(turns // 3, turns))
    found = lengthen(view[frame], objective[frame], search.best, search.best_rise)
    return reduce(shorter_of, by_frame(found, runner, shape, 0))
