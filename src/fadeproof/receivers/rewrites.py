"""Torch modes that run any module differently without touching it: faster, or with gradients that pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fadeproof.receivers.recurrent import CELLS, frozen
from fadeproof.receivers.tracing import RECURRENT, Trace

_STEPS = {"round", "floor", "ceil", "trunc", "sign"}
_CASTS = {"to", "type", "char", "byte", "short", "int", "long"}
_DIVISIONS = {"floor_divide", "__floordiv__"}


class Passable(TorchFunctionMode):
    """The same values, with gradients through cuDNN's recurrent layers and, if asked, through rounding and `detach`."""

    def __init__(self, straight_through: bool) -> None:
        super().__init__()
        self.straight_through = straight_through

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in RECURRENT and isinstance(args[3], bool):
            args = (*args[:5], 0.0, True, *args[7:])  # cuDNN keeps what backward needs only in training; no dropout
        name = getattr(func, "__name__", "") if self.straight_through else ""
        if name == "detach":
            return args[0]
        if not (name in _STEPS | _CASTS | _DIVISIONS and getattr(args[0], "requires_grad", False)):
            return func(*args, **(kwargs or {}))
        result = func(args[0].detach(), *args[1:], **(kwargs or {}))
        if name in _CASTS and (not isinstance(result, Tensor) or result.is_floating_point() or result.is_complex()):
            return func(*args, **(kwargs or {}))
        smooth = args[0] / args[1] if name in _DIVISIONS else args[0]
        return result + (smooth - smooth.detach())  # an integer stays real, so that it can carry a gradient


class Accelerated(TorchFunctionMode):
    """Every convolution channels-last and 2-D, and every layer but the last (of `outputs` units) in `dtype`.

    Given a `trace`, the weights count as frozen: batch norms are folded into them, and they are prepared once.
    """

    def __init__(self, dtype: torch.dtype, outputs: int, trace: Trace | None = None) -> None:
        super().__init__()
        self.dtype, self.outputs = dtype, outputs
        self._frozen = trace is not None
        self._norms = trace.foldable_norms() if trace else {}
        self._folded: set[int] = set()
        self._weights: dict[int, tuple[Tensor, Tensor | None]] = {}
        self._rules: dict[Any, Callable[..., Any]] = {
            F.conv1d: self._conv1d,
            F.conv2d: self._conv2d,
            F.linear: self._linear,
            F.batch_norm: self._batch_norm,
            F.max_pool1d: _max_pool1d,
            F.max_pool2d: _max_pool2d,
            Tensor.view: _view,
            **{f: partial(in_any_layout, f) for f in (Tensor.flatten, torch.flatten, Tensor.reshape, torch.reshape)},
            **{f: partial(frozen, f, dtype) for f in CELLS if self._frozen},
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.rule_for(func)(*args, **(kwargs or {}))

    def rule_for(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return self._rules.get(function, function)

    def autocast(self, device: torch.device) -> torch.autocast:
        """For the layers that there is no rule for."""
        return torch.autocast(device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    @contextmanager
    def running(self, device: torch.device) -> Iterator[None]:
        with self.autocast(device), self:
            yield

    def prepared(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        """A layer's weight and bias in `dtype`, with its batch norm folded in and a convolution's made 2-D."""
        if ready := self._weights.get(id(weight)):
            return ready
        key, is_stored = id(weight), self._frozen and isinstance(weight, nn.Parameter)
        if is_stored:
            weight, bias = weight.detach(), None if bias is None else bias.detach()
            if norm := self._norms.get(key):
                weight, bias = (part.detach() for part in folded(weight, bias, norm))
                self._folded.add(id(norm["mean"]))
        if weight.ndim > 2:
            weight = (weight[:, :, None] if weight.ndim == 3 else weight).to(memory_format=torch.channels_last)
        ready = weight.to(dtype), None if bias is None else bias.to(dtype)
        if is_stored:
            self._weights[key] = ready
        return ready

    def _conv2d(self, x: Tensor, weight: Tensor, bias: Tensor | None = None, *options: Any, **named: Any) -> Tensor:
        x = x.to(self.dtype).contiguous(memory_format=torch.channels_last)
        return F.conv2d(x, *self.prepared(weight, bias, self.dtype), *options, **named)

    def _conv1d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        options = _row(1, stride), _row(0, padding), _row(1, dilation), groups
        return self._conv2d(x.unsqueeze(2), weight, bias, *options).squeeze(2)

    def dtype_of_dense(self, weight: Tensor) -> torch.dtype:
        return torch.float32 if len(weight) == self.outputs else self.dtype  # a margin is a small gap of large logits

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        dtype = self.dtype_of_dense(weight)
        with torch.autocast(x.device.type, enabled=False):
            return F.linear(x.to(dtype), *self.prepared(weight, bias, dtype))

    def has_folded(self, running_mean: Tensor) -> bool:
        return id(running_mean) in self._folded

    def _batch_norm(self, x: Tensor, mean: Tensor, *more: Any, **named: Any) -> Tensor:
        if self.has_folded(mean):
            return x
        if x.ndim == 3:  # only an image has a fast channels-last kernel
            return F.batch_norm(x.unsqueeze(2), mean, *more, **named).squeeze(2)
        return F.batch_norm(x, mean, *more, **named)


def folded(weight: Tensor, bias: Tensor | None, norm: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """g·w and g·(b − mean) + β: a layer with the batch norm after it, whose gain is g = γ / sqrt(variance + ε)."""
    gain = (norm["variance"] + norm["eps"]).rsqrt() * _or(norm["weight"], 1)
    return weight * gain.view(-1, *[1] * (weight.ndim - 1)), (_or(bias, 0) - norm["mean"]) * gain + _or(norm["bias"], 0)


def _or(tensor: Tensor | None, default: float) -> Tensor | float:
    return default if tensor is None else tensor


def each(setting: Any, axes: int) -> tuple[Any, ...]:
    """A layer's setting for each of its axes, from one for all."""
    values = (setting,) if isinstance(setting, int | str) else tuple(setting)
    return values * axes if len(values) == 1 else values


def _row(across: int, along: Any) -> Any:
    """A 1-D layer's setting for the same layer on an image of one row."""
    return along if isinstance(along, str) else (across, *each(along, 1))


def larger_of_pairs(x: Tensor) -> Tensor:
    """Max pooling by two along the last axis, several times faster than the general kernel with its int64 indices."""
    return torch.maximum(x[..., ::2], x[..., 1::2])


def to_the_larger(gradient: Tensor, x: Tensor) -> Tensor:
    """The gradient for x, from that for `larger_of_pairs(x)`."""
    spread = torch.empty_like(x)
    first, second = spread[..., ::2], spread[..., 1::2]
    torch.ops.aten.threshold_backward.grad_input(gradient, x[..., 1::2] - x[..., ::2], 0, grad_input=second)
    torch.sub(gradient, second, out=first)
    return spread


class _LargerOfPairs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return larger_of_pairs(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return to_the_larger(gradient, *context.saved_tensors)


def pools_pairs(axes: int, size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **_: Any) -> bool:
    """Whether these settings of a max pooling over this many axes take the larger of each pair along the last."""
    is_plain = not any(each(padding, axes)) and max(each(dilation, axes)) == 1
    return is_plain and each(size, axes) == each(stride or size, axes) == (1, 2)[-axes:]


def _max_pool2d(x: Tensor, *options: Any, **named: Any) -> Tensor:
    if pools_pairs(2, *options, **named) and x.shape[-1] % 2 == 0 and not x.is_cuda:
        return _LargerOfPairs.apply(x)
    return F.max_pool2d(x, *options, **named)


def _max_pool1d(x: Tensor, size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **named: Any) -> Tensor:
    options = _row(1, size), _row(1, stride or size), _row(0, padding), _row(1, dilation)
    return _max_pool2d(x.unsqueeze(2), *options, **named).squeeze(2)


def _view(x: Tensor, *shape: Any) -> Tensor:
    """`view` refuses channels-last tensors, which the module's author never expected."""
    return x.view(*shape) if isinstance(shape[0], torch.dtype) else in_any_layout(Tensor.reshape, x, *shape)


def in_any_layout(function: Callable[..., Tensor], x: Tensor, *options: Any, **named: Any) -> Tensor:
    """Send the gradient back in the layout of x: kernels that mix two layouts are thirty times slower."""
    if x.requires_grad and not x.is_contiguous():
        shape, strides = x.shape, torch.empty_like(x, device="meta").stride()
        x.register_hook(lambda gradient: gradient.new_empty_strided(shape, strides).copy_(gradient))
    return function(x, *options, **named)
