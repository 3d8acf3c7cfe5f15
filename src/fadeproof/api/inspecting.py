"""`inspect`: what a data or model file holds."""

from pathlib import Path
from typing import Any

import torch

from fadeproof.core.frames import Frames
from fadeproof.core.power import power
from fadeproof.core.runs import overlap_reach, sample_evenly
from fadeproof.formats import checkpoints, model_file
from fadeproof.formats.data import load

_MEASURED_SAMPLES = 2**22
_WEIGHT_SUFFIXES = (model_file.SUFFIX, ".pt", ".pth", ".ckpt")


def inspect(path: str | Path) -> dict[str, Any]:
    """Facts about a data file or folder, a model file or a file of weights, as plain values."""
    path = Path(path).expanduser()
    return _of_weights(path) if path.suffix.lower() in _WEIGHT_SUFFIXES else _of_frames(load(path))


def _of_weights(path: Path) -> dict[str, Any]:
    is_safetensors = path.suffix.lower() == model_file.SUFFIX
    weights, description = model_file.read_model(path) if is_safetensors else (checkpoints.read_weights(path), None)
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


def _of_frames(frames: Frames) -> dict[str, Any]:
    """Counts are exact. Power is measured on an even sample of a large set."""
    measured = sample_evenly(frames, max(len(frames.classes), _MEASURED_SAMPLES // frames.length), seed=0)
    powers = power(measured.samples.to(torch.complex128))
    usable, labels, snr_db = powers.isfinite() & (powers > 0), frames.labels, frames.snr_db
    per_class = {}
    for label, name in enumerate(frames.classes if labels is not None else ()):
        own = powers[usable & (measured.labels == label)]
        count = int(torch.as_tensor(labels == label).sum())
        per_class[name] = {"frames": count, "median_power": float(own.median()) if len(own) else None}
    return {
        "kind": "data",
        "frames": len(frames),
        "frame_samples": frames.length,
        "samples": len(frames) * frames.length,
        "classes": list(frames.classes),
        "snr_db": None if snr_db is None else snr_db.unique().tolist(),
        "true_noise_power": frames.noise_power is not None,
        "overlapping_neighbours": overlap_reach(frames),
        "measured_frames": len(measured),
        "silent_frames": int((powers == 0).sum()),
        "non_finite_frames": int((~powers.isfinite()).sum()),
        "per_class": per_class,
    }
