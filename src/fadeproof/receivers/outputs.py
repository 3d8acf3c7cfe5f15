"""From whatever a network returns to logits (B, classes)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fadeproof.core.classes import as_names, match
from fadeproof.core.errors import require
from fadeproof.core.layouts import as_array

Network = Callable[[Tensor], Any]

OUTPUTS = ("logits", "log-probabilities", "probabilities")
_SIGMOIDS = {"sigmoid", "special_expit"}
_SQUASHES = {"softmax", "log_softmax", "special_softmax", "exp", *_SIGMOIDS}
_MASKED = 30  # times the top score's RMS lead: an output that always lies this far below it is masked off


def first_of(returned: Any) -> Any:
    """The scores among what a network returned: its `logits`, or else the first of several arrays."""
    if isinstance(returned, Mapping):
        returned = returned["logits"] if "logits" in returned else next(iter(returned.values()))
    while isinstance(returned, tuple) or (isinstance(returned, list) and _is_batch(returned[0])):
        returned = returned[0]
    return returned


def _is_batch(item: Any) -> bool:
    """Whether the first item of a list is one of several outputs, rather than the answer for the first frame."""
    return item.ndim > 0 if isinstance(item, Tensor) else getattr(item, "ndim", 0) > 1


def _one_hot(decisions: Any, classes: Sequence[str]) -> Tensor:
    """Decisions, as positions or names, in the form of probabilities."""
    require(classes, "it returns decisions, not scores. Pass --classes with the name of each, in order.")
    if decisions.dtype.kind in "OSU":
        decisions = np.array(match(as_names(decisions), classes, "the list of classes"))
    positions = torch.from_numpy(decisions.astype(np.int64).ravel())
    require(
        positions.min() >= 0 and positions.max() < len(classes),
        f"its decisions run from {positions.min()} to {positions.max()}, but {len(classes)} classes are named. "
        "Pass --classes with the name of each, in order from 0.",
    )
    return F.one_hot(positions, len(classes)).float()


def scores_in(returned: Any, frames: int, classes: Sequence[str] = ()) -> Tensor:
    """The class scores (frames, columns) in what a network returned. Bare decisions need their `classes`."""
    scores = first_of(returned)
    if not (isinstance(scores, Tensor) and scores.is_floating_point()):
        values = as_array(scores)
        if values.dtype.kind in "biuOSU" and values.size == frames:
            return _one_hot(values, classes)
        scores = torch.tensor(values.astype(np.float32) if values.dtype.kind in "biu" else values)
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
    if ((scores >= 0) & (scores <= 1)).all():  # from a softmax, or from a sigmoid for each class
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


def score_error(found: Tensor, expected: Tensor, are_logits: bool = False) -> float:
    """The RMS error of scores (B, columns) over their RMS spread, to which outputs that are masked off add nothing.

    Among logits, an offset that a frame's outputs share is no error.
    """
    found, expected = found.double(), expected.double()
    error, spread = found - expected, expected
    if expected.shape[1] > 1:
        first, second = expected.topk(2).values.chunk(2, 1)
        floor = first - _MASKED * (first - second).square().mean().sqrt()
        is_live = (expected > floor).any(0)
        found = found - are_logits * error[:, is_live].mean(1, keepdim=True)
        error, live = found.maximum(floor) - expected.maximum(floor), expected.maximum(floor)[:, is_live]
        spread = live - live.mean(1, keepdim=True)
    return float((error.norm() / spread.norm()).nan_to_num(torch.inf, torch.inf))


class LastSquash(TorchFunctionMode):
    """Remembers what went into the last softmax, sigmoid or exponential."""

    argument: Tensor | None = None
    is_sigmoid = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "").strip("_").partition(".")[0]) in _SQUASHES and args:
            self.argument, self.is_sigmoid = args[0], name in _SIGMOIDS
        return func(*args, **(kwargs or {}))


def unsquashed(network: Network, inputs: Tensor, kind: str, classes: Sequence[str], keeps_odds: bool) -> Tensor:
    """The network's logits, taken from before its final softmax or sigmoid where it has one.

    A saturated softmax has neither a margin nor a gradient, which would make the model look safe. What enters a
    sigmoid for each class has the order of the scores but not their odds, so with `keeps_odds` it is log σ of that.
    """
    if kind == "logits":
        return to_logits(scores_in(network(inputs), len(inputs), classes), kind)
    with LastSquash() as last:
        returned = network(inputs)
    scores = scores_in(returned, len(inputs), classes)
    logits = to_logits(scores, kind)
    if last.argument is not None and last.argument.numel() == scores.numel():
        inner = _two_columns(last.argument.float().reshape(scores.shape))
        one_each = last.is_sigmoid and inner.shape == scores.shape
        if one_each and torch.allclose(inner.sigmoid(), scores.float(), atol=0.02):
            return F.logsigmoid(inner) if keeps_odds else inner
        if torch.allclose(inner.softmax(1), logits.softmax(1), atol=0.02):
            return inner
    return logits
