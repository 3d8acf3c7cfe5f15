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
_TONES = (0, 0.005, -0.02, 0.05, -0.1, 0.2, -0.3, 0.4)  # cycles a sample


def decoys(view: View, objective: Objective) -> Tensor:
    """The signals that meet each frame's goal most clearly: (up to 3, B, N).

    They are specimens that the adversary has heard. For a target that few of those meet, it also makes some up.
    """
    signals = view.side.specimens
    logits = view.side.once("specimens", lambda: view.model.logits(signals))
    if objective.is_targeted and (objective[:1].margin(logits) > 0).sum() < _DECOYS:
        made, scores = view.side.once(("made up", *objective.wanted[0].tolist()), partial(_made_up, view, objective))
        signals, logits = torch.cat([signals, made]), torch.cat([logits, scores])
    margins = objective.margin(logits[:, None].expand(-1, len(view), -1))
    return signals[margins.topk(min(_DECOYS, len(signals)), 0).indices]


def _made_up(view: View, objective: Objective) -> tuple[Tensor, Tensor]:
    """Specimens, tones and noise, each moved up the target's gradient at a usual energy; and their logits."""
    specimens, samples = view.side.specimens, view.samples
    streams = Streams.of(0, "decoys", torch.arange(_STARTS, device=specimens.device))
    tones = rotation(specimens.real.new_tensor(_TONES)[:, None] * torch.arange(samples, device=specimens.device))
    starts = torch.cat([specimens[:: len(specimens) // _STARTS + 1], tones, streams.complex_normal(samples)])

    first = view.rows.new_zeros(len(starts))
    direct = KnownChannel(Gains(torch.ones_like(starts[:, :1]), samples))
    empty = replace(view[first], known_frames=0 * starts, channel=direct, streams=streams[:1].repeat(len(starts)))
    step = OnTheSphere(energy(specimens).median().expand(len(starts)), partial(eased, 0.2, 0.03, turns=_TURNS), 0.6)
    made = climb(empty, objective[first], Usable(), step, with_energy(starts, step.budget), range(_TURNS))
    return made, view.model.logits(made)
