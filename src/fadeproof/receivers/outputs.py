"""From whatever a network returns to logits (B, classes)."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fadeproof.core.errors import require

Network = Callable[[Tensor], Any]

OUTPUTS = ("logits", "log-probabilities", "probabilities")
_SQUASHES = {"softmax", "log_softmax", "sigmoid", "special_expit", "special_softmax", "exp"}


def scores_in(returned: Any, frames: int) -> Tensor:
    """The class scores (frames, columns) in what a network returned: a tensor, or the first of several."""
    if isinstance(returned, Mapping):
        returned = returned["logits"] if "logits" in returned else next(iter(returned.values()))
    while isinstance(returned, tuple | list):
        returned = returned[0]
    scores = torch.as_tensor(returned)
    rows_are_frames = frames == 1 or scores.shape[:1] == (frames,)  # a model's own squeeze() drops a batch of one
    require(
        scores.is_floating_point() and rows_are_frames and sum(size > 1 for size in scores.shape) <= 1 + (frames > 1),
        f"for {frames} frames it returns {scores.dtype} of shape {tuple(scores.shape)}, not a row of scores for each.",
    )
    return scores.reshape(frames, -1)


def kind_of(scores: Tensor) -> str:
    """Which of `OUTPUTS` these scores are. They should come from inputs of every sort."""
    scores = scores.float()
    tolerance = 0.02  # half-precision and quantised outputs sum to 1 only roughly
    if ((scores >= 0) & (scores <= 1)).all() and (scores.shape[1] == 1 or (scores.sum(1) - 1).abs().max() < tolerance):
        return "probabilities"
    return "log-probabilities" if scores.shape[1] > 1 and scores.logsumexp(1).abs().max() < tolerance else "logits"


def to_logits(scores: Tensor, kind: str) -> Tensor:
    """Finite logits with the same decisions as the scores. One column is the score of the second of two classes."""
    scores = scores.float()
    smallest = torch.finfo(torch.float32).tiny
    if kind == "probabilities":
        scores = (torch.cat([1 - scores, scores], 1) if scores.shape[1] == 1 else scores).clamp(min=smallest).log()
    return _two_columns(scores).clamp(min=-1e30)


def _two_columns(logits: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


class _LastSquash(TorchFunctionMode):
    """Remembers what went into the last softmax, sigmoid or exponential."""

    argument: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _SQUASHES and args:
            self.argument = args[0]
        return func(*args, **(kwargs or {}))


def unsquashed(network: Network, inputs: Tensor, kind: str) -> Tensor:
    """The network's logits, taken from before its final softmax or sigmoid where it has one.

    A saturated softmax has neither a margin nor a gradient, which would make the model look safe.
    """
    if kind == "logits":
        return to_logits(scores_in(network(inputs), len(inputs)), kind)
    with _LastSquash() as last:
        returned = network(inputs)
    scores = scores_in(returned, len(inputs))
    logits = to_logits(scores, kind)
    if last.argument is not None and last.argument.numel() == scores.numel():
        inner = _two_columns(last.argument.float().reshape(scores.shape))
        if torch.allclose(inner.softmax(1), logits.softmax(1), atol=0.02):
            return inner
    return logits
