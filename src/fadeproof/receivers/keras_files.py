"""Keras models, run by Keras 3 on its torch back end, which gives both verdicts and gradients."""

import json
import os
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fadeproof.core.classes import as_names
from fadeproof.core.errors import require
from fadeproof.core.extras import import_extra
from fadeproof.receivers import keras_2
from fadeproof.receivers.wrappers import Declared, Imported, Port

MAX_UNPACKED_BYTES = 2**31
MAX_WEIGHTS = 2**29


class KerasNetwork(nn.Module):
    """The model in inference mode, on the device of its inputs."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Any:
        import keras

        with keras.device(str(inputs[0].device)), warnings.catch_warnings(action="ignore"):
            return self.model(list(inputs) if len(inputs) > 1 else inputs[0], training=False)


def is_keras_hdf5(path: Path) -> bool:
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return bool({"model_config", "keras_version", "layer_names"} & set(file.attrs)) or "vars" in file


def load_keras(path: Path, trust: bool) -> Imported:
    """Load a .keras or whole-model .h5 file. Only `trust` lets a Lambda layer's code run."""
    os.environ["KERAS_BACKEND"] = "torch"
    keras = import_extra("keras", "keras")
    require(
        keras.backend.backend() == "torch",
        "Keras was already imported with another back end. Set KERAS_BACKEND=torch before importing it.",
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"), keras.device("cpu"):
        copy, version = (_from_archive if zipfile.is_zipfile(path) else _from_hdf5)(path, Path(folder), trust)
        model = keras.saving.load_model(copy, keras_2.custom_objects(keras), compile=False, safe_mode=not trust)
    inputs, outputs = (
        [Port(item.name, tuple(item.shape), item.dtype) for item in getattr(model, side, None) or ()]
        for side in ("inputs", "outputs")
    )
    # Keras takes any batch, whatever the model declares.
    inputs = [Port(port.name, (None, *(port.shape or ())[1:]), port.dtype) for port in inputs]
    facts = {"format": f"Keras {version}", "values": model.count_params()}
    return Imported(Declared(KerasNetwork(model), inputs), inputs, next(iter(outputs), None), facts)


def _checked(config: Any, version: str, trust: bool) -> Any:
    for layer in keras_2.layers_in(config):
        require(
            trust or layer["class_name"] not in ("Lambda", "__lambda__", "TorchModuleWrapper"),
            f"its {layer['class_name']} layer holds code, so it is refused. Pass --trust if you trust its author.",
        )
    return config if version.startswith("3") else keras_2.upgraded(config)


def _from_hdf5(path: Path, folder: Path, trust: bool) -> tuple[Path, str]:
    """A copy of the file that Keras 3 reads as its author's Keras did, and that Keras's version."""
    import h5py

    with h5py.File(shutil.copyfile(path, copy := folder / "model.h5"), "r+") as file:
        require("model_config" in file.attrs, "it holds no architecture. Save the whole model, with model.save(file).")
        sizes: list[int] = []
        file.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
        require(sum(sizes) <= MAX_WEIGHTS, f"it claims {sum(sizes):,} weights, over the limit of {MAX_WEIGHTS:,}.")
        version = as_names(file.attrs.get("keras_version", "2"))[0]
        config = json.loads(file.attrs["model_config"])
        keras_2.convert_cudnn_weights(config, file["model_weights"])
        file.attrs["model_config"] = json.dumps(_checked(config, version, trust))
    return copy, version


def _from_archive(path: Path, folder: Path, trust: bool) -> tuple[Path, str]:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require(size <= MAX_UNPACKED_BYTES, f"it unpacks to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES:,}.")
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        config = _checked(json.loads(archive.read("config.json")), version, trust)
        with zipfile.ZipFile(copy := folder / "model.keras", "w") as written:
            for name in archive.namelist():
                written.writestr(name, json.dumps(config) if name == "config.json" else archive.read(name))
    return copy, version
