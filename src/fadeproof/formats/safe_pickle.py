"""An unpickler that builds only numeric arrays and plain containers.

NumPy's own constructors are never handed to the file: `ndarray(shape, "O", buffer)` would make objects from raw
bytes. The file drives inert stand-ins instead, and arrays are made from what those collected.
"""

import pickle
import re
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.errors import InputError, require


def _text(value: str | bytes) -> str:
    return value.decode("ascii") if isinstance(value, bytes) else value


class _DType:
    def __init__(self, code: str | bytes, *_: object) -> None:
        allowed = re.fullmatch(r"[<>=|]?[biufcSU]\d+", _text(code))
        require(allowed, f"it holds an array of type {_text(code)!r}, which is refused. Save numeric arrays.")
        self.dtype = np.dtype(_text(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(_text(state[1]))  # type: ignore[arg-type]


class PickledArray:
    """Stands in for an array; `array` is the real one."""

    array: NDArray[Any]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if is_fortran else "C").array


def _from_buffer(data: bytes, dtype: _DType, shape: tuple[int, ...], order: Any, axes: Any = None) -> PickledArray:
    result = PickledArray()
    flat = np.frombuffer(data, dtype.dtype)
    result.array = flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)
    return result


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): None,  # only ever an argument of _reconstruct
    ("numpy", "dtype"): _DType,
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: PickledArray(),
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: np.frombuffer(data, dtype.dtype).item(),
    ("numpy.core.numeric", "_frombuffer"): lambda *arguments: _from_buffer(*arguments),
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin-1"),
    ("builtins", "bytes"): lambda: b"",
    ("__builtin__", "bytes"): lambda: b"",
    ("collections", "OrderedDict"): OrderedDict,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in _STAND_INS:
            raise InputError(
                f"the pickle calls {module}.{name}, which could run code, so it is refused. "
                "Save a plain dict of NumPy arrays, or an .npz file."
            )
        return _STAND_INS[key]


def load(file: BinaryIO) -> Any:
    """Unpickle, with Python 2 strings as bytes and each array as a `PickledArray`."""
    return _Unpickler(file, encoding="bytes").load()
