"""What a gradient attack climbs."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fadeproof.attacks.view import Goal, View


@dataclass(frozen=True)
class Objective:
    """max z[up] − max z[down] for logits z, with both maxima softened. Masks are bool (B, classes).

    With `softness` None they are log-sum-exps, and the gradient points where the cross-entropy's does, but never
    underflows. Otherwise the temperature is `softness` times the spread of z, whatever the scale of the logits.
    """

    wanted: Tensor  # the decisions that count as success
    up: Tensor
    softness: float | None = None
    is_targeted: bool = False
    others: tuple["Objective", ...] = ()  # one for each further receiver

    @classmethod
    def of(cls, view: View, goal: Goal, softness: float | None = None) -> "Objective":
        wanted = goal.wanted(view.labels, view.model.classes)
        others = tuple(cls.of(other, goal, softness) for other in view.others)
        return cls(wanted, wanted, softness, goal.target is not None, others)

    def __getitem__(self, rows: Tensor | slice) -> "Objective":
        return replace(self, wanted=self.wanted[rows], up=self.up[rows], others=tuple(o[rows] for o in self.others))

    def towards(self, rival: Tensor) -> "Objective":
        """The same goal, pursued through one wanted class (B,) a frame."""
        return replace(self, up=torch.zeros_like(self.up).scatter(1, rival[:, None], True))

    def margin(self, logits: Tensor) -> Tensor:
        """Above zero where the goal is met: (..., B)."""
        return _among(logits, self.wanted).amax(-1) - _among(logits, ~self.wanted).amax(-1)

    def value(self, logits: Tensor) -> Tensor:
        """The objective: (..., B). Only the gradient is softened by a `softness`."""
        top = torch.logsumexp if self.softness is None else torch.amax
        return top(_among(logits, self.up), -1) - top(_among(logits, ~self.wanted), -1)

    def weights(self, logits: Tensor) -> Tensor:
        """∂objective / ∂logits: (B, classes)."""
        if self.softness is not None:
            spread = logits.std(1, keepdim=True)
            logits = logits / torch.where(spread > 0, spread * self.softness, 1)
        return _among(logits, self.up).softmax(1) - _among(logits, ~self.wanted).softmax(1)


def _among(logits: Tensor, mask: Tensor) -> Tensor:
    return logits.masked_fill(~mask, -torch.inf)
