"""ONNX's RNN, GRU and LSTM: by torch's fused layers where those compute the same, and otherwise step by step."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.receivers.onnx import arithmetic
from fadeproof.receivers.onnx.node import Node, Operator

Activation = Callable[[Tensor], Tensor]

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# ONNX orders the gates z, r, h and i, o, f, c. torch orders them r, z, h and i, f, c, o.
_TORCH_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
_FUSED: dict[str, Operator] = {"RNN": torch.rnn_tanh, "GRU": torch.gru, "LSTM": torch.lstm}
_TAKE_ALPHA, _TAKE_BETA = ("LeakyRelu", "ThresholdedRelu", "HardSigmoid", "Elu"), ("HardSigmoid",)


def recurrent(node: Node, x: Tensor, w: Tensor, r: Tensor, *optional: Tensor | None) -> tuple[Tensor, ...]:
    """Y (time, directions, batch, hidden) and the last states (directions, batch, hidden), from x (time, batch, in)."""
    bias, lengths, *states, peepholes = (*optional, None, None, None, None, None)[:5]
    x = x.transpose(0, 1) if node("layout") else x
    if peepholes is not None or node("input_forget") or (lengths is not None and (lengths != len(x)).any()):
        raise NotImplementedError(f"{node.op} with peepholes, coupled gates or sequences of unequal length")
    directions, hidden, usual = len(w), r.shape[2], _ACTIVATIONS[node.op]
    given = (state.transpose(0, 1) if state is not None and node("layout") else state for state in states)
    first = [(x.new_zeros(1) if s is None else s).expand(directions, x.shape[1], hidden) for s in given]
    bias = w.new_zeros(directions, 2 * w.shape[1]) if bias is None else bias
    names = [name.lower() for name in node("activations") or usual * directions]
    is_usual = names == [name.lower() for name in usual] * directions and node("clip") is None
    fuses = node.fused and is_usual and (node.op != "GRU" or node("linear_before_reset"))
    activations, passes = _activations(node, names), []
    for k in range(directions):
        is_backward = k == 1 or node("direction") == "reverse"
        weights = [
            part.unflatten(0, (-1, hidden))[_TORCH_GATES[node.op]].flatten(0, 1)
            for part in (w[k], r[k], *bias[k].chunk(2))
        ]
        sequence, start = x.flip(0) if is_backward else x, [state[k] for state in first]
        if fuses:
            initial = [state[None].contiguous() for state in start]
            options = True, 1, 0.0, False, False, False  # biases, layers, dropout, training, both ways, batch first
            y, *last = _FUSED[node.op](sequence, initial if node.op == "LSTM" else initial[0], weights, *options)
            last = [state[0] for state in last]
        else:
            y, *last = _stepped(node, sequence, start, weights, activations[k * len(usual) :])
        passes.append((y.flip(0) if is_backward else y, *last))
    y, *last = (torch.stack(parts, -3) for parts in zip(*passes, strict=True))
    return (y.permute(2, 0, 1, 3), *(state.transpose(0, 1) for state in last)) if node("layout") else (y, *last)


def _activations(node: Node, names: list[str]) -> list[Activation]:
    """Each takes the next of the node's alphas and betas, if it has a use for one."""
    alphas, betas = iter(node("activation_alpha", ())), iter(node("activation_beta", ()))
    spelt, limit = {name.lower(): name for name in arithmetic.OPERATORS}, node("clip")

    def activation(name: str) -> Activation:
        settings = {"alpha": next(alphas, None) if name in _TAKE_ALPHA else None}
        settings["beta"] = next(betas, None) if name in _TAKE_BETA else None
        own = replace(node, attributes={key: value for key, value in settings.items() if value is not None})
        return lambda x: arithmetic.OPERATORS[name](own, x if limit is None else x.clamp(-limit, limit))

    return [activation(spelt[name]) for name in names]


def _stepped(
    node: Node, x: Tensor, start: list[Tensor], weights: list[Tensor], activations: list[Activation]
) -> tuple[Tensor, ...]:
    (h, c), (w, r, input_bias, state_bias), (gate, *inner) = start, weights, activations
    gates, outputs = slice(2 * h.shape[1]), []
    candidate = slice(gates.stop, None)
    for step in F.linear(x, w, input_bias).unbind():
        if node.op == "RNN":
            h = gate(step + F.linear(h, r, state_bias))
        elif node.op == "LSTM":
            keep, forget, new, show = (step + F.linear(h, r, state_bias)).chunk(4, 1)
            c = gate(forget) * c + gate(keep) * inner[0](new)
            h = gate(show) * inner[1](c)
        else:
            reset, update = gate(step[:, gates] + F.linear(h, r[gates], state_bias[gates])).chunk(2, 1)
            if node("linear_before_reset"):
                memory = reset * F.linear(h, r[candidate], state_bias[candidate])
            else:
                memory = F.linear(reset * h, r[candidate], state_bias[candidate])
            h = update * h + (1 - update) * inner[0](step[:, candidate] + memory)
        outputs.append(h)
    return (torch.stack(outputs), h, c) if node.op == "LSTM" else (torch.stack(outputs), h)


OPERATORS: dict[str, Operator] = dict.fromkeys(_FUSED, recurrent)
