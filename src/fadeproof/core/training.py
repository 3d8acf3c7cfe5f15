"""The one training loop."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from fadeproof.core import progress
from fadeproof.core.devices import repeatable_float32
from fadeproof.core.errors import require
from fadeproof.core.seeds import seeded

_MIN_STEPS, _MAX_DEFAULT_EPOCHS = 1500, 100
_SAVE_EVERY_SECONDS = 60


@dataclass(frozen=True)
class Schedule:
    """AdamW on a one-cycle schedule that peaks at `learning_rate`.

    A `relative` rate is a share of each tensor's RMS, so that trained weights of any scale are tuned alike.
    """

    epochs: int
    batch_size: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    relative: bool = False
    max_gradient_norm: float | None = None

    def epochs_for(self, examples: int) -> int:
        """`epochs`, or more for a set so small that it needs further passes to get enough steps."""
        return max(self.epochs, min(_MAX_DEFAULT_EPOCHS, _MIN_STEPS * self.batch_size // examples))


class Journal(Protocol):
    """Keeps the state of a run, from which an interrupted one goes on to the very same weights."""

    def load(self) -> dict[str, Any] | None: ...

    def save(self, state: dict[str, Any]) -> None: ...


def fit(
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    examples: int,
    score: Callable[[], float],
    schedule: Schedule,
    seed: int,
    activity: str = "training",
    journal: Journal | None = None,
) -> list[float]:
    """Minimise `loss(rows)` over shuffled batches of `range(examples)`, and return each epoch's validation `score`.

    The module is left in evaluation mode, with the weights of the last epoch that scored highest. The `journal` is
    written after each epoch, and each minute within one.
    """
    require(schedule.epochs >= 1, f"epochs must be at least 1, not {schedule.epochs}.")
    device = next(module.parameters()).device
    batches = math.ceil(examples / schedule.batch_size)
    steps = schedule.epochs * batches
    groups = _by_size(module) if schedule.relative else {1.0: list(module.parameters())}
    optimiser = torch.optim.AdamW(
        [{"params": group} for group in groups.values()], weight_decay=schedule.weight_decay, fused=True
    )
    peaks = [schedule.learning_rate * size for size in groups]
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, peaks, max(steps, 10), pct_start=0.15)
    parts: dict[str, Any] = {"module": module, "optimiser": optimiser, "rate": rate}
    state: dict[str, Any] = {"step": 0, "scores": []}
    saved_at = time.monotonic()
    with seeded(seed, "training"), repeatable_float32():
        if journal and (stored := journal.load()):
            state = stored
            torch.set_rng_state(state["random"])
            for name, part in parts.items():
                part.load_state_dict(state[name])
        first, scores = state["step"], state["scores"]
        for step in range(first, steps):
            batch = step % batches
            if batch == 0:
                state["order"] = torch.randperm(examples)
            if batch == 0 or step == first:
                module.train()
                # Equal batches: a last one of a single example would break batch norm.
                rows = state["order"].to(device).tensor_split(batches)
            optimiser.zero_grad()
            with torch.enable_grad():
                loss(rows[batch]).backward()
            if schedule.max_gradient_norm:
                nn.utils.clip_grad_norm_(module.parameters(), schedule.max_gradient_norm)
            optimiser.step()
            rate.step()
            if ends_epoch := batch == batches - 1:
                module.eval()
                with torch.no_grad():
                    scores.append(score())
                require(math.isfinite(scores[-1]), "training diverged: the validation score is not a number.")
                if scores[-1] >= max(scores):
                    state["best"] = copy.deepcopy(module.state_dict())
            if journal and (ends_epoch or time.monotonic() - saved_at > _SAVE_EVERY_SECONDS):
                now = {"step": step + 1, "random": torch.get_rng_state()}
                journal.save(state | now | {name: part.state_dict() for name, part in parts.items()})
                saved_at = time.monotonic()
            progress.report(activity, (step + 1) / steps)
    module.eval().load_state_dict(state["best"])
    return scores


def best_epoch(scores: list[float]) -> int:
    """The epoch that `fit` kept, counting from 1."""
    return len(scores) - scores[::-1].index(max(scores))


def _by_size(module: nn.Module) -> dict[float, list[nn.Parameter]]:
    """The trainable tensors by their RMS, to a power of two. One of zeros counts as the smallest of the others."""
    weights = [weight for weight in module.parameters() if weight.requires_grad and weight.numel()]
    sizes = [float(weight.detach().abs().square().mean().sqrt().log2().round().exp2()) for weight in weights]
    groups = defaultdict(list)
    for weight, size in zip(weights, sizes, strict=True):
        groups[size or min(filter(None, sizes), default=1.0)].append(weight)
    return groups
