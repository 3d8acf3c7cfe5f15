"""Packages that only some files or options need."""

import importlib
from typing import Any

from fadeproof.core.errors import InputError

_PACKAGES = {"onnx": '"onnx>=1.24" "onnxruntime>=1.32"', "keras": '"keras>=3.16"', "dask": '"distributed>=2025.1"'}


def import_extra(module: str, extra: str) -> Any:
    """The module, or an `InputError` with the command that installs its extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"it needs the {extra} extra ({error}). Run pip install '.[{extra}]' in fadeproof's source "
            f"folder, or pip install {_PACKAGES[extra]}"
        ) from error
