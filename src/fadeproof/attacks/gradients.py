"""The gradient plug-ins: plain, from scores, over several receivers, and averaged over draws or transforms."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fadeproof.attacks.half_spaces import deepest
from fadeproof.attacks.loop import Gradient, Reading
from fadeproof.attacks.objectives import Objective, spread
from fadeproof.attacks.view import KnownChannel, View
from fadeproof.channels import Response
from fadeproof.core.power import divide, inner, norm, scaled, unit
from fadeproof.core.seeds import Streams

_PROBE_FLOOR = 10 ** (-40 / 20)  # the shortest probe, relative to the frame
_PROBED_SAMPLES = 2**18  # of the probes that go to the model together
_CLOSE = 0.5  # of the RMS margin; from 0.35 to 1 it makes little difference
_ROUNDING = 1e-4  # of the spread of a frame's logits


def plain(view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
    """Ĥᴴ·g, with g taken at frame + Ĥ·sent."""
    channel = view.channel.best_guess
    received = view.frames + channel.apply(sent)
    logits, slopes = view.model.gradients(received, lambda logits, rows: objective[rows].weights(logits)[None])
    return Reading(channel.adjoint(slopes[0]), objective.value(logits), objective.margin(logits))


def verified(view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
    """`plain`, with the untouched model's margin: where the model is flat, the copy's rounding can pass for success."""
    return plain(view, objective, sent, streams)._replace(margin=objective.margin(_true_logits(view, sent)))


def _true_logits(view: View, sent: Tensor) -> Tensor:
    return view.model.unsaturated_logits(view.frames + view.channel.best_guess.apply(sent))


def sure_gradient(view: View, objective: Objective, sent: Tensor) -> Gradient:
    """`verified`; or `plain`, which spares a pass, if at `sent` a precise copy has the untouched model's margins."""
    if not (view.model.copy and view.model.copy.is_precise):
        return verified
    logits = _true_logits(view, sent)
    error = plain(view, objective, sent, view.streams).margin - objective.margin(logits)
    return plain if torch.all(error.abs() <= _ROUNDING * spread(logits)) else verified


@dataclass(frozen=True)
class FromScores:
    """Central differences of the scores along `probes` random directions, for 2·probes + 1 model calls a frame.

    A probe is as long as the perturbation that arrives, so it steps over rounding and noise, and near a boundary
    it changes even a bare decision.
    """

    probes: int

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        channel = view.channel.best_guess
        arrived = channel.apply(sent)
        received = view.frames + arrived
        length = torch.maximum(norm(arrived), _PROBE_FLOOR * norm(view.frames))
        slope, probes = torch.zeros_like(sent), streams.repeat(self.probes)
        at_once = len(view) * max(1, _PROBED_SAMPLES // sent.numel())
        for start in range(0, len(probes), at_once):
            directions = unit(probes[start : start + at_once].complex_normal(view.samples)).unflatten(
                0, (-1, len(view))
            )
            offsets = scaled(directions, length)
            tried = torch.stack([received + offsets, received - offsets])
            ahead, behind = objective.value(view.model.logits(tried.flatten(0, 2)).unflatten(0, tried.shape[:3]))
            slope += scaled(directions, divide(ahead - behind, length) * view.samples / self.probes).sum(0)
        logits = view.model.logits(received)
        return Reading(channel.adjoint(slope), objective.value(logits), objective.margin(logits))


@dataclass(frozen=True)
class Usable:
    """Each model's own gradient where it can be trusted, else an estimate from `probes` probes of its scores.

    For several receivers it is the mix of their gradients that points at the waveform of this length that lies deepest
    past all their linearised boundaries, or else at the nearest there. The margin is that of the receiver furthest
    from being fooled.
    """

    probes: int = 24

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        readings = [
            (plain if own.model.trusted else FromScores(self.probes))(own, aim, sent, streams)
            for own, aim in zip((view, *view.others), (objective, *objective.others), strict=True)
        ]
        if not view.others:
            return readings[0]
        slopes, values, margins = map(torch.stack, zip(*readings, strict=True))
        normals, values, margins = unit(slopes), divide(values, norm(slopes)), divide(margins, norm(slopes))
        shares = deepest(normals, inner(normals, sent) - values, norm(sent))
        shares = torch.where(shares.sum(0) > 0, divide(shares, shares.sum(0)), margins == margins.amin(0))
        return Reading(scaled(normals, shares).sum(0), (shares * values).sum(0), margins.amin(0))


def of_copies(reading: Reading, copies: int) -> Reading:
    return Reading(*(part.unflatten(0, (copies, -1)) for part in reading))


@dataclass(frozen=True)
class OverDraws:
    """The mean unit gradient over `copies` draws of what the adversary does not know: the channel, or model noise."""

    copies: int

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        slope, value, margin = self.each(view, objective, sent, streams)
        return Reading(unit(slope).mean(0), value.mean(0), margin.mean(0))

    def each(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        """The readings draw by draw: (copies, B, ...)."""
        rows, streams = view.rows.repeat(self.copies), streams.repeat(self.copies)
        drawn = view[rows].drawn(streams)
        return of_copies(Usable(probes=4)(drawn, objective[rows], sent[rows], streams), self.copies)


@dataclass(frozen=True)
class OverCloseDraws(OverDraws):
    """The gradient of a smoothed success rate: draws that are near the boundary count most, as only they can turn.

    Each has the weight σ(z)·σ(−z), where z is its margin over half the RMS margin of the frame's draws.
    """

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        slope, value, margin = self.each(view, objective, sent, streams)
        z = divide(margin, _CLOSE * margin.double().square().mean(0).sqrt().to(margin.dtype))
        return Reading(scaled(unit(slope), z.sigmoid() * (-z).sigmoid()).mean(0), value.mean(0), margin.mean(0))


@dataclass(frozen=True)
class OverTransforms:
    """The mean cross-entropy gradient over `copies` of T(r) = IDFT(DFT(r + ξ) ⊙ M), as in FTA and FTHA.

    ξ is Gaussian with `noise` times the RMS of the `budget` (B,), and M ~ U(1 − ρ, 1 + ρ) in each bin.
    """

    budget: Tensor
    copies: int
    rho: float
    noise: float

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        rms, readings = self.noise * (self.budget / view.samples).sqrt(), []
        for copy in range(self.copies):
            own = streams.fork("transform", copy)
            mask = Response(1 + self.rho * (2 * own.fork("mask").uniform(view.samples) - 1) + 0j, view.samples)
            xi = scaled(own.fork("noise").complex_normal(view.samples), rms)

            def transformed(view: View, mask: Response = mask, xi: Tensor = xi) -> View:
                channel = view.channel.best_guess
                noise = scaled(xi, view.side.channel.best_guess[view.rows[:1]].largest_gain())  # as it would arrive
                return replace(
                    view, known_frames=mask.apply(view.frames + noise), channel=KnownChannel(channel.then(mask))
                )

            readings.append(Usable(probes=4)(view.each(transformed), objective, sent, own))
        slope, value, margin = map(torch.stack, zip(*readings, strict=True))
        # The cross-entropy's gradient is the log-odds' times 1 − p. Shares of the total cannot all underflow.
        weight = torch.nn.functional.logsigmoid(-value if objective.is_targeted else value).softmax(0)
        return Reading(scaled(slope, weight).sum(0), value.mean(0), margin.mean(0))


@dataclass(frozen=True)
class OverSideFrames:
    """The gradient of waveforms (W, N) meant for any frame: the mean over `batch` side frames and channel draws.

    The view is that of the side frames. A waveform's energy is its budget over each frame's reference energy.
    """

    batch: int
    aims: Tensor | None = None  # the one class that each waveform makes for: (W,)

    def __call__(self, view: View, objective: Objective, sent: Tensor, streams: Streams) -> Reading:
        streams = streams[:1].repeat(self.batch * len(sent))
        rows = streams.fork("frame").integers(len(view))[:, 0]
        waveforms = scaled(sent.repeat(self.batch, 1), view.reference_energy[rows].sqrt())
        aim = objective[rows] if self.aims is None else objective[rows].towards(self.aims.repeat(self.batch))
        readings = of_copies(OverDraws(1)(view[rows], aim, waveforms, streams), self.batch)
        return Reading(*(part.mean(0) for part in readings))
