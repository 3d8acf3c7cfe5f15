"""The one training loop."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fadeproof.core import progress
from fadeproof.core.devices import repeatable_float32
from fadeproof.core.errors import require
from fadeproof.core.seeds import seeded


@dataclass(frozen=True)
class Schedule:
    """AdamW on a one-cycle schedule that peaks at `learning_rate`."""

    epochs: int
    batch_size: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.01


def fit(
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    examples: int,
    score: Callable[[], float],
    schedule: Schedule,
    seed: int,
    activity: str = "training",
) -> list[float]:
    """Minimise `loss(rows)` over shuffled batches of `range(examples)`, and return each epoch's validation `score`.

    The module is left in evaluation mode, with the weights of the last epoch that scored highest.
    """
    require(schedule.epochs >= 1, f"epochs must be at least 1, not {schedule.epochs}.")
    device = next(module.parameters()).device
    batches = math.ceil(examples / schedule.batch_size)
    steps = schedule.epochs * batches
    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=schedule.weight_decay, fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, schedule.learning_rate, max(steps, 10), pct_start=0.15)
    scores: list[float] = []
    best: dict[str, Tensor] = {}
    with seeded(seed, "training"), repeatable_float32():
        for epoch in range(schedule.epochs):
            module.train()
            # Equal batches: a last one of a single example would break batch norm.
            for batch, rows in enumerate(torch.randperm(examples).to(device).tensor_split(batches)):
                optimiser.zero_grad()
                with torch.enable_grad():
                    loss(rows).backward()
                optimiser.step()
                rate.step()
                progress.report(activity, (epoch * batches + batch + 1) / steps)
            module.eval()
            with torch.no_grad():
                scores.append(score())
            require(math.isfinite(scores[-1]), "training diverged: the validation score is not a number.")
            if scores[-1] >= max(scores):
                best = copy.deepcopy(module.state_dict())
    module.load_state_dict(best)
    return scores
