"""`inspect`: what a data or model file holds."""

from pathlib import Path
from typing import Any

from fadeproof.core.errors import blaming
from fadeproof.evaluation.survey import survey
from fadeproof.formats import checkpoints, model_file
from fadeproof.formats.data import load
from fadeproof.receivers.keras_files import is_keras_hdf5
from fadeproof.receivers.loading import TORCH_SUFFIXES, import_model
from fadeproof.receivers.torch_files import kind_of_archive
from fadeproof.report.facts import Facts


def inspect(path: str | Path, *, trust: bool = False, **how: Any) -> Facts:
    """Facts about a data file or folder, a model file or a file of weights, as a dict of plain values.

    `how` takes the options of `load`. Only `trust` lets a model file run code.
    """
    facts = Facts(_of_file(Path(path).expanduser(), trust, how))
    facts.name = str(path)
    return facts


def _of_file(path: Path, trust: bool, how: dict[str, Any]) -> dict[str, Any]:
    suffix = path.suffix.lower() if path.is_file() else ""
    with blaming(path, "it cannot be read", "Check that it is whole."):
        is_model = suffix in (".onnx", ".keras", ".pt2") or (suffix in (".h5", ".hdf5") and is_keras_hdf5(path))
        is_model = is_model or (suffix in TORCH_SUFFIXES and kind_of_archive(path) is not None)
    if is_model:
        return _of_model(path, trust)
    return _of_weights(path, trust) if suffix in (model_file.SUFFIX, *TORCH_SUFFIXES) else survey(load(path, **how))


def _of_model(path: Path, trust: bool) -> dict[str, Any]:
    model = import_model(path, trust)
    return {
        "kind": "model",
        "bytes": path.stat().st_size,
        "inputs": list(map(str, model.inputs)) or None,
        "output": model.output and str(model.output),
        "frame_samples": model.inputs[0].samples if len(model.inputs) == 1 else None,
        **model.facts,
        "notes": [f"It can be attacked only through its scores: {model.no_twin}."] if model.no_twin else [],
    }


def _of_weights(path: Path, trust: bool) -> dict[str, Any]:
    is_safetensors = path.suffix.lower() == model_file.SUFFIX
    weights, description = (
        model_file.read_model(path) if is_safetensors else (checkpoints.read_weights(path, trust), None)
    )
    facts = {"kind": "weights", "tensors": len(weights), "values": sum(tensor.numel() for tensor in weights.values())}
    if description is None or description.get("kind") == "channel-estimator":
        return facts
    training = description["training"]
    return (
        facts
        | {"kind": "model", "frame_samples": description["samples"]}
        | {key: description[key] for key in ("format", "architecture", "classes", "scale")}
        | {key: training[key] for key in ("frames", "best_epoch", "test_accuracy")}
    )
