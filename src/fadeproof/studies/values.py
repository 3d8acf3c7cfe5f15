"""The value of a cell as bytes: safetensors and JSON, so that reading a cache never runs code."""

import json
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

FORMAT = 1
_ARRAY = "\0array"


def pack(value: Any) -> bytes:
    """Numbers, text, bytes, tensors, arrays, and lists and dicts of them. Keys become text, and tuples lists.

    >>> unpack(pack({"a": (1, np.float32(0.5), b"x"), "b": torch.tensor([1j])}))
    {'a': [1, 0.5, b'x'], 'b': tensor([0.+1.j])}
    """
    tensors: dict[str, Tensor] = {}

    def set_aside(leaf: Any) -> Any:
        if isinstance(leaf, np.generic):
            return leaf.item()
        if not isinstance(leaf, Tensor | np.ndarray | bytes):
            raise TypeError(f"a {type(leaf).__name__} cannot be in the value of a cell.")
        kind = "tensor" if isinstance(leaf, Tensor) else "bytes" if isinstance(leaf, bytes) else "numpy"
        tensor = leaf.detach().cpu().resolve_conj() if isinstance(leaf, Tensor) else _as_tensor(leaf)
        tensor, name = tensor.clone(memory_format=torch.contiguous_format), str(len(tensors))
        tensors[name] = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        return {_ARRAY: [name, kind, tensor.is_complex()]}

    text = json.dumps({"format": FORMAT, "value": value}, default=set_aside)
    return save(tensors | {"json": _as_tensor(text.encode())})


def _as_tensor(array: Any) -> Tensor:
    return torch.from_numpy((np.frombuffer(array, np.uint8) if isinstance(array, bytes) else array).copy())


def unpack(packed: bytes) -> Any:
    tensors = load(packed)

    def put_back(entry: dict[str, Any]) -> Any:
        if _ARRAY not in entry:
            return entry
        name, kind, is_complex = entry[_ARRAY]
        tensor = torch.view_as_complex(tensors[name]) if is_complex else tensors[name]
        return tensor if kind == "tensor" else tensor.numpy() if kind == "numpy" else tensor.numpy().tobytes()

    stored = json.loads(tensors["json"].numpy().tobytes(), object_hook=put_back)
    if stored["format"] > FORMAT:
        raise ValueError("a newer fadeproof wrote this value.")
    return stored["value"]
