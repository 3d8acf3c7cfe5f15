"""Which constants of an ONNX graph may be trained, and writing them back into its file."""

from pathlib import Path

from torch import Tensor

from fadeproof.core.extras import import_extra
from fadeproof.core.splits import Split
from fadeproof.receivers.onnx import quantised
from fadeproof.receivers.onnx.exporting import put_split
from fadeproof.receivers.onnx.graph import TorchGraph

# Their constants are statistics, bounds or masks, which training could move out of the operator's domain.
_FIXING = {"Clip", "Div", "Equal", "Greater", "Less", "Log", "Pow", "Reciprocal", "Resize", "Sqrt", "Sub", "Where"}
_MASKS_FROM = -1e4  # a vector that reaches this switches outputs off


def is_quantised(graph: TorchGraph) -> bool:
    return any(node.op in quantised.OPERATORS for node in graph.graph.all_nodes())


def trainable_weights(graph: TorchGraph) -> dict[str, Tensor]:
    """By name, the arrays of floats that are weights. Lone numbers are settings."""
    made_of = {name: set[str]() for name in ("", *graph.graph.constants)}  # the floats behind each constant value
    made_of |= {name: {name} for name in graph.weight_names}
    fixed = set[str]()
    for node in graph.graph.all_nodes():
        parts = {name for own in node.inputs for name in made_of.get(own, ())}
        if node.op in _FIXING:
            fixed |= parts
        if all(name in made_of for name in node.inputs):
            made_of |= dict.fromkeys(filter(None, node.outputs), parts)
    named = zip(graph.weight_names, graph.weights, strict=True)
    weights = {name: w for name, w in named if w.requires_grad and w.numel() > 1 and name not in fixed}
    return {name: w for name, w in weights.items() if w.squeeze().ndim > 1 or w.min() > _MASKS_FROM}


def put_weights(path: Path, original: Path, graph: TorchGraph, split: Split | None) -> None:
    """Write the `original` model with the trainable weights of `graph`, each in its own type.

    Nothing else changes, but for the split in a file that fadeproof exported.
    """
    onnx = import_extra("onnx", "onnx")
    proto, weights = onnx.load(original, format="protobuf"), trainable_weights(graph)
    stored = {tensor.name: tensor for tensor in proto.graph.initializer}
    constants = {node.output[0]: node.attribute[0] for node in proto.graph.node if node.op_type == "Constant"}
    for name, weight in weights.items():
        values = weight.numpy(force=True)
        if name in constants and constants[name].name == "value_floats":
            constants[name].floats[:] = values.tolist()
            continue
        tensor = constants[name].t if name in constants else stored[name]
        values = values.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    put_split(proto, split)
    path.write_bytes(proto.SerializeToString())
