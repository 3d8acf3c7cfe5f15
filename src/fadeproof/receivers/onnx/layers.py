"""ONNX operators with weights or windows. Each calls torch.nn.functional by position, so the fast copy applies."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.receivers.onnx.node import Node, Operator


def _window(node: Node, x: Tensor, kernel: Sequence[int]) -> tuple[list[int], list[int], list[int], list[int]]:
    """The strides and dilations of a sliding window, and its padding before and after on each axis."""
    rank, mode = len(kernel), node("auto_pad", "NOTSET")
    strides, dilations = node("strides") or [1] * rank, node("dilations") or [1] * rank
    if not mode.startswith("SAME"):
        pads = node("pads") or [0] * 2 * rank
        return strides, dilations, pads[:rank], pads[rank:]
    totals = [
        max(0, (size - 1) // stride * stride + (width - 1) * dilation + 1 - size)
        for size, width, stride, dilation in zip(x.shape[2:], kernel, strides, dilations, strict=True)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (strides, dilations, less, more) if mode == "SAME_UPPER" else (strides, dilations, more, less)


def _padded(x: Tensor, before: Sequence[int], after: Sequence[int], value: float = 0) -> Tensor:
    amounts = [amount for ends in reversed(list(zip(before, after, strict=True))) for amount in ends]
    return F.pad(x, amounts, value=value) if any(amounts) else x


def conv(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    strides, dilations, before, after = _window(node, x, weight.shape[2:])
    if before != after:
        x, before = _padded(x, before, after), [0] * len(before)
    return getattr(F, f"conv{len(strides)}d")(x, weight, bias, strides, before, dilations, node("group", 1))


def _conv_transpose(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    strides, dilations, before, after = _window(node, x, weight.shape[2:])
    options = strides, 0, node("output_padding", 0), node("group", 1), dilations
    full = getattr(F, f"conv_transpose{len(strides)}d")(x, weight, bias, *options)
    return _padded(full, [-amount for amount in before], [-amount for amount in after])


def _max_pool(node: Node, x: Tensor) -> Tensor:
    strides, dilations, before, after = _window(node, x, kernel := node("kernel_shape"))
    pool = getattr(F, f"max_pool{len(kernel)}d")
    x = _padded(x, before, after, -torch.inf)
    return pool(x, kernel, strides, 0, dilations, ceil_mode=bool(node("ceil_mode")))


def _average_pool(node: Node, x: Tensor) -> Tensor:
    strides, _, before, after = _window(node, x, kernel := node("kernel_shape"))
    pool, rounds_up = getattr(F, f"avg_pool{len(kernel)}d"), bool(node("ceil_mode"))
    if before == after and all(2 * pad <= width for pad, width in zip(before, kernel, strict=True)):
        return pool(x, kernel, strides, before, rounds_up, bool(node("count_include_pad")))
    mean = pool(_padded(x, before, after), kernel, strides, 0, rounds_up)
    if node("count_include_pad"):
        return mean
    return mean / pool(_padded(torch.ones_like(x[:1, :1]), before, after), kernel, strides, 0, rounds_up)


def matmul(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return F.linear(x, y.T) if y.ndim == 2 and x.is_floating_point() else x @ y


def gemm(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    x, weight = x.T if node("transA") else x, weight if node("transB") else weight.T
    alpha, beta = node("alpha", 1.0), node("beta", 1.0)
    if alpha == beta == 1 and (bias is None or bias.shape == weight.shape[:1]):
        return F.linear(x, weight, bias)
    return alpha * F.linear(x, weight) + (0 if bias is None else beta * bias)


def _batch_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return F.batch_norm(x, mean, variance, scale, bias, False, 0.0, node("epsilon", 1e-5))


def _layer_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    shape = x.shape[node("axis", -1) :]
    if scale.shape == shape and (bias is None or bias.shape == shape):
        return F.layer_norm(x, shape, scale, bias, node("epsilon", 1e-5))
    return F.layer_norm(x, shape, None, None, node("epsilon", 1e-5)) * scale + (0 if bias is None else bias)


def _group_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    scale, bias = (values.repeat_interleave(x.shape[1] // len(values)) for values in (scale, bias))
    return F.group_norm(x, node("num_groups", x.shape[1]), scale, bias, node("epsilon", 1e-5))


def _attention(node: Node, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    if is_packed := query.ndim == 3:
        heads = node("q_num_heads"), node("kv_num_heads"), node("kv_num_heads")
        parts = zip((query, key, value), heads, strict=True)
        query, key, value = (x.unflatten(2, (count, -1)).transpose(1, 2) for x, count in parts)
    options = {"is_causal": bool(node("is_causal")), "scale": node("scale"), "enable_gqa": True}
    mixed = F.scaled_dot_product_attention(query, key, value, mask, **options)
    return mixed.transpose(1, 2).flatten(2) if is_packed else mixed


def _resize(node: Node, x: Tensor, *given: Tensor | None) -> Tensor:
    scales, sizes = (*given, None)[1:3] if len(given) > 1 else (given[0], None)
    if sizes is None:
        assert scales is not None
        sizes = (torch.tensor(x.shape) * scales.cpu()).long()
    if node("mode", "nearest") == "nearest":
        return F.interpolate(x, sizes.tolist()[2:])
    corners = node("coordinate_transformation_mode") == "align_corners"
    return F.interpolate(x, sizes.tolist()[2:], mode="linear" if x.ndim == 3 else "bilinear", align_corners=corners)


OPERATORS: dict[str, Operator] = {
    "Attention": _attention,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Conv": conv,
    "ConvTranspose": _conv_transpose,
    "Einsum": lambda node, *inputs: torch.einsum(node("equation"), *inputs),
    "Gemm": gemm,
    "GlobalAveragePool": lambda node, x: x.mean(list(range(2, x.ndim)), True),
    "GlobalMaxPool": lambda node, x: x.amax(list(range(2, x.ndim)), True),
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "MatMul": matmul,
    "MaxPool": _max_pool,
    "RMSNormalization": lambda node, x, k: k * F.rms_norm(x, x.shape[node("axis", -1) :], None, node("epsilon", 1e-5)),
    "Resize": _resize,
    "Upsample": _resize,
}
