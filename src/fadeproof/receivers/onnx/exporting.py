"""A receiver as an ONNX file, with its settings as versioned JSON in the file's metadata."""

import io
import json
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from fadeproof.core.errors import require
from fadeproof.core.extras import import_extra
from fadeproof.core.splits import Split
from fadeproof.receivers.receiver import Receiver, copy_of

FORMAT = 1
OPSET = 17
_KEY = "fadeproof"
_SETTINGS = ("classes", "scale", "layout", "output")


def as_onnx(receiver: Receiver, frames: Tensor) -> bytes:
    """The receiver's module as a graph from `iq` to `scores`, for any batch of frames as long as these."""
    assert isinstance(receiver.module, nn.Module)
    onnx, file = import_extra("onnx", "onnx"), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about tracing, whose result the caller checks
        torch.onnx.export(
            copy_of(receiver.module).eval(),
            (receiver.inputs(frames),),
            file,  # type: ignore[arg-type]
            dynamo=False,  # the newer exporter needs onnxscript
            opset_version=OPSET,
            input_names=["iq"],
            output_names=["scores"],
            dynamic_axes={"iq": {0: "frames"}, "scores": {0: "frames"}},
        )
    model = onnx.load_from_string(file.getvalue())
    description = {"format": FORMAT} | {key: getattr(receiver, key) for key in _SETTINGS}
    description["split"] = receiver.split and receiver.split.stored()
    onnx.helper.set_model_props(model, {_KEY: json.dumps(description, separators=(",", ":"))})
    return model.SerializeToString()


def settings_in(model: Any) -> dict[str, Any]:
    """The settings of a `Receiver` that an ONNX model carries; none unless fadeproof wrote it."""
    description = next((json.loads(entry.value) for entry in model.metadata_props if entry.key == _KEY), None)
    if description is None:
        return {}
    require(description["format"] <= FORMAT, "a newer fadeproof wrote it. Upgrade to read it.")
    split = description["split"] and Split(**description["split"])
    return {key: description[key] for key in _SETTINGS} | {"split": split}


def put_split(model: Any, split: Split | None) -> None:
    """Replace the split of an ONNX model that carries one."""
    for entry in model.metadata_props:
        if entry.key == _KEY:
            entry.value = json.dumps(json.loads(entry.value) | {"split": split and split.stored()})
