"""Receivers from files: our own model files, and any torch module as `file.py:factory` with its weights."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fadeproof.core import plugins
from fadeproof.core.errors import InputError, blaming, look_up, require
from fadeproof.core.seeds import seeded
from fadeproof.core.splits import Split
from fadeproof.formats import model_file
from fadeproof.formats.checkpoints import read_weights
from fadeproof.receivers.networks import ARCHITECTURES
from fadeproof.receivers.receiver import Receiver

BUNDLED = Path(__file__).with_name("bundled.safetensors")
MAX_FRAME_SAMPLES = 2**14  # of the built-in networks; cnn2d's dense layer grows with the frame

_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")  # DataParallel, torch.compile and Lightning add these


def load_receiver(
    model: str | Path | None = None,
    weights: str | Path | None = None,
    *,
    classes: Sequence[str] = (),
    scale: str | None = None,
    layout: str | None = None,
    trust: bool = False,
) -> Receiver:
    """A receiver from a fadeproof model file or `file.py:factory`; with no `model`, the bundled classifier.

    `classes`, `scale` and `layout` replace what the file says. Only `trust` lets a weights file run code.
    """
    settings: dict[str, Any] = {"name": "the bundled classifier" if model is None else str(model)}
    if plugins.is_plugin(str(model)):
        module = _from_factory(str(model))
    else:
        module, stored = _from_model_file(Path(model or BUNDLED).expanduser())
        settings |= stored
    if weights is not None:
        _load_weights(module, read_weights(Path(weights).expanduser(), trust), str(weights))
        settings["split"] = None
    settings |= {key: value for key, value in {"classes": classes, "scale": scale, "layout": layout}.items() if value}
    return Receiver(module, **settings)


def save_receiver(path: Path, receiver: Receiver, architecture: str, training: dict[str, Any]) -> None:
    """Write a built-in network with everything that an audit needs to know about it."""
    assert isinstance(receiver.module, nn.Module)
    description = {
        "architecture": architecture,
        "classes": list(receiver.classes),
        "scale": receiver.scale,
        "samples": receiver.samples,
        "split": receiver.split and asdict(receiver.split),
        "training": training,
    }
    model_file.write_model(path, receiver.module.state_dict(), description)


def build_network(architecture: str, classes: int, samples: int, seed: int) -> nn.Module:
    """A built-in network with fresh weights."""
    require(samples <= MAX_FRAME_SAMPLES, f"the built-in networks take up to {MAX_FRAME_SAMPLES} samples a frame.")
    with seeded(seed, "weights"):
        return look_up("architecture", architecture, ARCHITECTURES).build(classes, samples)


def _from_factory(spec: str) -> nn.Module:
    with seeded(0, "weights"):
        factory = plugins.load_plugin(spec)
        with blaming(spec, "calling it failed", "It must take no arguments and return a torch module."):
            module = factory if isinstance(factory, nn.Module) else factory()
    require(isinstance(module, nn.Module), f"{spec}: it gives a {type(module).__name__}. Return a torch module.")
    return module


def _from_model_file(path: Path) -> tuple[nn.Module, dict[str, Any]]:
    require(path.exists(), f"{path}: there is no such file. Check the path.")
    weights, description = model_file.read_model(path) if path.suffix.lower() == model_file.SUFFIX else ({}, None)
    if description is None:
        raise InputError(
            f"{path}: this is not a model file from `fadeproof train`. If it holds the weights of a torch module, "
            f"pass --model file.py:factory --weights {path}."
        )
    with blaming(path, "its description is damaged", "Train the model again."):
        module = build_network(description["architecture"], len(description["classes"]), description["samples"], 0)
        settings = {key: description[key] for key in ("classes", "scale", "samples")}
        settings |= {
            "layout": "2xn",
            "output": "logits",
            "split": description["split"] and Split(**description["split"]),
        }
    _load_weights(module, weights, str(path))
    return module.eval(), settings


def _load_weights(module: nn.Module, weights: dict[str, Tensor], name: str) -> None:
    wanted = set(module.state_dict())
    while not wanted & set(weights):
        prefix = next((p for p in _WRAPPER_PREFIXES if any(key.startswith(p) for key in weights)), None)
        if prefix is None:
            break
        weights = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        causes = " ".join(str(error).split("\n\t")[1:])[:400]
        raise InputError(f"{name}: these weights do not fit the model. {causes} Give the matching weights.") from error
