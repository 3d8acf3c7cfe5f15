"""What Keras 3 refuses, or silently reads otherwise, in the files of Keras 2."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from fadeproof.core.classes import as_names
from fadeproof.core.errors import InputError, require

Config = dict[str, Any]

_HARD_SIGMOID = "keras_2_hard_sigmoid"  # clip(0.2·x + 0.5); Keras 3 gives the same name a slope of 1/6
_CUDNN_GATES = {"CuDNNLSTM": 4, "CuDNNGRU": 3}
_OPERATION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
_KERNEL_SETTINGS = ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint")
# By a word in a layer's name, the settings that Keras 2 wrote but never used.
_DROPPED_SETTINGS = {
    **dict.fromkeys(("DepthwiseConv", "SeparableConv"), _KERNEL_SETTINGS),
    "DTranspose": ("groups",),
    "MultiHeadAttention": ("query_shape", "key_shape", "value_shape"),
}
_CONSTANT = "_CONSTANT_VALUE"
# TensorFlow functions that keras.ops has under another name. The others are looked up by their own.
_RENAMED = {
    **{"concat": "concatenate", "getitem": "get_item", "truediv": "divide", "pow": "power", "atan2": "arctan2"},
    **{f"reduce_{name}": name for name in ("mean", "sum", "max", "min", "std", "prod")},
    "reduce_variance": "var",
}
_NAMESAKES = "abs add cos divide exp expand_dims log matmul maximum minimum multiply negative relu reshape sigmoid sin"
_NAMESAKES += " softmax sqrt square squeeze stack subtract tanh transpose"
_RENAMED_ARGUMENTS = {"perm": "axes", "shape": "newshape"}


def layers_in(config: Any) -> Iterator[Config]:
    """Every object in a model's description, however deep."""
    if isinstance(config, dict) and "class_name" in config and isinstance(config.get("config"), dict | list):
        yield config
    for value in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from layers_in(value)


def upgraded(model: Config) -> Config:
    """The description, changed in place so that Keras 3 builds the same function from it."""
    for layer in list(layers_in(model)):
        if isinstance(layer["config"], list):  # a Sequential from before Keras 2.2
            layer["config"] = {"name": "sequential", "layers": layer["config"]}
        kind, settings = layer["class_name"], layer["config"]
        require(
            not settings.pop("time_major", False), "it has a time-major layer, which Keras 3 lacks. Export it to ONNX."
        )
        for key in ("activation", "recurrent_activation"):
            if settings.get(key) == "hard_sigmoid":
                described = {"class_name": "function", "config": _HARD_SIGMOID, "registered_name": _HARD_SIGMOID}
                settings[key] = described | {"module": None} if "module" in layer else _HARD_SIGMOID
        if kind in _CUDNN_GATES:
            layer["class_name"] = kind.removeprefix("CuDNN")
            settings |= {"recurrent_activation": "sigmoid"} | ({"reset_after": True} if kind == "CuDNNGRU" else {})
        elif kind == "GRU":
            settings.setdefault("reset_after", False)
        for word, keys in _DROPPED_SETTINGS.items():
            for key in keys if word in kind else ():
                settings.pop(key, None)
        if kind in _OPERATION_LAYERS or kind == "MultiHeadAttention":
            layer["inbound_nodes"] = [_call(node, layer) for node in layer.get("inbound_nodes", ())]
        if "module" in layer:  # a .keras file names modules that Keras 3 has moved
            _relocate(layer)
    return model


def _relocate(layer: Config) -> None:
    settings = layer["config"]
    if layer["class_name"] in ("Functional", "Sequential"):
        layer["module"] = "keras" if layer["class_name"] == "Sequential" else "keras.src.models.functional"
    elif layer["class_name"] in _OPERATION_LAYERS:
        layer |= {"module": None, "registered_name": layer["class_name"]}
    elif layer["class_name"] == "MultiHeadAttention":
        layer.pop("build_config", None)
    if "batch_input_shape" in settings:
        shape = settings.pop("batch_input_shape")
        settings |= {"batch_shape": shape} if layer["class_name"] == "InputLayer" else {}
    if layer["class_name"] == "BatchNormalization" and isinstance(settings["axis"], list):
        (settings["axis"],) = settings["axis"]


def _call(node: list[Any], layer: Config) -> Config:
    """A layer's call in the form of Keras 3, which does not find the tensors among Keras 2's keyword arguments."""

    def tensors(value: Any) -> Any:
        if isinstance(value, list) and len(value) in (3, 4) and isinstance(value[0], str) and isinstance(value[1], int):
            if value[0] == _CONSTANT:
                return value[2]
            described = {"shape": [], "dtype": "float32", "keras_history": value[:3]}
            return {"class_name": "__keras_tensor__", "config": described}
        if isinstance(value, dict) and value.get("class_name") == "__tuple__":
            return tensors(value["items"] if "items" in value else value["config"]["value"])
        if isinstance(value, dict) and value.get("class_name") == "__ellipsis__":
            return "..."
        return list(map(tensors, value)) if isinstance(value, list) else value

    entries = [node] if isinstance(node[0], str) else node
    named = {key: tensors(value) for key, value in (entries[0][3:] or [{}])[0].items() if key != "name"}
    takes_list = layer["config"].get("function", "").endswith(("concat", "stack"))
    return {"args": [tensors(entries) if takes_list else tensors(entries[0])], "kwargs": named}


def custom_objects(keras: Any) -> dict[str, Any]:
    """The layers and activations that `upgraded` refers to."""

    class Operation(keras.layers.Layer):  # type: ignore[misc]
        """A TensorFlow function that was applied to a Keras tensor. Only those in the table are ever called."""

        def __init__(self, function: str, **settings: Any) -> None:
            super().__init__(**settings)
            name = function.rpartition(".")[2]
            if name not in _RENAMED and name not in _NAMESAKES.split():
                raise InputError(f"it calls tf.{function}, which Keras 3 cannot load. Export it to ONNX with tf2onnx.")
            self.function = _RENAMED.get(name, name)
            self._allow_non_tensor_positional_args = True

        def call(self, x: Any, **named: Any) -> Any:
            named = {key: value for key, value in named.items() if key not in ("training", "conjugate")}
            if self.function == "get_item":
                parts = named["slice_spec"] if isinstance(named["slice_spec"], list | tuple) else [named["slice_spec"]]
                return x[tuple(map(_index, parts))]
            if self.function == "matmul":
                x, y = (v.mT if named.get(f"transpose_{k}") else v for k, v in (("a", x), ("b", named["b"])))
                return x @ y
            others = [named.pop(key) for key in ("y", "x") if key in named]
            return getattr(keras.ops, self.function)(
                x, *others, **{_RENAMED_ARGUMENTS.get(k, k): v for k, v in named.items()}
            )

    def hard_sigmoid(x: torch.Tensor) -> Any:
        return keras.ops.clip(0.2 * x + 0.5, 0, 1)

    return {_HARD_SIGMOID: hard_sigmoid} | dict.fromkeys(_OPERATION_LAYERS, Operation)


def _index(part: Any) -> Any:
    return (
        slice(part["start"], part["stop"], part["step"]) if isinstance(part, dict) else ... if part == "..." else part
    )


def convert_cudnn_weights(model: Config, weights: Any, back: bool = False) -> None:
    """Rewrite, in this HDF5 group, the weights of cuDNN layers as those of plain ones, or `back` again.

    cuDNN keeps each gate's matrix transposed, and has two biases where an LSTM needs only their sum.
    """
    for layer in layers_in(model):
        settings = layer["config"] if isinstance(layer["config"], dict) else {}
        inner = settings["layer"] if layer["class_name"] == "Bidirectional" else layer
        if (gates := _CUDNN_GATES.get(inner["class_name"])) is None:
            continue
        for group in weights.values():
            for name in as_names(group.attrs.get("weight_names", ())):
                if settings["name"] not in name.split("/")[:-1] or (inner is layer and "/forward_" in name):
                    continue
                values = group[name][...]
                if back and "bias" in name.rpartition("/")[2]:
                    values = np.r_[values, np.zeros_like(values)] if gates == 4 else values.ravel()
                elif back:
                    values = np.hstack([gate.T.reshape(gate.shape) for gate in np.hsplit(values, gates)])
                elif values.ndim == 1:
                    values = values.reshape(2, -1).sum(0) if gates == 4 else values.reshape(2, -1)
                else:
                    values = np.hstack([gate.reshape(gate.shape[::-1]).T for gate in np.hsplit(values, gates)])
                del group[name]
                group[name] = values
