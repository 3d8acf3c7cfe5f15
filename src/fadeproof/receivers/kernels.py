"""Stacks of frozen convolutions on oneDNN's fused kernels, with their gradient for the input alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.receivers.rewrites import larger_of_pairs, to_the_larger

_ONE = [1, 1]


class _Filter:
    """A convolution at stride 1, with its weights in the layout that the kernel would otherwise make at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, padding: Sequence[int]) -> None:
        geometry, typical = (list(padding), _ONE, _ONE, 1), [32, weight.shape[1], weight.shape[2], 64 + weight.shape[3]]
        self.layer = (
            torch.ops.mkldnn._reorder_convolution_weight(weight.contiguous(), *geometry, typical),
            bias,
            *geometry,
        )

    def __call__(self, x: Tensor, plus: Tensor | None, rectifies: bool = False) -> Tensor:
        kernel = torch.ops.mkldnn._convolution_pointwise
        if plus is None:
            return kernel.default(x, *self.layer, "relu" if rectifies else "none", [], "")
        return kernel.binary(x, plus, *self.layer, "add", None, "relu" if rectifies else None, [], None)

    def added_to(self, total: Tensor, x: Tensor) -> Tensor:
        """total += conv(x)."""
        return torch.ops.mkldnn._convolution_pointwise_.binary(total, x, *self.layer, "add", None, None, [], None)


class Convolution:
    """pool(relu(conv(x) + skip)) on channels-last images (B, C, H, W). Each part but the first may be absent.

    The gradient for x is a convolution too: with the weights transposed and flipped, and the padding that is left.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, padding: tuple[int, ...], rectifies: bool, pools: bool):
        self.weight, self.bias, self.padding, self.rectifies, self.pools = weight, bias, padding, rectifies, pools
        rest = [size - 1 - used for size, used in zip(weight.shape[2:], padding, strict=True)]
        zeros = None if bias is None else bias.new_zeros(weight.shape[1])  # so that both ways can share a kernel
        self._ahead = _Filter(weight, bias, padding)
        if weight.shape[1] > 1:
            self._back = _Filter(weight.transpose(0, 1).flip(2, 3), zeros, rest)
        else:  # a kernel with one output channel idles most of its lanes, so each tap gets one and they are added after
            self._back = _Filter(weight.flatten(1).T[..., None, None], None, (0, 0))

    def forward(self, x: Tensor, skip: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The result, and the same before pooling."""
        whole = self._ahead(x, skip, self.rectifies)
        return larger_of_pairs(_bits(whole)).view(self.weight.dtype) if self.pools else whole, whole

    def gated(self, gradient: Tensor, y: Tensor, whole: Tensor) -> Tensor:
        """The gradient for the sum, from that for the result, which it overwrites."""
        if not self.rectifies:
            return gradient
        bits = _bits(gradient)
        torch.ops.aten.threshold_backward.grad_input(bits, _bits(y), 0, grad_input=bits)
        return (to_the_larger(bits, _bits(whole)) if self.pools else bits).view(self.weight.dtype)

    def spread(self, gradient: Tensor, so_far: Tensor | None) -> Tensor:
        """The gradient for x from that for the sum, added to what x has `so_far`, which it may overwrite."""
        if self.weight.shape[1] > 1:
            if so_far is None or so_far is gradient:
                return self._back(gradient, so_far)
            return self._back.added_to(so_far, gradient)
        taps = self._back(gradient, None).flatten(2).float()
        size, kernel = gradient.shape[2:], self.weight.shape[2:]
        shape = tuple(
            length + width - 1 - 2 * used for length, width, used in zip(size, kernel, self.padding, strict=True)
        )
        return _sum(F.fold(taps, shape, kernel, padding=self.padding).to(gradient.dtype), so_far)


class Factored(Convolution):
    """A layer whose weights are a 1×1 convolution `first` to fewer channels, and then `second`."""

    def __init__(self, layer: Convolution, first: Tensor, second: Tensor) -> None:
        super().__init__(second.to(layer.weight.dtype), layer.bias, layer.padding, layer.rectifies, layer.pools)
        self._first = Convolution(first.to(layer.weight.dtype), None, (0, 0), rectifies=False, pools=False)

    def forward(self, x: Tensor, skip: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return super().forward(self._first.forward(x)[0], skip)

    def spread(self, gradient: Tensor, so_far: Tensor | None) -> Tensor:
        return self._first.spread(super().spread(gradient, None), so_far)


def _bits(x: Tensor) -> Tensor:
    """Floats as integers, which need no conversion to be compared, and are in the same order from zero up."""
    return x.view(torch.int16 if x.element_size() == 2 else torch.int32)


def _sum(x: Tensor, more: Tensor | None) -> Tensor:
    return x if more is None else x + more


@dataclass(frozen=True, eq=False)
class Stack:
    """Convolutions that read the stack's inputs and each other's results. Only the last one's result leaves it.

    Each layer comes with the positions of its x and its skip, counted over the inputs and then the layers.
    """

    layers: Sequence[tuple[Convolution, Sequence[int]]]
    is_row: bool
    block: int

    def __call__(self, *inputs: Tensor) -> Tensor:
        images = [self.image(x) for x in inputs]
        if len(images[0]) <= self.block:
            result = _Differentiable.apply(self, *images)
        else:  # so that the activations stay in the cache
            blocks = zip(*(x.split(self.block) for x in images), strict=True)
            result = torch.cat([_Differentiable.apply(self, *block) for block in blocks])
        return self.unimaged(result)

    def image(self, x: Tensor, copy: bool = False) -> Tensor:
        x = x.unsqueeze(2) if x.ndim == 3 else x
        return x.to(self.layers[0][0].weight.dtype, copy=copy).contiguous(memory_format=torch.channels_last)

    def unimaged(self, image: Tensor) -> Tensor:
        return image.squeeze(2) if self.is_row else image

    def forward(self, images: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor | None]]:
        """The inputs and then each layer's result; and the two tensors a layer that its gradient needs."""
        results = list(images)
        kept: list[Tensor | None] = []
        for layer, sources in self.layers:
            y, whole = layer.forward(*(results[k] for k in sources))
            results.append(y)
            kept += [y, whole] if layer.rectifies else [None, None]
        return results, kept


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, stack: Stack, *inputs: Tensor) -> Tensor:
        results, kept = stack.forward(inputs)
        context.stack, context.inputs = stack, len(inputs)
        context.save_for_backward(*kept)
        return results[-1]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        stack, kept = context.stack, context.saved_tensors
        # No two of these share memory, nor any with autograd, so each can be overwritten while it is in the cache.
        gradients = {context.inputs + len(stack.layers) - 1: stack.image(gradient, copy=True)}
        for k, (layer, (source, *skips)) in reversed(list(enumerate(stack.layers))):
            gradient = layer.gated(gradients.pop(context.inputs + k), *kept[2 * k : 2 * k + 2])
            for skip in skips:
                gradients[skip] = _sum(gradient, gradients.get(skip))
            gradients[source] = layer.spread(gradient, gradients.get(source))
        return None, *(gradients[k] for k in range(context.inputs))
