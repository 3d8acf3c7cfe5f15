"""Receivers from files: our own, those of other frameworks, and `file.py:name` for a module or a function."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fadeproof.core import plugins
from fadeproof.core.errors import InputError, blaming, look_up, require
from fadeproof.core.frames import check_size
from fadeproof.core.seeds import seeded
from fadeproof.core.splits import Split
from fadeproof.formats import model_file, sidecar
from fadeproof.formats.checkpoints import read_weights
from fadeproof.receivers.keras_files import load_keras
from fadeproof.receivers.networks import ARCHITECTURES
from fadeproof.receivers.onnx.runtime import load_onnx
from fadeproof.receivers.receiver import Receiver, Source
from fadeproof.receivers.torch_files import load_torch
from fadeproof.receivers.wrappers import Imported, WithFrontEnd

BUNDLED = Path(__file__).with_name("bundled.safetensors")
TORCH_SUFFIXES = (".pt2", ".pt", ".pth", ".ts", ".jit", ".torchscript", ".ckpt")
MAX_MODEL_BYTES = 2**30
MAX_FRAME_SAMPLES = 2**14  # of the built-in networks; cnn2d's dense layer grows with the frame

_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")  # DataParallel, torch.compile and Lightning add these
_LOADERS: dict[str, Callable[[Path, bool], Imported]] = {
    ".onnx": load_onnx,
    **dict.fromkeys((".keras", ".h5", ".hdf5"), load_keras),
    **dict.fromkeys(TORCH_SUFFIXES, load_torch),
}


def load_receiver(
    model: str | Path | None = None,
    weights: str | Path | None = None,
    *,
    classes: Sequence[str] = (),
    scale: str | None = None,
    layout: str | None = None,
    front_end: str | Callable[[Tensor], Any] | None = None,
    trust: bool = False,
) -> Receiver:
    """A receiver from a model file or `file.py:name`; with no `model`, the bundled classifier. See docs/models.md.

    `classes`, `scale` and `layout` replace what the file says. Only `trust` lets a model or weights file run code.
    """
    settings: dict[str, Any] = {"name": "the bundled classifier" if model is None else str(model)}
    path, inputs = Path(model or BUNDLED).expanduser(), list[str]()
    if plugins.is_plugin(str(model)):
        module = _from_plugin(str(model), has_weights=weights is not None)
    elif path.suffix.lower() == model_file.SUFFIX:
        module, stored = _from_model_file(path)
        settings |= stored
    else:
        require(weights is None, f"{path}: this model has its own weights. --weights is for file.py:factory.")
        imported = import_model(path, trust)
        module, inputs = imported.network, [port.name for port in imported.inputs]
        settings |= imported.settings | {"candidates": imported.twins, "no_twin": imported.no_twin}
        settings["file_sha256"] = hashlib.sha256(imported.content).hexdigest() if imported.content else ""
        settings["samples"] = imported.inputs[0].samples if len(inputs) == 1 and front_end is None else None
    if weights is not None:
        _load_weights(module, read_weights(Path(weights).expanduser(), trust), str(weights))
        settings["split"] = None
    own_file = None if plugins.is_plugin(str(model)) else path.absolute()
    weights_file = None if weights is None else Path(weights).expanduser().absolute()
    settings["source"] = Source(own_file, weights_file, trust, settings.pop("architecture", ""))
    settings |= sidecar.read_sidecar(weights_file or own_file)
    settings |= {key: value for key, value in {"classes": classes, "scale": scale, "layout": layout}.items() if value}
    if front_end is not None:
        require(layout is None, "give --front-end or --layout, not both: a front end makes the model's input itself.")
        function = plugins.load_plugin(front_end) if isinstance(front_end, str) else front_end
        require(callable(function), f"{front_end}: a front end is a function of complex frames.")
        module, *twins = (WithFrontEnd(function, part, inputs) for part in (module, *settings.get("candidates", ())))
        settings |= {"candidates": tuple(twins), "layout": "complex"}
    return Receiver(module, **settings)


def import_model(path: Path, trust: bool) -> Imported:
    """The model in an ONNX, Keras or torch file."""
    require(path.exists(), f"{path}: there is no such file. Check the path.")
    require(
        path.is_file() and path.suffix.lower() in _LOADERS,
        f"{path}: this is not a known kind of model file. Give an ONNX, Keras (.keras or .h5), torch.export, "
        "TorchScript or fadeproof file, or file.py:factory with --weights.",
    )
    size = path.stat().st_size
    require(size, f"{path}: it is empty. Copy the file again.")
    require(size <= MAX_MODEL_BYTES, f"{path}: its {size:,} bytes are over the limit of {MAX_MODEL_BYTES:,}.")
    with blaming(path, "it cannot be loaded", "Check that it is whole, and uses only standard layers."):
        imported = _LOADERS[path.suffix.lower()](path, trust)
        check_size(1, max((port.samples or 0 for port in imported.inputs), default=0))
    return imported


def save_receiver(path: Path, receiver: Receiver, architecture: str, training: dict[str, Any]) -> None:
    """Write a built-in network with everything that an audit needs to know about it."""
    assert isinstance(receiver.module, nn.Module)
    description = {
        "architecture": architecture,
        "classes": list(receiver.classes),
        "scale": receiver.scale,
        "samples": receiver.samples,
        "split": receiver.split and receiver.split.stored(),
        "training": training,
    }
    model_file.write_model(path, receiver.module.state_dict(), description)


def build_network(architecture: str, classes: int, samples: int, seed: int) -> nn.Module:
    """A built-in network with fresh weights."""
    require(samples <= MAX_FRAME_SAMPLES, f"the built-in networks take up to {MAX_FRAME_SAMPLES} samples a frame.")
    with seeded(seed, "weights"):
        return look_up("architecture", architecture, ARCHITECTURES).build(classes, samples)


def _from_plugin(spec: str, has_weights: bool) -> Any:
    """The module or function that `file.py:name` is, or that it returns if it can be called with no arguments."""
    with seeded(0, "weights"):
        found = plugins.load_plugin(spec)
        with blaming(spec, "calling it failed", "A factory must take no arguments and return the model."):
            if not isinstance(found, nn.Module) and (has_weights or inspect.isclass(found) or _needs_nothing(found)):
                found = found()
    is_usable = isinstance(found, nn.Module) or (callable(found) and not has_weights)
    require(is_usable, f"{spec}: it gives a {type(found).__name__}. Return a torch module.")
    return found


def _needs_nothing(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters)


def _from_model_file(path: Path) -> tuple[nn.Module, dict[str, Any]]:
    weights, description = model_file.read_model(path)
    if description is None:
        raise InputError(
            f"{path}: this is not a model file from `fadeproof train`. If it holds the weights of a torch module, "
            f"pass --model file.py:factory --weights {path}."
        )
    with blaming(path, "its description is damaged", "Train the model again."):
        module = build_network(description["architecture"], len(description["classes"]), description["samples"], 0)
        settings = {key: description[key] for key in ("architecture", "classes", "scale", "samples")}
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
