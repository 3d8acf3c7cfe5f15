"""Weights from PyTorch checkpoints, as people save them."""

import argparse
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fadeproof.core.errors import InputError, blaming, require
from fadeproof.formats import model_file

_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")


class _Ignored:
    """Stands in for the NumPy values and options beside the weights, so that none of them is really built."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


_IGNORED_NAMES = [
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"{kind.__module__}.{kind.__name__}" for kind in (np.dtype, np.ndarray, argparse.Namespace)),
    *(f"{module}.{name}" for module in ("pathlib", "pathlib._local") for name in ("PosixPath", "WindowsPath")),
]
# torch keeps one name for each allowed object, so each name needs a class of its own.
_STAND_INS: list[Any] = [(type("Ignored", (_Ignored,), {}), name) for name in _IGNORED_NAMES]


def read_weights(path: Path, trust: bool = False) -> dict[str, Tensor]:
    """The state dict in a checkpoint or a safetensors file, on the CPU. Only `trust` lets the file run code."""
    require(path.is_file(), f"{path}: there is no such file. Check the path.")
    if path.suffix.lower() == model_file.SUFFIX:
        return model_file.read_model(path)[0]
    remedy = "Save it with torch.save(model.state_dict(), file), or pass --trust if you trust its author."
    with blaming(path, "it cannot be loaded as weights alone", remedy), torch.serialization.safe_globals(_STAND_INS):
        if not trust:
            unchecked = "it is not a zip archive, so it is damaged or in the format of PyTorch before 1.6"
            require(zipfile.is_zipfile(path), f"{unchecked}, which could run code. {remedy}")
            calls = torch.serialization.get_unsafe_globals_in_checkpoint(path)
            require(not calls, f"it calls {', '.join(calls)}, which could run code, so it is refused. {remedy}")
        return _state_dict(torch.load(path, map_location="cpu", weights_only=not trust))


def _state_dict(stored: Any) -> dict[str, Tensor]:
    if isinstance(stored, torch.nn.Module):
        return stored.state_dict()
    if isinstance(stored, Mapping):
        if stored and all(isinstance(value, Tensor) for value in stored.values()):
            return dict(stored)
        for key in _WRAPPER_KEYS:
            if isinstance(stored.get(key), Mapping | torch.nn.Module):
                return _state_dict(stored[key])
    found = f"the keys {list(stored)}" if isinstance(stored, Mapping) else f"a {type(stored).__name__}"
    raise InputError(f"it holds {found}, but no state dict. Save the weights alone, or under the key 'state_dict'.")
