"""A GRU with frozen weights for the CPU, where torch has no fused one and autograd walks every gate of every step."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def frozen_gru(dtype: torch.dtype, x: Tensor, *given: Any) -> tuple[Tensor, Tensor]:
    """`torch.gru` in `dtype`, with gradients for the input and the first state only."""
    is_packed = not isinstance(given[2], bool)
    if x.is_cuda or is_packed or (given[4] and given[5]):  # the last is dropout in training
        return torch.gru(x, *given)
    first, weights, has_biases, layers, _, _, both_ways, batch_first = given
    each, directions = 4 if has_biases else 2, 1 + both_ways
    last: list[Tensor] = []
    x = (x.transpose(0, 1) if batch_first else x).to(dtype)
    for layer in range(layers):
        passes = []
        for backwards in range(directions):
            k = layer * directions + backwards
            w_input, w_state, *biases = (weight.detach().to(dtype) for weight in weights[k * each : (k + 1) * each])
            b_input, b_state = biases or w_state.new_zeros(2, len(w_state))
            driven = F.linear((x.flip(0) if backwards else x).contiguous(), w_input, b_input)
            states = _Steps.apply(driven, first[k].to(dtype), w_state, b_state)  # type: ignore[no-untyped-call]
            last.append(states[-1])
            passes.append(states.flip(0) if backwards else states)
        x = torch.cat(passes, 2) if both_ways else passes[0]
    return x.transpose(0, 1) if batch_first else x, torch.stack(last)


class _Steps(torch.autograd.Function):
    """The states (T, B, H), from each step's input terms u (T, B, 3H) and the state's terms v = W·h + b:

    r = σ(u_r + v_r), z = σ(u_z + v_z), n = tanh(u_n + r·v_n), h ← (1 − z)·n + z·h.
    """

    @staticmethod
    def forward(context: Any, driven: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        size, kept = state.shape[1], []
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(state))
        states = driven.new_empty(*driven.shape[:2], size)
        for u, new in zip(driven, states, strict=True):
            v = torch.ops.mkldnn._linear_pointwise.default(state, packed, bias, "none", [], "")
            r, z = torch.add(u[:, : 2 * size], v[:, : 2 * size]).sigmoid_().chunk(2, 1)
            remembered = r * v[:, 2 * size :]
            n = torch.add(u[:, 2 * size :], remembered).tanh_()
            kept.append((r, z, n, remembered, gap := state - n))
            state = torch.addcmul(n, z, gap, out=new)
        context.kept, context.weight = kept, weight
        return states

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        aten, size = torch.ops.aten, gradient.shape[2]
        packed = torch.ops.mkldnn._reorder_linear_weight(context.weight.T.contiguous(), gradient.shape[1])
        for_driven, for_state = gradient.new_empty(*gradient.shape[:2], 3 * size), torch.zeros_like(gradient[0])
        for step in reversed(range(len(gradient))):
            r, z, n, remembered, gap = context.kept[step]
            for_r, for_z, for_n = for_driven[step].chunk(3, 1)
            carried = (for_state := for_state + gradient[step]) * z
            inner = aten.tanh_backward.default(for_state - carried, n)
            aten.sigmoid_backward.grad_input(for_state * gap, z, grad_input=for_z)
            torch.addcmul(through := inner * remembered, through, r, value=-1, out=for_r)
            torch.mul(inner, r, out=for_n)  # for v_n, until the product below has read it
            for_state = torch.ops.mkldnn._linear_pointwise.binary(for_driven[step], carried, packed, None, "add")
            for_n.copy_(inner)
        return for_driven, for_state, None, None
