"""The gradient plug-ins: plain, averaged over channel draws, and estimated from scores."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fadeproof.attacks.loop import Gradient, Reading
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.view import KnownChannel, View
from fadeproof.core.power import divide, norm, scaled, unit
from fadeproof.core.seeds import Streams

_PROBE_FLOOR = 10 ** (-40 / 20)  # the shortest probe, relative to the frame
_LEAD_SCALE = 0.1
_WEIGHT_FLOOR = 0.02


def plain(view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
    """Ĥᴴ·g, with g taken at frame + Ĥ·sent."""
    channel = view.channel.best_guess
    received = view.frames + channel.apply(sent)
    logits, slopes = view.model.gradients(received, lambda logits, rows: objective[rows].weights(logits)[None])
    return Reading(channel.adjoint(slopes[0]), objective.value(logits), objective.margin(logits))


@dataclass(frozen=True)
class FromScores:
    """Central differences of the scores along `probes` random directions, for 2·probes + 1 model calls a frame.

    A probe is `reach` times as long as the perturbation that arrives, so it steps over rounding and noise, and
    near a boundary it changes even a bare decision.
    """

    probes: int = 24
    reach: float = 1.0

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        channel = view.channel.best_guess
        arrived = channel.apply(sent)
        received = view.frames + arrived
        length = torch.maximum(self.reach * norm(arrived), _PROBE_FLOOR * norm(view.frames))
        slope = torch.zeros_like(sent)
        for probe in range(self.probes):
            direction = unit(streams.fork("probe", probe).complex_normal(view.samples))
            offset = scaled(direction, length)
            logits = view.model.logits(torch.cat([received + offset, received - offset]))
            ahead, behind = objective.value(logits.unflatten(0, (2, -1)))
            slope += scaled(direction, divide(ahead - behind, length) * view.samples / self.probes)
        logits = view.model.logits(received)
        return Reading(channel.adjoint(slope), objective.value(logits), objective.margin(logits))


@dataclass(frozen=True)
class OverDraws:
    """The mean of a gradient over `copies` draws of what the adversary does not know: the channel, a model's noise.

    A draw that is already well past the boundary counts for little, as more margin there fools no more frames.
    """

    copies: int

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        rows, streams = view.rows.repeat(self.copies), streams.repeat(self.copies)
        tiled = view[rows]
        drawn = replace(tiled, channel=KnownChannel(tiled.channel.draw(streams.fork("channel"))))
        reading = usable(view)(drawn, objective[rows], sent[rows], streams)
        slope, value, margin = (part.unflatten(0, (self.copies, -1)) for part in reading)
        lead = divide(margin, norm(slope) * norm(sent))  # the distance past the boundary, in lengths of `sent`
        weight = torch.sigmoid(-lead / _LEAD_SCALE) + _WEIGHT_FLOOR
        return Reading(scaled(unit(slope), weight).mean(0), value.mean(0), margin.mean(0))


def usable(view: View) -> Gradient:
    """The model's own gradient where it can be trusted, else an estimate from its scores."""
    return plain if view.model.trusted else FromScores()
