"""ONNX's integer operators, on floats that count in steps: q = clip(x / scale + zero), x = (q − zero)·scale.

Activations are rounded only while the copy is checked. Without rounding it is the smooth function that the
quantised model approximates, whose gradients are the useful ones.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from fadeproof.receivers.onnx import arithmetic, layers
from fadeproof.receivers.onnx.node import Node, Operator
from fadeproof.receivers.onnx.recurrent import recurrent

_ONE = torch.ones(())


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    """One value, or one for each place on an axis of x."""
    shape = () if values.numel() == 1 else (-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    return values.to(x.device, torch.float32).reshape(shape)


def _real(q: Tensor, scale: Tensor, zero: Tensor | None, axis: int = -1) -> Tensor:
    return (q.float() if zero is None else q.float() - _along(zero, q, axis)) * _along(scale, q, axis)


def _steps(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    limits, axis = torch.iinfo(node.integer_type if zero is None else zero.dtype), node("axis", 1)
    q = x.float() / _along(scale, x, axis)
    q = q.round() if node.rounds or node("of_weights") else q
    return (q if zero is None else q + _along(zero, x, axis)).clamp(limits.min, limits.max)


def _dynamic(node: Node, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if not node.rounds:  # the range follows the input, so nothing is clipped
        return x, x.new_ones(()), x.new_zeros(())
    low, high = x.min().clamp(max=0), x.max().clamp(min=0)
    scale = torch.where(high > low, (high - low) / 255, 1)
    zero = (-low / scale).round()
    return ((x / scale).round() + zero).clamp(0, 255), scale, zero


def _conv(node: Node, *inputs: Tensor) -> Tensor:
    bias = _real(inputs[8], inputs[1] * inputs[4], None) if len(inputs) > 8 else None
    return _steps(
        node,
        layers.conv(node, _real(inputs[0], inputs[1], inputs[2]), _real(inputs[3], inputs[4], inputs[5], 0), bias),
        *inputs[6:8],
    )


def _gemm(node: Node, *inputs: Tensor) -> Tensor:
    bias, *output = (*inputs[6:], None)[: max(1, len(inputs) - 6)]
    bias = None if bias is None else _real(bias, inputs[1] * inputs[4] * node("alpha", 1.0), None)
    weight = _real(inputs[3], inputs[4], inputs[5], 0 if node("transB") else 1)
    y = layers.gemm(node, _real(inputs[0], inputs[1], inputs[2]), weight, bias)
    return _steps(node, y, *output) if output else y  # type: ignore[arg-type]


def _lstm(node: Node, x: Tensor, w: Tensor, r: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    def real(q: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        return ((q.float() - zero.to(q.device).reshape(len(q), 1, -1)) * scale.reshape(len(q), 1, -1)).mT

    return recurrent(replace(node, op="LSTM"), x, real(w, *rest[5:7]), real(r, *rest[7:9]), *rest[:5])


def _concat(node: Node, scale: Tensor, zero: Tensor, *parts: Tensor) -> Tensor:
    joined = torch.cat([_real(parts[k], parts[k + 1], parts[k + 2]) for k in range(0, len(parts), 3)], node("axis"))
    return _steps(node, joined, scale, zero)


def _between_steps(operator: Operator, operands: int) -> Operator:
    """A float operator whose operands each come with a scale and a zero, as its result does."""

    def run(node: Node, *inputs: Tensor) -> Tensor:
        reals = (_real(inputs[k], inputs[k + 1], inputs[k + 2]) for k in range(0, 3 * operands, 3))
        return _steps(node, operator(replace(node, opset=node("opset", node.opset)), *reals), *inputs[3 * operands :])

    return run


def _on_integers(operator: Operator, weight_axis: int) -> Callable[..., Tensor]:
    def run(node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None) -> Tensor:
        return operator(node, _real(x, _ONE, x_zero), _real(w, _ONE, w_zero, weight_axis))

    return run


_FLOAT = arithmetic.OPERATORS | layers.OPERATORS
OPERATORS: dict[str, Operator] = {
    "ConvInteger": _on_integers(layers.conv, 0),
    "DequantizeLinear": lambda node, q, scale, zero=None: _real(q, scale, zero, node("axis", 1)),
    "DynamicQuantizeLSTM": _lstm,
    "DynamicQuantizeLinear": _dynamic,
    "MatMulInteger": _on_integers(layers.matmul, -1),
    "QGemm": _gemm,
    "QLinearConcat": _concat,
    "QLinearConv": _conv,
    "QuantizeLinear": _steps,
    **{f"QLinear{name}": _between_steps(_FLOAT[name], 2) for name in ("Add", "MatMul", "Mul")},
    **{
        f"QLinear{name}": _between_steps(_FLOAT[name], 1)
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
}
