"""ONNX operators that work value by value, and reductions."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.receivers.onnx.node import Node, Operator

# Operators whose torch function has the same name in lower case, and those where it has another.
_NAMESAKES = "Abs Acos Add Asin Atan Ceil Cos Cosh Erf Exp Floor Greater Less Log Mul Neg Reciprocal Relu Round Sigmoid"
_NAMESAKES += " Sign Sin Sinh Sub Tan Tanh IsNaN IsInf"
_RENAMED = {"Equal": "eq", "GreaterOrEqual": "ge", "LessOrEqual": "le"} | {
    name: f"logical_{name.lower()}" for name in ("And", "Or", "Not", "Xor")
}


def _plain(function: Callable[..., Tensor]) -> Operator:
    return lambda node, *inputs: function(*inputs)


def _folding(function: Callable[[Tensor, Tensor], Tensor]) -> Operator:
    return lambda node, *inputs: functools.reduce(function, inputs)


def _sqrt(x: Tensor) -> Tensor:
    """With a gradient of zero at zero, where torch's is infinite."""
    is_zero = x == 0
    return x.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)


def _clip(node: Node, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    low, high = (node(name) if bound is None else bound.item() for name, bound in (("min", low), ("max", high)))
    return x if low is None and high is None else x.clamp(low, high)


def _along_axis(function: Callable[[Tensor, int], Tensor]) -> Operator:
    """Before opset 13, a softmax covered every axis from `axis` on."""

    def run(node: Node, x: Tensor) -> Tensor:
        if node.opset >= 13:
            return function(x, node("axis", -1))
        return function(x.flatten(node("axis", 1)), -1).reshape(x.shape)

    return run


def _reducing(function: Callable[[Tensor, list[int], bool], Tensor]) -> Operator:
    def run(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
        chosen = node.listed("axes", None if axes is None else axes.flatten())
        if not chosen and node("noop_with_empty_axes"):
            return x
        return function(x, chosen or list(range(x.ndim)), bool(node("keepdims", 1)))

    return run


def _product(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    for axis in axes:
        x = x.prod(axis, True)
    return x if keep else x.squeeze(axes)


def _dft(node: Node, x: Tensor, length: Tensor | None = None, axis: Tensor | None = None) -> Tensor:
    along = node("axis", 1 if node.opset < 20 else -2) if axis is None else int(axis)
    signal = x[..., 0].float() if x.shape[-1] == 1 else torch.complex(x[..., 0].float(), x[..., 1].float())
    transform = torch.fft.ifft if node("inverse") else torch.fft.rfft if node("onesided") else torch.fft.fft
    return torch.view_as_real(transform(signal, None if length is None else int(length), along % x.ndim))


OPERATORS: dict[str, Operator] = {
    **{name: _plain(getattr(torch, name.lower())) for name in _NAMESAKES.split()},
    **{name: _plain(getattr(torch, function)) for name, function in _RENAMED.items()},
    "ArgMax": lambda node, x: x.argmax(node("axis", 0), bool(node("keepdims", 1))),
    "Celu": lambda node, x: F.celu(x, node("alpha", 1.0)),
    "Clip": _clip,
    "CumSum": lambda node, x, axis: x.cumsum(int(axis)),
    "DFT": _dft,
    "Div": lambda node, x, y: torch.div(x, y, rounding_mode=None if x.is_floating_point() else "trunc"),
    "Elu": lambda node, x: F.elu(x, node("alpha", 1.0)),
    "Erfc": _plain(torch.erfc),
    "Gelu": lambda node, x: F.gelu(x, approximate=node("approximate", "none")),
    "HardSigmoid": lambda node, x: (node("alpha", 0.2) * x + node("beta", 0.5)).clamp(0, 1),
    "HardSwish": _plain(F.hardswish),
    "LeakyRelu": lambda node, x: F.leaky_relu(x, node("alpha", 0.01)),
    "LogSoftmax": _along_axis(torch.log_softmax),
    "LpNormalization": lambda node, x: F.normalize(x, node("p", 2), node("axis", -1), torch.finfo().tiny),
    "Max": _folding(torch.maximum),
    "Mean": lambda node, *inputs: sum(inputs) / len(inputs),
    "Min": _folding(torch.minimum),
    "Mish": _plain(F.mish),
    "Mod": lambda node, x, y: torch.fmod(x, y) if node("fmod") else x % y,
    "PRelu": lambda node, x, slope: torch.where(x < 0, slope * x, x),
    "Pow": lambda node, x, y: (x ** (y.item() if y.numel() == 1 and y.ndim <= x.ndim else y)).to(x.dtype),
    "ReduceL1": _reducing(lambda x, axes, keep: x.abs().sum(axes, keep)),
    "ReduceL2": _reducing(lambda x, axes, keep: torch.linalg.vector_norm(x, 2, axes, keep)),
    "ReduceLogSumExp": _reducing(torch.logsumexp),
    "ReduceMax": _reducing(torch.amax),
    "ReduceMean": _reducing(torch.mean),
    "ReduceMin": _reducing(torch.amin),
    "ReduceProd": _reducing(_product),
    "ReduceSum": _reducing(torch.sum),
    "ReduceSumSquare": _reducing(lambda x, axes, keep: x.square().sum(axes, keep)),
    "Selu": lambda node, x: node("gamma", 1.050700987) * F.elu(x, node("alpha", 1.673263242)),
    "Softmax": _along_axis(torch.softmax),
    "Softplus": _plain(F.softplus),
    "Softsign": _plain(F.softsign),
    "Sqrt": _plain(_sqrt),
    "Sum": _folding(torch.add),
    "Swish": lambda node, x: x * torch.sigmoid(node("alpha", 1.0) * x),
    "ThresholdedRelu": lambda node, x: F.threshold(x, node("alpha", 1.0), 0),
}
