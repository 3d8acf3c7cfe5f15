"""Recurrent layers with frozen weights, for the CPU.

Torch has no fused GRU there, and the backward pass of its LSTM spends most of its time on gradients for the weights.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_aten, _mkldnn = torch.ops.aten, torch.ops.mkldnn


class _Terms(NamedTuple):
    """Views of a step's terms (B, 4H), or of their gradients: those that pass a sigmoid, and the four parts."""

    gates: Tensor
    parts: tuple[Tensor, ...]


class _Gru:
    """r = σ(a), z = σ(b), n = tanh(u + r·v), h ← (1 − z)·n + z·h, for the terms (a, b, v, u). Its memory is h."""

    gates = 2

    @staticmethod
    def arranged(of_state: Tensor, of_input: Tensor) -> tuple[Tensor, Tensor]:
        (a, b, u), zeros = of_input.chunk(3), torch.zeros_like(of_state.chunk(3)[0])
        return torch.cat([of_state, zeros]), torch.cat([a, b, torch.zeros_like(u), u])

    @staticmethod
    def step(terms: _Terms, memory: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        r, z, v, n = terms.parts
        return torch.lerp(n.addcmul_(r, v).tanh_(), memory, z, out=state), n

    @staticmethod
    def back(terms: _Terms, memory: Tensor, n: Tensor, found: _Terms, for_state: Tensor, for_memory: Tensor) -> Tensor:
        (r, z, v, _), (for_r, for_z, for_v, for_u) = terms.parts, found.parts
        carried = for_state.add_(for_memory) * z
        _aten.tanh_backward.grad_input(for_state - carried, n, grad_input=for_u)
        torch.mul(for_u, r, out=for_v)
        torch.mul(for_u, v, out=for_r)
        torch.sub(memory, n, out=for_z).mul_(for_state)
        return carried


class _Lstm:
    """c ← σ(f)·c + σ(i)·tanh(g), h = σ(o)·tanh(c), for the terms (i, f, o, g). Its memory is c."""

    gates = 3

    @staticmethod
    def arranged(of_state: Tensor, of_input: Tensor) -> tuple[Tensor, Tensor]:
        first, second = (rows.unflatten(0, (4, -1))[[0, 1, 3, 2]].flatten(0, 1) for rows in (of_state, of_input))
        return first, second

    @staticmethod
    def step(terms: _Terms, memory: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        i, f, o, g = terms.parts
        memory = (f * memory).addcmul_(i, g.tanh_())
        torch.mul(o, shown := memory.tanh(), out=state)
        return memory, shown

    @staticmethod
    def back(
        terms: _Terms, memory: Tensor, shown: Tensor, found: _Terms, for_state: Tensor, for_memory: Tensor
    ) -> Tensor:
        (i, f, o, g), (for_i, for_f, for_o, for_g) = terms.parts, found.parts
        torch.mul(for_state, shown, out=for_o)
        total = _aten.tanh_backward.default(for_state, shown).mul_(o).add_(for_memory)
        torch.mul(total, g, out=for_i)
        torch.mul(total, memory, out=for_f)
        _aten.tanh_backward.grad_input(total * i, g, grad_input=for_g)
        return total.mul_(f)


_Cell = type[_Gru | _Lstm]
CELLS: dict[Callable[..., Any], _Cell] = {torch.gru: _Gru, torch.lstm: _Lstm}


def frozen(function: Callable[..., Any], dtype: torch.dtype, x: Tensor, *given: Any) -> tuple[Tensor, ...]:
    """`torch.gru` or `torch.lstm` in `dtype`, with gradients for the input and the first state only."""
    cell, is_packed = CELLS[function], not isinstance(given[2], bool)
    if x.is_cuda or is_packed or (given[4] and given[5]):  # the last is dropout in training
        return function(x, *given)
    start, weights, has_biases, layers, _, _, both_ways, batch_first = given
    each, directions = 4 if has_biases else 2, 1 + both_ways
    has_projections = len(weights) != each * layers * directions
    if cell is _Lstm and (has_projections or not (x.requires_grad and torch.is_grad_enabled())):
        return function(x, *given)  # whose forward pass alone is the faster
    first = [part.to(dtype) for part in (start if cell is _Lstm else (start, start))]
    last: list[tuple[Tensor, Tensor]] = []
    x = (x.transpose(0, 1) if batch_first else x).to(dtype)
    for layer in range(layers):
        passes = []
        for backwards in range(directions):
            k = layer * directions + backwards
            inputs = x.flip(0) if backwards else x, first[0][k], first[1][k]
            states, memory = _Steps.apply(*inputs, cell, *_joined(cell, weights[k * each : (k + 1) * each], dtype))
            last.append((states[-1], memory))
            passes.append(states.flip(0) if backwards else states)
        x = torch.cat(passes, 2) if both_ways else passes[0]
    ends = [torch.stack(parts) for parts in zip(*last, strict=True)]
    return x.transpose(0, 1) if batch_first else x, *ends[: 1 + (cell is _Lstm)]


def _joined(cell: _Cell, weights: Sequence[Tensor], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """One weight (4H, H + X) and bias (4H,) that give all the terms of a step from [h, x]."""
    w_input, w_state, *biases = (weight.detach() for weight in weights)
    b_input, b_state = biases or w_state.new_zeros(2, len(w_state))
    weight, bias = torch.cat(cell.arranged(w_state, w_input), 1), torch.add(*cell.arranged(b_state, b_input))
    return weight.to(dtype), bias.to(dtype)


def _viewed(terms: Tensor, cell: _Cell) -> _Terms:
    return _Terms(terms[:, : cell.gates * terms.shape[1] // 4], terms.chunk(4, 1))


class _Steps(torch.autograd.Function):
    """The states (T, B, H) and the last memory (B, H), for inputs (T, B, X). A step's terms are W·[h, x] + bias."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, first: Tensor, memory: Tensor, cell: _Cell, weight: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        (frames, size), kept = first.shape, []
        packed = _mkldnn._reorder_linear_weight(weight, frames)
        both = x.new_empty(len(x) + 1, frames, weight.shape[1])
        both[0, :, :size], both[:-1, :, size:] = first, x
        for given, state in zip(both[:-1], both[1:, :, :size], strict=True):
            terms = _viewed(_mkldnn._linear_pointwise.default(given, packed, bias, "none", [], ""), cell)
            terms.gates.sigmoid_()
            before, (memory, inner) = memory, cell.step(terms, memory, state)
            if any(context.needs_input_grad):
                kept.append((terms, before, inner))
        context.kept, context.cell, context.weight = kept, cell, weight
        return both[1:, :, :size], memory.clone()

    @staticmethod
    def backward(context: Any, for_states: Tensor, for_memory: Tensor) -> tuple[Tensor | None, ...]:
        cell, (frames, size) = context.cell, for_memory.shape
        packed = _mkldnn._reorder_linear_weight(context.weight.T.contiguous(), frames)
        for_terms, for_state = for_memory.new_empty(frames, 4 * size), torch.zeros_like(for_memory)
        found, for_x = _viewed(for_terms, cell), for_memory.new_empty(len(for_states), frames, packed.shape[0] - size)
        for (terms, *kept), outer, for_input in reversed(list(zip(context.kept, for_states, for_x, strict=True))):
            for_memory = cell.back(terms, *kept, found, for_state + outer, for_memory)
            _aten.sigmoid_backward.grad_input(found.gates, terms.gates, grad_input=found.gates)
            for_given = _mkldnn._linear_pointwise.default(for_terms, packed, None, "none", [], "")
            for_state = for_given[:, :size]
            for_input.copy_(for_given[:, size:])
        return for_x, for_state, for_memory, None, None, None
