"""The step plug-ins of a least-power search: slide along the decision boundary towards its nearest point."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor

from fadeproof.attacks.loop import Reading
from fadeproof.core.power import blend, divide, inner, norm, scaled, unit

# These and the races' courses were tuned on validation frames, over three networks. The optimum is broad.
MOMENTUM = 0.33
MAX_GROWTH = 1.6  # of the length in one step
_LENGTH_DAMPING = 0.82
_MIN_COSINE = 0.5  # a flatter ray is taken to meet the boundary at this angle
_CLOSE = 0.15  # within this share of its length, a waveform's gradient tells what it can still gain
_NEAR = 1.03  # a waveform this close to the boundary counts as found


@dataclass
class Search:
    """The state of a search, one row a waveform. It remembers the shortest waveform seen to reach the boundary."""

    longest: Tensor  # no waveform grows past this length
    best: Tensor
    best_length: Tensor
    best_rise: Tensor  # ∂margin / ∂length at `best`
    heading: Tensor  # the running mean of unit gradients
    hope: Tensor  # the least length that each row's neighbourhood seems to allow; zero away from the boundary

    @classmethod
    def starting(cls, sent: Tensor, longest: Tensor) -> Self:
        zeros = torch.zeros_like(longest)
        return cls(longest, torch.zeros_like(sent), zeros + torch.inf, zeros, unit(sent), zeros)

    def __getitem__(self, rows: Tensor) -> Self:
        return replace(self, **{item.name: getattr(self, item.name)[rows] for item in fields(self)})

    def __setitem__(self, rows: Tensor, part: Self) -> None:
        for item in fields(self):  # not in place, since fields may share a tensor
            setattr(self, item.name, getattr(self, item.name).index_copy(0, rows, getattr(part, item.name)))

    def remember(self, found: Tensor, sent: Tensor, length: Tensor, rise: Tensor) -> None:
        better = found & (length < self.best_length)
        self.best = torch.where(better[:, None], sent, self.best)
        self.best_length = torch.where(better, length, self.best_length)
        self.best_rise = torch.where(better, rise, self.best_rise)

    def newton_step(
        self, sent: Tensor, reading: Reading, swing: float, slack: float, momentum: float = MOMENTUM
    ) -> Tensor:
        """Swing the direction u by the share `swing` towards the gradient g, and move to the linearised boundary.

        At the optimum u is parallel to g and the margin is zero. Wide swings early on shake the search out of the
        shallow optima of a ReLU network. It strays at most the share `slack` beyond the best length so far.
        """
        slope, value, margin = reading
        length, steepness, direction = norm(sent), norm(slope), unit(sent)
        along, floor = inner(slope, direction), _MIN_COSINE * steepness
        rise = torch.maximum(along, floor)
        crossing = (length - divide(margin, rise)).clamp(min=length / _NEAR)
        found = (margin > 0) | ((crossing < _NEAR * length) & (rise > 0))
        self.remember(found, scaled(direction, crossing), crossing, rise)
        self.heading = blend(unit(slope), self.heading, momentum)
        direction = unit(blend(direction, self.heading, swing))
        # The boundary along the old ray ignores the swing, and along the new one trusts it too much.
        on_old_ray = length - divide(value, rise)
        is_close = (on_old_ray - length).abs() < _CLOSE * length
        self.hope = torch.where(is_close, on_old_ray * divide(along.clamp(min=0), steepness) ** 2, 0)
        on_new_ray = divide(along * length - value, torch.maximum(inner(slope, direction), floor))
        wanted = torch.lerp(length, torch.lerp(on_old_ray, on_new_ray, 0.5), _LENGTH_DAMPING)
        wanted = 1.005 * wanted.clamp(length / MAX_GROWTH, length * MAX_GROWTH)
        return scaled(direction, torch.minimum(wanted, self.best_length * (1 + slack)).minimum(self.longest))


def eased(start: float, end: float, turn: int, turns: int) -> float:
    """From `start` at the first turn to `end` at the last, lingering near the end."""
    return end + (start - end) * math.pow(1 - turn / max(1, turns - 1), 1.5)
