"""Signals that a receiver takes for a wanted class, to leave in place of a frame."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from fadeproof.attacks.boundary import eased
from fadeproof.attacks.gradients import Usable
from fadeproof.attacks.loop import climb
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.steps import OnTheSphere
from fadeproof.attacks.view import KnownChannel, View
from fadeproof.channels import Gains
from fadeproof.channels.drawn import rotation
from fadeproof.core.power import energy, with_energy
from fadeproof.core.seeds import Streams

_DECOYS = 3
_STARTS, _TURNS = 8, 40  # of each kind
_MAX_TONES = 128  # that are looked at


def decoys(view: View, objective: Objective) -> Tensor:
    """The signals that meet each frame's goal most clearly: (up to 3, B, N).

    They are specimens that the adversary has heard. For a goal that few of those meet, it also makes some up.
    """
    signals, receiver = view.side.specimens, view.model.receiver
    logits = view.side.once(("specimens", receiver), lambda: view.model.logits(signals))

    def margins(logits: Tensor) -> Tensor:
        return objective.margin(logits[:, None].expand(-1, len(view), -1))

    lacking = view.rows[(margins(logits) > 0).sum(0) < _DECOYS]
    goals = {tuple(wanted): row for row, wanted in zip(lacking, objective.wanted[lacking].tolist(), strict=True)}
    for wanted, row in goals.items():
        key = "made up", receiver, view.model.trusted, wanted
        made, scores = view.side.once(key, partial(_made_up, view, objective[row[None]]))
        signals, logits = torch.cat([signals, made]), torch.cat([logits, scores])
    return signals[margins(logits).topk(min(_DECOYS, len(signals)), 0).indices]


def _made_up(view: View, objective: Objective) -> tuple[Tensor, Tensor]:
    """Specimens, the likeliest tones and noise, each moved up one frame's `objective`; and their logits."""
    specimens, samples = view.side.specimens, view.samples
    streams = Streams.of(0, "decoys", torch.arange(_STARTS, device=specimens.device))
    usual, count = energy(specimens).median(), min(samples, _MAX_TONES)
    times = torch.arange(samples, device=specimens.device)
    tones = with_energy(rotation(times[:count, None] * times / count), usual.expand(count))
    tones = tones[objective.margin(view.model.logits(tones)).topk(min(_STARTS, count)).indices]
    starts = torch.cat([specimens[:: len(specimens) // _STARTS + 1], tones, streams.complex_normal(samples)])

    first = view.rows.new_zeros(len(starts))
    direct = KnownChannel(Gains(torch.ones_like(starts[:, :1]), samples))
    empty = replace(view[first], known_frames=0 * starts, channel=direct, streams=streams[:1].repeat(len(starts)))
    step = OnTheSphere(usual.expand(len(starts)), partial(eased, 0.2, 0.03, turns=_TURNS), 0.6)
    made = climb(empty, objective[first], Usable(), step, with_energy(starts, step.budget), range(_TURNS))
    return made, view.model.logits(made)
