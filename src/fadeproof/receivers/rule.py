"""The product's own decision rule: classes that count as the same, and a confidence below which it rejects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fadeproof.core.classes import as_names, match
from fadeproof.core.errors import look_up, require

REJECTED, REJECTED_NAME = -1, "(rejected)"  # the decision on a frame that is given no class
_REJECTIONS = {"lost": "lost", "safe": "safe"}


@dataclass(frozen=True)
class Rule:
    """What a product does with its model's scores.

    Each entry of `same` names classes that count as one. The receiver rejects a frame when the probability of its
    decision, summed over such classes, is below `reject_below`. A rejected frame is never right. With `rejection`
    "lost" an adversary wins by causing one; with "safe" it needs a wrong class that is accepted.
    """

    same: Sequence[Sequence[str] | str] = ()
    reject_below: float | None = None
    rejection: str = "lost"

    def __post_init__(self) -> None:
        entries = [self.same] if isinstance(self.same, str) else self.same
        groups = tuple(as_names(entry.split(",") if isinstance(entry, str) else list(entry)) for entry in entries)
        for group in groups:
            require(len(group) > 1, f"--same {','.join(group)}: name two classes or more, as in QAM16,QAM64.")
        require(
            self.reject_below is None or 0 <= self.reject_below < 1,
            f"--reject-below is a probability from 0 to under 1, such as 0.8, not {self.reject_below}.",
        )
        object.__setattr__(self, "same", groups)
        object.__setattr__(self, "rejection", look_up("kind of rejection", self.rejection, _REJECTIONS))
        require(self.reject_below or self.rejection == "lost", "--rejection needs --reject-below, or none is rejected.")

    def among(self, classes: Sequence[str], owner: str) -> "Decider":
        """This rule for a model with these outputs. Groups that share a class become one."""
        groups = list(range(len(classes)))
        for names in self.same:
            joined = {groups[position] for position in match(names, classes, owner)}
            groups = [min(joined) if group in joined else group for group in groups]
        require(not self.same or any(groups), f"{owner}: --same leaves one class, so no decision could be wrong.")
        return Decider(tuple(groups) if self.same else (), float(self.reject_below or 0), self.rejection == "lost")


@dataclass(frozen=True)
class Decider:
    """A `Rule` on positions among a receiver's outputs. The default is the plain argmax."""

    groups: tuple[int, ...] = ()  # for each class, the first that counts as the same
    reject_below: float = 0.0
    rejection_is_loss: bool = True

    @property
    def rejects(self) -> bool:
        return self.reject_below > 0

    @property
    def log_odds(self) -> float:
        """The threshold as log(p / (1 − p))."""
        return math.log(self.reject_below / (1 - self.reject_below))

    def group(self, classes: Tensor) -> Tensor:
        """The group of each class. `REJECTED` stays as it is."""
        return classes.new_tensor([*self.groups, REJECTED])[classes.long()] if self.groups else classes

    def like(self, classes: Tensor, count: int) -> Tensor:
        """Which of `count` classes count as each of these: (...) to bool (..., count)."""
        return self.group(classes)[..., None] == self.group(torch.arange(count, device=classes.device))

    def decide(self, logits: Tensor) -> Tensor:
        """The top class, or `REJECTED`: (..., classes) to int64 (...)."""
        top = logits.argmax(-1)
        if not self.rejects:
            return top
        confidence = (logits.double().softmax(-1) * self.like(top, logits.shape[-1])).sum(-1)
        return top.masked_fill(confidence < self.reject_below, REJECTED)

    def is_right(self, decisions: Tensor, labels: Tensor) -> Tensor:
        return self.group(decisions) == self.group(labels)

    def record(self, classes: Sequence[str]) -> dict[str, Any] | None:
        """The `rule` of a results.json: None for the plain argmax."""
        shared = sorted({group for position, group in enumerate(self.groups) if group != position})
        same = [[name for name, own in zip(classes, self.groups, strict=True) if own == group] for group in shared]
        rejection = "lost" if self.rejection_is_loss else "safe"
        rule = {"same": same, "reject_below": self.reject_below or None, "rejection": rejection}
        return rule if same or self.rejects else None
