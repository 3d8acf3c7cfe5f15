"""Where the runners of a least-power race set out from."""

from typing import NamedTuple

import torch
from torch import Tensor

from fadeproof.attacks.objectives import Objective, spread
from fadeproof.attacks.view import View
from fadeproof.core.power import divide, norm, scaled, squared_magnitude, unit

_MAX_RIVALS = 32  # classes whose boundaries are linearised
_INSIDE, _INSIDE_AT_MOST = 0.8, 0.06  # of the way to a linearised boundary, and of the reference length
_OUTSIDE, _OUTSIDE_AT_MOST = 1.7, 1.35  # times the leader's length: at the start, and after the first step
_SHARPNESS = 3  # the power to which a spectrum's magnitude is raised
_MAX_ARRIVED_PSR_DB = 60  # where a search gives up


def reference_length(view: View) -> Tensor:
    """The length of a white waveform that arrives as strong as the frame: (B,)."""
    return divide(norm(view.frames), view.channel.best_guess.mean_gain().sqrt())


def longest_length(view: View) -> Tensor:
    return reference_length(view) * 10 ** (_MAX_ARRIVED_PSR_DB / 20)


class Starts(NamedTuple):
    """R runners for each of B frames."""

    sent: Tensor  # (R, B, N)
    longest: Tensor  # the length that a runner may grow to, or zero if it does not run: (R, B)
    aim: Tensor  # the classes that it makes for at first: bool (R, B, classes)

    def only(self, runs: Tensor) -> "Starts":
        return self._replace(longest=self.longest * runs)


def together(*groups: Starts) -> Starts:
    return Starts(*map(torch.cat, zip(*groups, strict=True)))


def by_frame(values: Tensor, runner: Tensor, shape: tuple[int, int], absent: float) -> Tensor:
    """The values of the runners that are left as (R, B, ...), where runner r·B + b is start r of frame b."""
    table = values.new_full((shape[0] * shape[1], *values.shape[1:]), absent)
    return table.index_copy_(0, runner, values).unflatten(0, shape)


class Boundaries(NamedTuple):
    """Each frame's wanted classes (R, B), with unit directions (R, B, N) and distances (R, B) to their boundaries."""

    rivals: Tensor
    directions: Tensor
    distances: Tensor

    def ranked(self, first: int, count: int) -> "Boundaries":
        """`count` of them from rank `first` on, going round."""
        ranks = [rank % len(self.rivals) for rank in range(first, first + count)]
        return Boundaries(*(part[ranks] for part in self))


def linearise(view: View, objective: Objective, most: int = _MAX_RIVALS) -> Boundaries:
    """Those of the `most` highest-scoring rivals. The nearest comes first; then nearest and highest alternate."""
    count = min(most, _MAX_RIVALS, int(objective.wanted.sum(1).max()))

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
    distances = (torch.where(shortfall > 0, shortfall, 1e-4 * spread(logits)) / norm(slopes)).nan_to_num(
        torch.inf, torch.inf
    )
    by_score = torch.arange(count, device=logits.device)[:, None]
    order = (torch.minimum(by_score, distances.argsort(0).argsort(0) - 0.5) + 0.01 * by_score).argsort(0)
    rivals, directions, distances = (part[order, view.rows] for part in (rivals, unit(slopes), distances))
    return Boundaries(rivals, directions, distances.minimum(longest_length(view)))


def from_inside(view: View, objective: Objective, boundaries: Boundaries) -> Starts:
    """A runner for each boundary, part of the way there, that keeps to its own rival at first."""
    lengths = torch.minimum(_INSIDE * boundaries.distances, _INSIDE_AT_MOST * reference_length(view))
    aims = torch.stack([objective.towards(rival).up for rival in boundaries.rivals])
    return Starts(scaled(boundaries.directions, lengths), longest_length(view).expand_as(lengths), aims)


def from_here(view: View, objective: Objective, sent: Tensor) -> Starts:
    """One runner that carries on from `sent` (B, N)."""
    return Starts(sent[None], longest_length(view)[None], objective.up[None])


def from_outside(view: View, objective: Objective, like: Tensor, length: Tensor) -> Starts:
    """A pair of opposite runners for each of the waveforms `like` (P, B, N), well beyond the leader's `length` (B,).

    As they arrive, they have its strongest frequencies at random phases. A feature that is a power ignores the phase,
    so that is where other basins lie. From outside the deepest of them pulls hardest, and from inside the nearest.
    """
    channel = view.channel.best_guess
    noise = view.streams.repeat(len(like)).complex_normal(view.samples).view_as(like)
    shape = squared_magnitude(torch.fft.fft(unit(channel.apply(like)))) ** (_SHARPNESS / 2)
    directions = unit(channel.adjoint(torch.fft.ifft(noise * shape)))
    sent = scaled(torch.cat([directions, -directions]), _OUTSIDE * length)
    return Starts(sent, (_OUTSIDE_AT_MOST * length).expand(len(sent), -1), objective.up.expand(len(sent), -1, -1))
