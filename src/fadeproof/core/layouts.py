"""Arrays in any usual I/Q layout to complex frames."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from fadeproof.core.errors import InputError, require


def as_array(values: ArrayLike | Tensor) -> NDArray[np.generic]:
    """A NumPy view of a tensor or any array-like."""
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def centred(values: NDArray[Any]) -> NDArray[Any]:
    """The values about zero, which an unsigned converter puts at mid-scale."""
    return values.astype(np.float32) - np.iinfo(values.dtype).max / 2 if values.dtype.kind == "u" else values


def to_complex(values: ArrayLike | Tensor) -> Tensor:
    """Complex64 frames (B, N) from complex (B, N), or real (B, 2, N) or (B, N, 2).

    Further axes of length one are dropped, and an array without the first axis is one frame.
    """
    array = as_array(values)
    require(array.dtype.kind in "cfiu", f"samples must be numbers, not {array.dtype}.")
    require(array.size, f"there are no samples: the array has shape {array.shape}.")
    is_complex = array.dtype.kind == "c"
    batch = array[None] if array.ndim == (1 if is_complex else 2) else np.atleast_1d(array)
    batch = batch.reshape(len(batch), *(size for size in batch.shape[1:] if size != 1))
    if is_complex and batch.ndim == 2:
        return torch.from_numpy(batch.astype(np.complex64, order="C"))
    if is_complex or batch.ndim != 3 or batch.shape[1:].count(2) != 1:
        raise InputError(
            f"cannot tell frames, samples and I/Q apart in {array.dtype} of shape {array.shape}. "
            "Use complex (frames, samples), or real (frames, 2, samples) or (frames, samples, 2)."
        )
    rails = torch.from_numpy(np.require(centred(batch), np.float32, ["C", "A", "W"]))
    return torch.complex(*rails.unbind(2 if batch.shape[2] == 2 else 1))
