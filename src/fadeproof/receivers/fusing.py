"""A recorded pass, rearranged into fewer and faster calls for the CPU."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.receivers.kernels import Convolution, Stack
from fadeproof.receivers.rewrites import Accelerated, each, in_any_layout, pools_pairs
from fadeproof.receivers.tape import Call, needed_for
from fadeproof.receivers.tracing import RECURRENT

_RESHAPES = {"view", "reshape", "flatten", "unflatten"}

Readers = dict[Call, list[Call]]


def fused(calls: list[Call], rewrite: Accelerated, block: int) -> list[Call]:
    """The same function of any number of frames. Calls that cannot be fused run as `rewrite` would run them.

    The fused convolutions take `block` frames at a time.
    """
    readers, frames = _readers(calls), calls[0].shape[0]
    layers: dict[Call, Convolution] = {}
    taken: set[Call] = set()  # a sum of two convolutions can be fused with only one
    for call in calls[1:]:
        if call.function in (F.conv1d, F.conv2d) and (padding := _padding_if_plain(call)):
            layers |= _fuse_convolution(call, padding, readers, taken, rewrite)
        elif call.function is F.linear and not call.kwargs and call.inputs() == [call.args[0]]:
            _prepare_dense(call, rewrite)
    calls = _stacked(needed_for(calls[-1], calls), layers, block)
    for call in calls[1:]:
        if call.name in _RESHAPES and call.shape[0] % frames == 0:
            call.become(partial(in_any_layout, Tensor.reshape), call.args[0], -1, *call.shape[1:])
        if call.function in RECURRENT and call.inputs() == [call.args[0]]:
            call.function = partial(_from_one_start, rewrite.rule_for(call.function))
        call.function = rewrite.rule_for(call.function)
    return calls


def _from_one_start(layer: Callable[..., Tensor], x: Tensor, start: Any, *given: Any) -> Tensor:
    """A recurrent layer whose first state was recorded for another number of frames."""
    frames = x.shape[0 if given[-1] else 1]  # by `batch_first`

    def spread(state: Tensor) -> Tensor:
        return state[:, :1].repeat(1, frames, 1)

    return layer(x, spread(start) if isinstance(start, Tensor) else tuple(map(spread, start)), *given)


def _readers(calls: list[Call]) -> Readers:
    readers: Readers = defaultdict(list)
    for call in calls:
        for source in call.inputs():
            readers[source].append(call)
    return readers


def _padding_if_plain(call: Call) -> tuple[int, ...] | None:
    """The padding (rows, columns) of a convolution with fixed weights and no stride, dilation or groups."""
    if call.kwargs or len(call.args) != 7 or call.inputs() != [call.args[0]]:
        return None
    x, weight, _, stride, padding, dilation, groups = call.args
    sizes = (1, *weight.shape[2:])[-2:]
    if {*each(stride, 1), *each(dilation, 1), groups} != {1} or len(x.shape) != weight.ndim:
        return None
    if padding == "same":
        return tuple(size // 2 for size in sizes) if all(size % 2 for size in sizes) else None
    padding = (0, *each(0 if padding == "valid" else padding, weight.ndim - 2))[-2:]
    return padding if all(used < size for used, size in zip(padding, sizes, strict=True)) else None


def _fuse_convolution(
    call: Call, padding: tuple[int, ...], readers: Readers, taken: set[Call], rewrite: Accelerated
) -> dict[Call, Convolution]:
    """Let the last of (convolution, batch norm, sum, ReLU, pooling) do the work of all, if only it is read."""
    weight, bias = rewrite.prepared(call.args[1], call.args[2], rewrite.dtype)
    last, inputs, axes = call, [call.args[0]], len(call.shape) - 2

    def takes(name: str, fits: Callable[[Call], bool] = bool) -> bool:
        nonlocal last
        follower, *others = readers[last] or [last]
        if others or follower is last or follower in taken or follower.name != name or not fits(follower):
            return False
        inputs.extend(source for source in follower.inputs() if source is not last)
        taken.add(last := follower)
        return True

    takes("batch_norm", lambda norm: rewrite.has_folded(norm.args[1]))
    takes("add", lambda total: not total.kwargs and [term.shape for term in total.inputs()] == [call.shape] * 2)
    rectifies = takes("relu")
    can_pool = rectifies and call.shape[-1] % 2 == 0
    pools = can_pool and takes(f"max_pool{axes}d", lambda pool: pools_pairs(axes, *pool.args[1:], **pool.kwargs))
    last.args, last.kwargs = tuple(inputs), {}
    return {last: Convolution(weight, bias, padding, rectifies, pools)}


def _stacked(calls: list[Call], layers: dict[Call, Convolution], block: int) -> list[Call]:
    """Join each run of fused convolutions whose inner results nothing else reads, to spare autograd's work on them."""
    readers, start = _readers(calls), 0
    while start < len(calls):
        run = list(takewhile(layers.__contains__, calls[start:]))
        while any(reader not in run for call in run[:-1] for reader in readers[call]):
            run.pop()
        if run:
            inputs = list(dict.fromkeys(source for call in run for source in call.inputs() if source not in run))
            wired = [(layers[call], [(inputs + run).index(source) for source in call.inputs()]) for call in run]
            run[-1].become(Stack(wired, len(run[0].shape) == 3, block), *inputs)
        start += max(1, len(run))
    return needed_for(calls[-1], calls)


def _prepare_dense(call: Call, rewrite: Accelerated) -> None:
    """Cast a dense layer's weights once. After a flattening, reorder them in place of the channels-last activations."""
    (x, weight), bias = call.args[:2], call.args[2] if len(call.args) > 2 else None
    weight, bias = rewrite.prepared(weight, bias, rewrite.dtype_of_dense(weight))
    image = x.args[0] if x.name in _RESHAPES and len(x.shape) == 2 else x
    if image is not x and len(image.shape) > 2 and image.shape[0] == x.shape[0]:
        call.become(_dense_on_image, image, weight.unflatten(1, image.shape[1:]).movedim(1, -1).flatten(1), bias)
    else:
        call.become(F.linear, x, weight, bias)


def _dense_on_image(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return F.linear(x.movedim(1, -1).flatten(1).to(weight.dtype), weight, bias)
