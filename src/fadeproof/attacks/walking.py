"""The step plug-in of the slow search: walk along the decision boundary, in and out of the goal."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fadeproof.attacks.boundary import MAX_GROWTH, Search, eased
from fadeproof.attacks.loop import Reading
from fadeproof.core.power import blend, norm, scaled, unit

_MOMENTUM = 0.6
_FIRST_STRIDE, _LAST_STRIDE = 0.16, 0.01
_LAST_SWING = 0.1  # of the first
_SLACK = 0.1
_PATIENCE, _SETBACK, _RECOVERY = 6, 0.5, 1.1


@dataclass
class Walk(Search):
    """A search in which only the margin's sign and the gradient's direction count, so both may be rough estimates."""

    reference: Tensor  # the length that arrives as strong as the frame
    widest: Tensor  # a longer waveform swings no further than one of this length, since a gradient holds only so far
    swing: Tensor  # at the first turn
    growth: Tensor  # of the length in a turn, until the goal is first met or the reference is passed
    pace: Tensor  # the share of a full step that it takes
    misses: Tensor  # turns since it last met the goal

    @classmethod
    def of(cls, search: Search, reference: Tensor, widest: Tensor, swing: Tensor, growth: Tensor) -> Self:
        own = {"reference": reference, "widest": widest, "swing": swing, "growth": growth}
        return cls(**vars(search), **own, pace=torch.ones_like(swing), misses=torch.zeros_like(swing))

    def step(self, sent: Tensor, reading: Reading, turn: int, turns: int) -> Tensor:
        """Swing towards the mean gradient, and shorten by a stride if the goal is met, else lengthen.

        A row that has lost the goal for some turns goes back to its best, and on at half the pace.
        """
        length, fooled = norm(sent), reading.margin > 0
        self.remember(fooled, sent, length, torch.zeros_like(length))
        has_met = self.best_length.isfinite()
        self.misses = (self.misses + 1) * (has_met & ~fooled)
        is_lost = self.misses >= _PATIENCE
        self.pace = (self.pace * torch.where(is_lost, _SETBACK, torch.where(fooled, _RECOVERY, 1))).clamp(max=1)
        self.heading = blend(unit(reading.slope), self.heading, _MOMENTUM if turn else 0)

        stride = 1 + self.pace * eased(_FIRST_STRIDE, _LAST_STRIDE, turn, turns)
        growth = torch.where(has_met, stride, torch.where(length < self.reference, self.growth, MAX_GROWTH))
        wanted = torch.where(fooled, length / stride, length * growth)
        wanted = wanted.minimum((1 + _SLACK) * self.best_length).minimum(self.longest)
        swing = self.pace * self.swing * eased(1, _LAST_SWING, turn, turns)
        swing = swing * (self.widest / length).clamp(max=1)
        moved = scaled(unit(unit(sent) + scaled(unit(self.heading), swing)), wanted)

        self.heading, self.misses = scaled(self.heading, ~is_lost), self.misses * ~is_lost
        return torch.where(is_lost[:, None], self.best, moved)
