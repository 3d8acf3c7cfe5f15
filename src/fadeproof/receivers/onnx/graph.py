"""An ONNX graph as a torch module, for gradients only."""

import copy
import graphlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fadeproof.receivers.onnx import arithmetic, layers, quantised, recurrent, shaping
from fadeproof.receivers.onnx.node import DTYPES, Node

OPERATORS = arithmetic.OPERATORS | layers.OPERATORS | quantised.OPERATORS | recurrent.OPERATORS | shaping.OPERATORS
_CONTROL = ("Constant", "If", "Loop")
_DOMAINS = ("", "ai.onnx", "com.microsoft")
_SQUASHES = {"Softmax": nn.Softmax(1), "LogSoftmax": nn.LogSoftmax(1), "Sigmoid": nn.Sigmoid()}
_KEEP_SCORES = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class _Graph:
    inputs: list[str]
    nodes: list[Node]
    outputs: list[str]
    constants: dict[str, Tensor]  # those that are not weights of the module

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for value in node.attributes.values():
                if isinstance(value, _Graph):
                    yield from value.all_nodes()

    def with_nodes(self, **changes: Any) -> "_Graph":
        def changed(node: Node) -> Node:
            inner = {k: v.with_nodes(**changes) for k, v in node.attributes.items() if isinstance(v, _Graph)}
            return replace(node, attributes=node.attributes | inner, **changes)

        return replace(self, nodes=list(map(changed, self.nodes)))


class TorchGraph(nn.Module):
    """Computes one `output` of the graph, in float32, from the inputs named in `inputs`.

    The float initialisers are the parameters: `weights[k]` is the one named `weight_names[k]`. A last softmax or
    sigmoid is not run but kept in `squash`, so that it can be applied where the logits before it can be seen.
    """

    def __init__(self, model: Any, inputs: Sequence[str], output: str) -> None:
        super().__init__()
        opset = next(entry.version for entry in model.opset_import if entry.domain in _DOMAINS[:2])
        graph = _parsed(model.graph, opset)
        makers = {name: node for node in graph.nodes for name in node.outputs}
        self.squash: nn.Module = nn.Identity()
        last = makers.get(output)
        while last and last.op in _KEEP_SCORES:
            last = makers.get(last.inputs[0])
        if last and last.op in _SQUASHES:
            self.squash, output = _SQUASHES[last.op], last.inputs[0]
        elif last and last.op == "QLinearSoftmax":
            self.squash, output = _SQUASHES["Softmax"], last.outputs[0]
            graph.nodes[graph.nodes.index(last)] = replace(last, op="DequantizeLinear", inputs=last.inputs[:3])
        nodes = _needed(graph.nodes, output)
        statistics = {name for node in nodes if node.op == "BatchNormalization" for name in node.inputs[3:]}
        floats = {name: value for name, value in graph.constants.items() if value.is_floating_point()}
        self.weight_names = list(floats)
        self.weights = nn.ParameterList(nn.Parameter(v, name not in statistics) for name, v in floats.items())
        others = {name: value for name, value in graph.constants.items() if name not in floats}
        for k, node in enumerate(nodes):
            if node.op == "QuantizeLinear" and node.inputs[0] in floats:
                nodes[k] = replace(node, attributes=node.attributes | {"of_weights": True})
        self.graph = _Graph(list(inputs), nodes, [output], others)
        self.frees_batch = False

    @property
    def unknown_operators(self) -> list[str]:
        return sorted({node.op for node in self.graph.all_nodes()} - {*OPERATORS, *_CONTROL})

    def variant(self, frees_batch: bool | None = None, **changes: bool) -> Self:
        """The same weights under other settings of every `Node`. `frees_batch` reads a first size of 1 as the batch."""
        other = copy.copy(self)
        other.graph = self.graph.with_nodes(**changes)
        other.frees_batch = self.frees_batch if frees_batch is None else frees_batch
        return other

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = dict(zip(self.weight_names, self.weights, strict=True))
        scores = _run(self.graph, weights, inputs, inputs[0].device, len(inputs[0]) if self.frees_batch else 1)[0]
        return scores.reshape(len(inputs[0]), -1)


def _tensor(array: Any) -> Tensor:
    array = np.asarray(array)
    if array.dtype.kind not in "biu" or array.dtype.name in ("uint16", "uint32", "uint64"):
        array = array.astype(np.int64 if "int" in array.dtype.name else np.float32)
    return torch.from_numpy(array.copy())


def _parsed(graph: Any, opset: int) -> _Graph:
    from onnx import GraphProto, TensorProto, helper, numpy_helper

    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto):
            return _tensor(numpy_helper.to_array(value)) if value.data_type != TensorProto.STRING else None
        if isinstance(value, GraphProto):
            return _parsed(value, opset)
        return (
            list(map(plain, value))
            if isinstance(value, list)
            else value.decode()
            if isinstance(value, bytes)
            else value
        )

    constants, nodes = {tensor.name: plain(tensor) for tensor in graph.initializer}, []
    for node in graph.node:
        attributes = {item.name: plain(helper.get_attribute_value(item)) for item in node.attribute}
        if node.op_type == "Constant":
            constants[node.output[0]] = torch.as_tensor(*attributes.values())
            continue
        op = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        integer_type = DTYPES.get(attributes.get("output_dtype", 0), torch.uint8)
        nodes.append(Node(op, tuple(node.input), tuple(node.output), attributes, opset, integer_type))
    constants = {name: value for name, value in constants.items() if value is not None}
    return _Graph([item.name for item in graph.input], nodes, [item.name for item in graph.output], constants)


def _needed(nodes: list[Node], output: str) -> list[Node]:
    """The nodes that `output` depends on, each after those that feed it. Exporters do not all sort them."""
    makers = {name: k for k, node in enumerate(nodes) for name in node.outputs if name}

    def feeders(node: Node) -> set[int]:
        inner = [graph for graph in node.attributes.values() if isinstance(graph, _Graph)]
        names = [*node.inputs, *(name for graph in inner for n in graph.all_nodes() for name in n.inputs)]
        return {makers[name] for name in (*names, *(n for graph in inner for n in graph.outputs)) if name in makers}

    needs, pending = dict[int, set[int]](), [makers[output]] if output in makers else []
    while pending:
        if (k := pending.pop()) not in needs:
            needs[k] = feeders(nodes[k])
            pending += needs[k]
    return [nodes[k] for k in graphlib.TopologicalSorter(needs).static_order()]


def _run(graph: _Graph, outer: dict[str, Any], inputs: Sequence[Any], device: torch.device, frames: int) -> list[Any]:
    def placed(value: Tensor) -> Tensor:
        """Only shapes and indices stay on the CPU."""
        return value if value.device == device or value.dtype in (torch.int64, torch.int32) else value.to(device)

    values: dict[str, Any] = outer | {name: placed(value) for name, value in graph.constants.items()} | {"": None}
    values |= dict(zip(graph.inputs, inputs, strict=False))
    for node in graph.nodes:
        arguments = [values[name] for name in node.inputs]
        if node.op == "If":
            results = _run(node("then_branch" if arguments[0] else "else_branch"), values, (), device, frames)
        elif node.op == "Loop":
            results = _loop(node("body"), values, arguments, device, frames)
        elif node.op == "Reshape" and frames > 1:
            results = OPERATORS[node.op](replace(node, attributes=node.attributes | {"frames": frames}), *arguments)
        else:
            results = OPERATORS[node.op](node, *arguments)
        results = [results] if isinstance(results, Tensor) else results
        values.update((name, placed(result)) for name, result in zip(node.outputs, results, strict=False) if name)
    return [values[name] for name in graph.outputs]


def _loop(body: _Graph, outer: dict[str, Any], arguments: list[Any], device: torch.device, frames: int) -> list[Any]:
    limit, proceed, *carried = arguments
    proceed, scanned = torch.tensor(True) if proceed is None else proceed, list[list[Tensor]]()
    while proceed and (limit is None or len(scanned) < limit):
        proceed, *results = _run(body, outer, [torch.tensor(len(scanned)), proceed, *carried], device, frames)
        carried = results[: len(carried)]
        scanned.append(results[len(carried) :])
    return [*carried, *map(torch.stack, zip(*scanned, strict=True))]
