"""Variables in MATLAB's .mat files. Version 7.3 is HDF5, and the earlier ones are read whole."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.errors import require
from fadeproof.formats.arrays import from_arrays
from fadeproof.formats.hdf5 import read_hdf5
from fadeproof.formats.source import Part, Source

MAX_VALUES = 2**29


def read_mat(source: Source) -> list[Part]:
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(source.path):
        return read_hdf5(source, from_matlab=True)
    values = sum(math.prod(shape) for _, shape, _ in whosmat(source.path))
    require(values <= MAX_VALUES, f"its {values:,} values are over the limit of {MAX_VALUES:,}. Save it with -v7.3.")
    return from_arrays(source, dict(_arrays(loadmat(source.path, simplify_cells=True))), from_matlab=True)


def _arrays(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """The numbers and text among the variables, with a struct's fields as struct/field and a cell array stacked."""
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _arrays(value, f"{prefix}{name}/")
        elif not name.startswith("__"):
            array = np.asarray(value)
            if array.dtype == object and len({np.shape(cell) for cell in array.flat}) == 1:
                array = np.array(array.tolist())
            if array.dtype.kind in "biufcU":
                yield prefix + name, array
