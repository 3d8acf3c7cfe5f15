"""What a gradient attack climbs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fadeproof.attacks.view import Goal, View

_MOST_SPREAD = 3  # times the range of the top three; from 1 up, the cap leaves trained networks' figures as they are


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
        parts = wanted, wanted, softness, goal.target is not None, others
        return Thresholded(*parts, goal) if goal.rule.rejects else cls(*parts)

    def __getitem__(self, rows: Tensor | slice) -> "Objective":
        return replace(self, wanted=self.wanted[rows], up=self.up[rows], others=tuple(o[rows] for o in self.others))

    @property
    def needs_any_sure_class(self) -> bool:
        """As `Goal.needs_any_sure_class`."""
        return False

    def towards(self, rival: Tensor) -> "Objective":
        """The same goal, pursued through one wanted class (B,) a frame."""
        return replace(self, up=torch.zeros_like(self.up).scatter(1, rival[:, None], True))

    def margin(self, logits: Tensor) -> Tensor:
        """Above zero where the goal is met: (..., B)."""
        return _gap(logits, self.wanted, ~self.wanted, torch.amax)

    def value(self, logits: Tensor) -> Tensor:
        """The objective: (..., B). Only the gradient is softened by a `softness`."""
        return _gap(logits, self.up, ~self.wanted, torch.logsumexp if self.softness is None else torch.amax)

    def weights(self, logits: Tensor) -> Tensor:
        """∂objective / ∂logits: (B, classes)."""
        return _gap_weights(self._softened(logits), self.up, ~self.wanted)

    def _softened(self, logits: Tensor) -> Tensor:
        if self.softness is None:
            return logits
        temperature = self.softness * spread(logits)[:, None]
        return logits / torch.where(temperature > 0, temperature, 1)


@dataclass(frozen=True)
class Thresholded(Objective):
    """The objective against a receiver that rejects below a confidence p. It accepts a group G of classes where

        min(max z[G] − max z[not G], logsumexp z[G] − logsumexp z[not G] − log(p / (1 − p))) > 0.

    If a rejection wins, the attack lowers this for the true group. If not, it raises it for the leading wanted one.
    Log-odds never saturate, as the probability would.
    """

    goal: Goal = field(default_factory=Goal)

    @property
    def needs_any_sure_class(self) -> bool:
        return self.goal.needs_any_sure_class

    def _sides(self, logits: Tensor, up: Tensor) -> tuple[Tensor, Tensor, float]:
        """The classes to raise, those to lower, and what the threshold adds to the log-odds between them."""
        if self.goal.rejection_wins:
            return up, ~self.wanted, self.goal.rule.log_odds
        group = self.goal.rule.like(_among(logits, up).argmax(-1), logits.shape[-1])
        return group, ~group, -self.goal.rule.log_odds

    def _lead(self, logits: Tensor, up: Tensor, top: Callable[..., Tensor]) -> tuple[Tensor, Tensor]:
        """The objective (..., B), and where the threshold rather than the order of the classes sets it."""
        raised, lowered, offset = self._sides(logits, up)
        order, odds = _gap(logits, raised, lowered, top), _gap(logits, raised, lowered, torch.logsumexp) + offset
        by_threshold = (odds > order) == self.goal.rejection_wins
        return torch.where(by_threshold, odds, order), by_threshold

    def margin(self, logits: Tensor) -> Tensor:
        return self._lead(logits, self.wanted, torch.amax)[0]

    def value(self, logits: Tensor) -> Tensor:
        return self._lead(logits, self.up, torch.logsumexp if self.softness is None else torch.amax)[0]

    def weights(self, logits: Tensor) -> Tensor:
        by_threshold = self._lead(logits, self.up, torch.amax)[1]
        raised, lowered, _ = self._sides(logits, self.up)
        return _gap_weights(torch.where(by_threshold[:, None], logits, self._softened(logits)), raised, lowered)


def spread(logits: Tensor) -> Tensor:
    """The scale of each frame's logits (B,): their standard deviation, capped by the range of the top three.

    Without the cap, one output that is masked with −1e9 would make all the others look alike.
    """
    top = logits.topk(min(3, logits.shape[1])).values
    return logits.std(1).fmin(_MOST_SPREAD * (top[:, 0] - top[:, -1]))


def _gap(logits: Tensor, up: Tensor, down: Tensor, top: Callable[..., Tensor]) -> Tensor:
    return top(_among(logits, up), -1) - top(_among(logits, down), -1)


def _gap_weights(logits: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return _among(logits, up).softmax(1) - _among(logits, down).softmax(1)


def _among(logits: Tensor, mask: Tensor) -> Tensor:
    return logits.masked_fill(~mask, -torch.inf)
