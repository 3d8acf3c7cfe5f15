"""Loading an ONNX file, and running it in onnxruntime."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fadeproof.core.errors import describe, require
from fadeproof.core.extras import import_extra
from fadeproof.receivers.onnx import quantised
from fadeproof.receivers.onnx.exporting import settings_in
from fadeproof.receivers.onnx.graph import TorchGraph
from fadeproof.receivers.wrappers import Declared, FrameByFrame, Imported, Port, Twin

_BATCH_VALUES = 2**14  # of the input: more is no faster, and onnxruntime keeps every activation's memory
_SCORE_WORDS = ("logit", "prob", "softmax", "score", "class", "pred")


class Session(nn.Module):
    """One output of the model, from onnxruntime on the CPU."""

    def __init__(self, session: Any, output: str, dtypes: list[np.dtype]) -> None:
        super().__init__()
        self.session, self.output, self.dtypes = session, output, dtypes
        self.inputs = [item.name for item in session.get_inputs()]

    def __deepcopy__(self, _: object) -> Self:
        return self

    def forward(self, *inputs: Tensor) -> Any:
        arrays = (x.numpy(force=True).astype(dtype, copy=False) for x, dtype in zip(inputs, self.dtypes, strict=True))
        scores = self.session.run([self.output], dict(zip(self.inputs, arrays, strict=True)))[0]
        if isinstance(scores, list):  # a table of class to score for each frame
            scores = np.array([list(row.values()) for row in scores], np.float32)
        return scores if scores.dtype.kind in "OU" else torch.from_numpy(scores).to(inputs[0].device)


def load_onnx(path: Path, trust: bool) -> Imported:
    """An ONNX file holds no code, so `trust` changes nothing."""
    onnx, runtime = (import_extra(name, "onnx") for name in ("onnx", "onnxruntime"))
    model = onnx.load(path, format="protobuf")
    require(model.graph.node, "it holds no ONNX graph. Export the model again.")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch needs the cores in between
    data = model.SerializeToString()
    session = runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    if model.functions:
        model = import_extra("onnx.inliner", "onnx").inline_local_functions(model)
    types = {item.name: item.type.tensor_type.elem_type for item in model.graph.input}
    dtypes = [onnx.helper.tensor_dtype_to_np_dtype(types[item.name]) for item in session.get_inputs()]
    inputs = [_port(item) for item in session.get_inputs()]
    output = _port(_scores_among(session.get_outputs()))
    operators = {node.op_type for node in model.graph.node}
    is_quantised = bool(operators & set(quantised.OPERATORS))
    fixed = inputs[0].shape[0] if inputs and inputs[0].shape else None
    values = sum(int(np.prod([size or 128 for size in (port.shape or ())[1:]])) for port in inputs)
    # A quantised model may take its ranges from the whole batch, so one frame's verdict would depend on the others.
    most = 1 if is_quantised else max(1, _BATCH_VALUES // max(1, values))
    network = Declared(Session(session, output.name, dtypes), inputs, most)
    facts = {
        "format": "ONNX",
        "opset": max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")),
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "values": sum(int(np.prod(tensor.dims)) for tensor in model.graph.initializer),
        "quantised": is_quantised,
        "operators": sorted(operators),
    }
    settings = settings_in(model)
    facts |= {key: settings[key] for key in ("classes", "scale") if key in settings}
    imported = Imported(network, inputs, output, facts, data, settings=settings)
    try:
        graph = TorchGraph(model, [port.name for port in inputs], output.name)
    except Exception as error:  # the model can still be judged
        return replace(imported, no_twin=f"its graph was not understood ({describe(error)})")
    if unknown := graph.unknown_operators:
        reason = f"there is no torch copy of its operator {', '.join(unknown)}"
        return replace(imported, facts=facts | {"unsupported_operators": unknown}, no_twin=reason)
    return replace(imported, twins=tuple(_twins(graph, fixed, is_quantised)))


def _port(item: Any) -> Port:
    shape = tuple(size if isinstance(size, int) and size > 0 else None for size in item.shape)
    return Port(item.name, shape or None, item.type.removeprefix("tensor(").removesuffix(")"))


def _scores_among(outputs: list[Any]) -> Any:
    """Of several outputs, by preference: of floats, not auxiliary, named like scores, the narrowest, the first."""

    def rank(item: Any) -> tuple[bool, bool, bool, float]:
        widths = [size for size in item.shape[1:] if size != 1]
        width = widths[0] if len(widths) == 1 and isinstance(widths[0], int) else np.inf
        is_named = any(word in item.name.lower() for word in _SCORE_WORDS)
        return "float" not in item.type and "double" not in item.type, "aux" in item.name.lower(), not is_named, width

    return min(outputs, key=rank)


def _twins(graph: TorchGraph, fixed_batch: int | None, is_quantised: bool) -> Iterator[Twin]:
    """Ways to run the graph on a batch, the fastest first. A graph may have its batch size built in."""
    rounding = FrameByFrame(graph.variant(rounds=True, fused=False), fixed_batch or 1)
    proof = Twin(rounding, graph.squash) if is_quantised else None
    yield Twin(graph.variant(frees_batch=fixed_batch == 1), graph.squash, proof)
    yield Twin(FrameByFrame(graph.variant(fused=False), fixed_batch or 1), graph.squash, proof)
