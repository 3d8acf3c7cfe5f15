"""Keras models, run by Keras 3 on its torch back end, which gives both verdicts and gradients."""

import io
import json
import os
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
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
_ARCHIVED_WEIGHTS = "model.weights.h5"


class KerasNetwork(nn.Module):
    """The model in `content`, a file that Keras 3 reads, in inference mode and on the device of its inputs."""

    def __init__(self, content: bytes, suffix: str, trust: bool) -> None:
        super().__init__()
        self.file = content, suffix, trust
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, f"model{suffix}")).write_bytes(content)
            self.model = _loaded(path, trust)

    def __deepcopy__(self, _: object) -> "KerasNetwork":
        """Keras copies by saving, which fails on Lambda layers and on those that we made up for Keras 2."""
        other = KerasNetwork(*self.file)
        for own, weight in zip(other.model.weights, self.model.weights, strict=True):
            own.value.data = weight.value.detach().clone()
        return other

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
    with tempfile.TemporaryDirectory() as folder:
        copy, version = _readable(path, Path(folder), trust)
        network = KerasNetwork(copy.read_bytes(), copy.suffix, trust)
    model = network.model
    inputs, outputs = (
        [Port(item.name, tuple(item.shape), item.dtype) for item in getattr(model, side, None) or ()]
        for side in ("inputs", "outputs")
    )
    # Keras takes any batch, whatever the model declares.
    inputs = [Port(port.name, (None, *(port.shape or ())[1:]), port.dtype) for port in inputs]
    facts = {"format": f"Keras {version}", "values": model.count_params()}
    return Imported(Declared(network, inputs), inputs, next(iter(outputs), None), facts)


def put_weights(path: Path, model: Any, trust: bool) -> None:
    """Replace the weights in this file by those of `model`, and nothing else, so that its own Keras still reads it.

    Where Keras keeps each weight is found by loading a copy in which every array is filled with its own number.
    """
    import h5py

    names: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        copy, _ = _readable(path, Path(folder), trust)
        with _stored_weights(copy) as file:
            file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
            names = [name for name in names if file[name].dtype.kind == "f" and file[name].size]
            for number, name in enumerate(names):
                file[name][...] = number
        marks = _loaded(copy, trust).weights
    with _stored_weights(path) as file:
        for mark, weight in zip(marks, model.weights, strict=True):
            if weight.value.is_floating_point() and weight.value.numel():
                name = names[int(mark.value.detach().flatten()[0])]
                values, attributes = weight.value.numpy(force=True).astype(file[name].dtype), dict(file[name].attrs)
                del file[name]  # a cuDNN layer's bias has another shape until it is converted back
                file.create_dataset(name, data=values).attrs.update(attributes)
        if "model_config" in file.attrs:
            keras_2.convert_cudnn_weights(json.loads(file.attrs["model_config"]), file["model_weights"], back=True)


@contextmanager
def _stored_weights(path: Path) -> Iterator[Any]:
    """The HDF5 file that holds a model's weights, open for writing."""
    import h5py

    if not zipfile.is_zipfile(path):
        with h5py.File(path, "r+") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        members = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
    with h5py.File(members[_ARCHIVED_WEIGHTS], "r+") as file:
        yield file
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.getvalue())


def _readable(path: Path, folder: Path, trust: bool) -> tuple[Path, str]:
    return (_from_archive if zipfile.is_zipfile(path) else _from_hdf5)(path, folder, trust)


def _loaded(path: Path, trust: bool) -> Any:
    import keras

    with warnings.catch_warnings(action="ignore"), keras.device("cpu"):
        return keras.saving.load_model(path, keras_2.custom_objects(keras), compile=False, safe_mode=not trust)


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
