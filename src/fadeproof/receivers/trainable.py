"""A copy of any receiver that can be trained, and then written in the format that the receiver came in."""

import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from fadeproof.core.errors import blaming, require
from fadeproof.formats.checkpoints import read_weights
from fadeproof.formats.model_file import SUFFIX
from fadeproof.receivers import keras_files
from fadeproof.receivers.loading import TORCH_SUFFIXES, load_receiver, save_receiver
from fadeproof.receivers.onnx import weights as onnx_weights
from fadeproof.receivers.onnx.graph import TorchGraph
from fadeproof.receivers.onnx.runtime import Session
from fadeproof.receivers.receiver import Receiver, copy_of
from fadeproof.receivers.torch_files import put_exported_weights
from fadeproof.receivers.twins import with_twin
from fadeproof.receivers.wrappers import Declared, FrameByFrame, Twin, WithFrontEnd

_TORCH = tuple(suffix for suffix in TORCH_SUFFIXES if suffix != ".pt2")
_FLOAT_MODEL = "Harden the floating-point model that it was made from, and convert that again."


def core_of(module: Any) -> Any:
    """The network inside our own wrappers."""
    return core_of(module.network) if isinstance(module, Declared | FrameByFrame | Twin | WithFrontEnd) else module


@dataclass(frozen=True)
class Format:
    """What a receiver is written as. Its file may end in any of `suffixes`."""

    name: str
    suffixes: tuple[str, ...]

    @classmethod
    def of(cls, receiver: Receiver) -> "Format":
        """A model that cannot be trained is refused."""
        core, source, cannot = core_of(receiver.module), receiver.source, f"{receiver.name}: it cannot be hardened"
        require(isinstance(core, nn.Module), f"{cannot}, as a function has no weights. Give its module or model file.")
        if isinstance(core, Session):
            graph = core_of(next(iter(receiver.candidates), receiver.twin))
            require(graph is not None, f"{cannot}, as {receiver.no_twin}. Harden the model that it was exported from.")
            require(not onnx_weights.is_quantised(graph), f"{cannot}, as it is quantised. {_FLOAT_MODEL}")
        else:
            kinds = {str(getattr(layer, "quantization_mode", "") or type(layer)) for layer in core.modules()}
            is_quantised = any(word in kind for kind in kinds for word in ("quantized", "int8", "int4", "float8"))
            require(not is_quantised, f"{cannot}, as it is quantised. {_FLOAT_MODEL}")
            require(list(core.parameters()), f"{cannot}, as it has no weights, or they were frozen into its graph.")
        if source.architecture:
            return cls("fadeproof", (SUFFIX,))
        if source.model is None:
            if source.weights and source.weights.suffix.lower() == SUFFIX:
                return cls("safetensors weights", (SUFFIX,))
            return cls("state dict", _TORCH)
        suffix = source.model.suffix.lower()
        if isinstance(core, Session):
            return cls("ONNX", (suffix,))
        if isinstance(core, keras_files.KerasNetwork):
            return cls("Keras", (suffix,) if suffix == ".keras" else (".h5", ".hdf5"))
        if isinstance(core, torch.jit.ScriptModule):
            return cls("TorchScript", _TORCH)
        return cls("pickled module", _TORCH) if receiver.file_sha256 else cls("torch.export", (suffix,))

    def checked(self, path: Path) -> Path:
        require(
            path.suffix.lower() in self.suffixes,
            f"{path}: the model comes back in its own format ({self.name}). End the name in {self.suffixes[0]}.",
        )
        return path


class Trainable(nn.Module):
    """`receiver` is a float32 copy of the `adapted` form of the receiver `given`, and the parameters are its weights.

    Weights that the user froze stay frozen, unless all are. The copy always runs in evaluation mode, as it is deployed.
    """

    def __init__(self, given: Receiver, adapted: Receiver) -> None:
        super().__init__()
        self.format, self.given = Format.of(given), given
        require(
            self.format.name != "ONNX" or adapted.twin,
            f"{given.name}: it cannot be hardened, as {adapted.no_twin}. Harden the model that it was exported from.",
        )
        original = adapted.differentiable()
        assert isinstance(original.module, nn.Module)
        with blaming(given.name, "it cannot be copied", "Harden it as a plain torch module."), torch.no_grad():
            module = copy_of(original.module)
        self.receiver = replace(original, module=module.float() if original.dtype.itemsize < 4 else module)
        weights = _weights(core_of(module), core_of(original.module))
        require(weights, f"{given.name}: it has no weights to train. Unfreeze some of its layers.")
        for weight in module.parameters():
            weight.requires_grad_(False)
        # Not a ParameterList, which would wrap the tensors of TorchScript in new ones.
        self._parameters.update({str(k): weight.requires_grad_() for k, weight in enumerate(weights)})  # type: ignore[misc]

    def written(self, path: Path, settled: Receiver, training: dict[str, Any]) -> Receiver:
        """Write the weights as they are now, and return the file loaded afresh, with the settings of `settled`."""
        given, source, core = self.given, self.given.source, core_of(self.receiver.module)
        with blaming(given.name, "it cannot be written back", "Harden it as a plain torch module."):
            if self.format.name == "fadeproof":
                save_receiver(path, replace(settled, module=core), source.architecture, training)
            else:
                _WRITERS[self.format.name](path, replace(given, split=settled.split), core)
            if source.model is None and not source.architecture:
                assert isinstance(given.module, nn.Module)
                with torch.no_grad():
                    loaded = replace(given, module=copy_of(given.module))
                core_of(loaded.module).load_state_dict(read_weights(path))
            else:
                front_end = given.module.front_end if isinstance(given.module, WithFrontEnd) else None
                loaded = load_receiver(path, front_end=front_end, trust=source.trust)
        kept = {key: getattr(settled, key) for key in ("classes", "scale", "layout", "output", "split", "name")}
        return replace(loaded, source=source, **kept)

    def require_same(self, loaded: Receiver, frames: Tensor) -> None:
        """Check that the `loaded` file gives the scores that were trained, unless it is rounded or random."""
        module, trained = loaded.on(frames.device).module, self.receiver
        assert isinstance(module, nn.Module)
        assert isinstance(trained.module, nn.Module)
        if loaded.dtype.itemsize >= 4 and trained.scores(frames[:2]).equal(trained.scores(frames[:2])):
            one_by_one = Declared(module, (), most=1)  # as a traced model may need
            checked = with_twin(replace(loaded, module=one_by_one, candidates=(trained.module,), twin=None), frames)
            require(checked.twin, f"{loaded.name}: the hardened file is not what was trained: {checked.no_twin}.")


def _weights(core: nn.Module, original: nn.Module) -> list[Tensor]:
    if isinstance(core, TorchGraph):
        return list(onnx_weights.trainable_weights(core).values())
    if isinstance(core, keras_files.KerasNetwork):  # whose statistics are parameters too
        if not core.model.trainable_weights:
            core.model.trainable = True
        return [weight.value for weight in core.model.trainable_weights]
    chosen = [own for own, was in zip(core.parameters(), original.parameters(), strict=True) if was.requires_grad]
    return [weight for weight in chosen or core.parameters() if weight.is_floating_point() or weight.is_complex()]


def _with_weights(given: Receiver, trained: nn.Module) -> Any:
    """The user's own module, in its own types and modes, with the trained weights."""
    with torch.no_grad():
        module = copy_of(original := core_of(given.module))
    for own, was in zip(module.parameters(), original.parameters(), strict=True):
        own.requires_grad_(was.requires_grad)
    module.load_state_dict(trained.state_dict())
    return module


def _onnx(path: Path, given: Receiver, trained: Any) -> None:
    onnx_weights.put_weights(path, Path(str(given.source.model)), trained, given.split)


def _keras(path: Path, given: Receiver, trained: Any) -> None:
    keras_files.put_weights(shutil.copyfile(str(given.source.model), path), trained.model, given.source.trust)


def _safetensors(path: Path, given: Receiver, trained: Any) -> None:
    weights = _with_weights(given, trained).state_dict()
    path.write_bytes(save({name: weight.cpu().contiguous().clone() for name, weight in weights.items()}))


def _script(path: Path, given: Receiver, trained: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        _with_weights(given, trained).save(str(path))


_WRITERS: dict[str, Callable[[Path, Receiver, Any], None]] = {
    "ONNX": _onnx,
    "Keras": _keras,
    "TorchScript": _script,
    "torch.export": lambda path, given, core: put_exported_weights(
        shutil.copyfile(str(given.source.model), path), core
    ),
    "pickled module": lambda path, given, core: torch.save(_with_weights(given, core), path),
    "state dict": lambda path, given, core: torch.save(_with_weights(given, core).state_dict(), path),
    "safetensors weights": _safetensors,
}
