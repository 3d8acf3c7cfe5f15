"""The step plug-ins for a fixed energy budget ε² (B,)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.attacks.loop import Reading
from fadeproof.core.power import blend, divide, scaled, unit, with_energy, within_energy


@dataclass(frozen=True)
class Normalised:
    """w ← w + size·ε·g / ||g||, kept inside the ball ||w|| <= ε."""

    budget: Tensor
    size: float

    def __call__(self, sent: Tensor, reading: Reading, turn: int) -> Tensor:
        return within_energy(sent + scaled(unit(reading.slope), self.size * self.budget.sqrt()), self.budget)


@dataclass
class Sign:
    """w ← w + size·a·sign(m) on I and Q, kept within ±a, where a = ε / sqrt(2N) spends the budget at the corners.

    m is the gradient, or with a `momentum` μ, m ← μ·m + g / ||g||₁.
    """

    budget: Tensor
    size: float
    momentum: float = 0.0
    heading: Tensor | float = 0.0

    def __call__(self, sent: Tensor, reading: Reading, turn: int) -> Tensor:
        slope = torch.view_as_real(unit(reading.slope))
        self.heading = self.momentum * self.heading + divide(slope, slope.abs().sum((1, 2), keepdim=True))
        limit = (self.budget / slope[0].numel()).sqrt()[:, None, None]
        moved = torch.view_as_real(sent) + self.size * limit * self.heading.sign()
        return torch.view_as_complex(moved.clamp(-limit, limit))


@dataclass
class OnTheSphere:
    """Swing w towards the running mean of unit gradients, by `swing(turn)` of its length, always at full budget."""

    budget: Tensor
    swing: Callable[[int], float | Tensor]  # one for all, or (B, 1)
    momentum: float
    heading: Tensor | None = None

    def __call__(self, sent: Tensor, reading: Reading, turn: int) -> Tensor:
        slope = unit(reading.slope)
        self.heading = slope if self.heading is None else blend(slope, self.heading, self.momentum)
        return with_energy(unit(sent) + self.swing(turn) * self.heading, self.budget)
