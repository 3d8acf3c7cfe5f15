"""ONNX operators that move values without changing them. Shapes and indices stay on the CPU."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.receivers.onnx.node import DTYPES, Node, Operator


def _reshape(node: Node, x: Tensor, shape: Tensor | None = None) -> Tensor:
    sizes = node.listed("shape", shape)
    sizes = [x.shape[k] if size == 0 and not node("allowzero") else size for k, size in enumerate(sizes)]
    if node("frames", 1) > 1 and sizes[:1] == [1] and x.shape[:1] == (node("frames"),):
        sizes[0] = len(x)  # a batch that the exporter fixed at one
    return x.reshape(sizes)


def _flatten(node: Node, x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[: node("axis", 1)]), -1)


def _squeeze(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    chosen = node.listed("axes", axes)
    return x.squeeze(chosen) if chosen else x.squeeze()


def _unsqueeze(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    chosen = node.listed("axes", None if axes is None else axes.flatten())
    for axis in sorted(axis % (x.ndim + len(chosen)) for axis in chosen):
        x = x.unsqueeze(axis)
    return x


def _slice(node: Node, x: Tensor, *given: Tensor | None) -> Tensor:
    names = "starts", "ends", "axes", "steps"
    starts, ends, axes, steps = map(node.listed, names, (*given, None, None, None, None))
    for start, end, axis, step in zip(starts, ends, axes or range(len(starts)), steps or [1] * len(ends), strict=True):
        if step > 0:
            x = x[(slice(None),) * (axis % x.ndim) + (slice(*slice(start, end, step).indices(x.shape[axis])),)]
        else:
            x = x.index_select(axis, torch.tensor(range(x.shape[axis])[start:end:step], device=x.device).long())
    return x


def _split(node: Node, x: Tensor, sizes: Tensor | None = None) -> tuple[Tensor, ...]:
    axis = node("axis", 0)
    return x.split(node.listed("split", sizes) or -(-x.shape[axis] // len(node.outputs)), axis)


def _positions(indices: Tensor, x: Tensor, axis: int) -> Tensor:
    return indices.to(x.device, torch.int64) % x.shape[axis]


def _gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = node("axis", 0) % x.ndim
    found = x.index_select(axis, _positions(indices, x, axis).flatten())
    return found.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    if node("batch_dims"):
        raise NotImplementedError("GatherND with batch_dims")
    return x[indices.to(x.device).unbind(-1)]


def _pad(node: Node, x: Tensor, pads: Tensor | None = None, value: Any = None, axes: Tensor | None = None) -> Tensor:
    amounts, mode = node.listed("pads", pads), node("mode", "constant")
    chosen = range(x.ndim) if axes is None else [axis % x.ndim for axis in axes.tolist()]
    ends = {axis: (amounts[k], amounts[k + len(chosen)]) for k, axis in enumerate(chosen)}
    if mode == "constant":
        flat = [amount for axis in reversed(range(x.ndim)) for amount in ends.get(axis, (0, 0))]
        return F.pad(x, flat, value=node("value", 0.0) if value is None else float(value))
    for axis, (before, after) in ends.items():
        if before or after:
            last = x.shape[axis] - 1
            places = torch.arange(-before, last + 1 + after, device=x.device)
            folded = {"edge": places.clamp(0, last), "wrap": places % (last + 1)}
            x = x.index_select(axis, (folded | {"reflect": last - (last - places.abs()).abs()})[mode])
    return x


def _reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    if (lengths != x.shape[node("time_axis", 0)]).any():
        raise NotImplementedError("ReverseSequence of unequal lengths")
    return x.flip(node("time_axis", 0))


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.is_floating_point() and dtype.is_floating_point else x.to(dtype)


def _filled(node: Node, shape: Tensor) -> Tensor:
    return node("value", torch.zeros(1)).reshape(()).expand(shape.tolist())


OPERATORS: dict[str, Operator] = {
    "Cast": lambda node, x: _cast(x, DTYPES[node("to")]),
    "CastLike": lambda node, x, like: _cast(x, like.dtype),
    "Concat": lambda node, *parts: torch.cat(parts, node("axis")),
    "ConstantOfShape": _filled,
    "Dropout": lambda node, x, *_: x,
    "Expand": lambda node, x, shape: x.expand(torch.broadcast_shapes(x.shape, tuple(shape.tolist()))),
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": lambda node, x, at: x.gather(node("axis", 0), _positions(at, x, node("axis", 0))),
    "GatherND": _gather_nd,
    "Identity": lambda node, x: x,
    "Pad": _pad,
    "Range": lambda node, start, stop, step: torch.arange(start.item(), stop.item(), step.item(), dtype=start.dtype),
    "Reshape": _reshape,
    "ReverseSequence": _reverse_sequence,
    "ScatterND": lambda node, x, at, values: x.index_put(at.to(x.device).unbind(-1), values),
    "Shape": lambda node, x: torch.tensor(x.shape[node("start") : node("end")], dtype=torch.int64),
    "Size": lambda node, x: torch.tensor(x.numel()),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": lambda node, x, repeats: x.repeat(repeats.tolist()),
    "Transpose": lambda node, x: x.permute(node("perm") or tuple(reversed(range(x.ndim)))),
    "Trilu": lambda node, x, k=None: (x.triu if node("upper", 1) else x.tril)(0 if k is None else int(k)),
    "Unsqueeze": _unsqueeze,
    "Where": lambda node, condition, x, y: torch.where(condition.to(x.device), x, y),
}
