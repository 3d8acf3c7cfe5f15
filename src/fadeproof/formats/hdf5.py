"""Named arrays in HDF5 files, MATLAB 7.3's among them. Rows are read only when they are used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.errors import require
from fadeproof.core.frames import MAX_FRAMES
from fadeproof.formats.arrays import ROLES, Array, from_arrays, plain
from fadeproof.formats.source import Part, Source

MAX_CHUNK_BYTES = 2**29  # a compressed chunk is unpacked whole, however little of it is wanted
_HUGE_BYTES, _MAX_COMPRESSION = 2**37, 2**11  # chunks that were never written take no room; gzip stops at 1,032 to 1


class _Dataset:
    """A data set whose file is open only while it is read. MATLAB's are transposed back."""

    def __init__(self, path: Path, dataset: Any, from_matlab: bool) -> None:
        self._path, self._name, self._from_matlab = path, dataset.name, from_matlab
        self.shape, self.dtype = dataset.shape[:: -1 if from_matlab else 1], dataset.dtype
        self._held: Any = None

    @contextmanager
    def open(self) -> Iterator[Any]:
        import h5py

        with h5py.File(self._path, "r") as file:
            self._held = dataset = file[self._name]
            require(not (dataset.external or dataset.is_virtual), f"its {self._name} lies in other files. Give those.")
            yield self

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        if not self._from_matlab:
            return self._held[rows]
        rows = () if rows is ... else rows
        return self._held[(*rows, *[slice(None)] * (len(self.shape) - len(rows)))[::-1]].T


def read_hdf5(source: Source, from_matlab: bool = False) -> list[Part]:
    import h5py

    arrays: dict[str, Array] = {}

    def note(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#") or item.shape is None:
            return
        kind = item.attrs.get("MATLAB_class", b"") if from_matlab else b""
        least_bytes = item.nbytes // _MAX_COMPRESSION if item.nbytes > _HUGE_BYTES else 1
        require(
            item.size <= MAX_FRAMES or (kind not in (b"char", b"cell") and item.id.get_storage_size() >= least_bytes),
            f"its array {name} claims {item.size:,} values, which it does not hold. Copy the file again.",
        )
        require(
            not item.compression or np.prod(item.chunks, dtype=float) * item.dtype.itemsize <= MAX_CHUNK_BYTES,
            f"its array {name} has chunks over the limit of {MAX_CHUNK_BYTES:,} bytes. Save it in smaller chunks.",
        )
        if kind == b"char":
            arrays[name] = np.array(_lines(item))
        elif kind == b"cell":
            cells = [item.file[reference] for reference in item[...].ravel()]
            if all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells):
                arrays[name] = np.array([_lines(cell)[0] for cell in cells])
        elif "MATLAB_object_decode" not in item.attrs:  # a categorical or a string holds only a handle
            arrays[name] = _Dataset(source.path, item, from_matlab)

    with h5py.File(source.path, "r") as file:
        require("model_config" not in file.attrs, "it is a Keras model, not data. Pass it as --model.")
        file.visititems(note)
        if not any(plain(name) in ROLES["classes"] for name in arrays):
            arrays |= _classes_in_attributes(file, [file[name] for name in arrays if plain(name) in ROLES["y"]])
    return from_arrays(source, arrays, from_matlab)


def _classes_in_attributes(file: Any, labels: list[Any]) -> dict[str, Array]:
    """The file's attribute `classes`; or else, for its `labels`, a list of names on it or on them."""
    if "classes" in file.attrs:
        return {"classes": np.asarray(file.attrs["classes"])}
    holders = [file, *labels] if labels else []
    found = (np.asarray(item.attrs[name]) for item in holders for name in item.attrs if plain(name) in ROLES["classes"])
    return next(({"classes": names} for names in found if names.size > 1), {})


def _lines(characters: Any) -> list[str]:
    return [line.astype("<u2").tobytes().decode("utf-16-le") for line in characters[...].T]
