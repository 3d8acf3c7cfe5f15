"""Frames in NumPy's .npz and .npy files."""

import zipfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch

from fadeproof.core.errors import require
from fadeproof.core.frames import MAX_SAMPLES_IN_MEMORY, Frames
from fadeproof.formats.arrays import from_arrays
from fadeproof.formats.output import replacing
from fadeproof.formats.source import Part, Source

FORMAT = 1


def read_npz(source: Source) -> list[Part]:
    """Read an archive of named arrays. One that only a pickle could build is refused if it is needed."""
    with zipfile.ZipFile(source.path) as archive, np.load(source.path, allow_pickle=False) as file:
        size = sum(member.file_size for member in archive.infolist())
        limit = 8 * MAX_SAMPLES_IN_MEMORY
        require(size <= limit, f"it unpacks to {size:,} bytes, over the limit of {limit:,}. Split it, or use HDF5.")
        require(file.get("format", FORMAT) <= FORMAT, "a newer fadeproof wrote it. Upgrade to read it.")
        return from_arrays(source, file)


def read_npy(source: Source) -> list[Part]:
    """Map one array; rows are read when they are used."""
    array = _Mapped(source.path)
    require(
        len(array.shape) != 1 or array.dtype.kind in "cV",
        "it is one column of values, not I/Q. If these are labels, put them in one file with their frames, as "
        'np.savez("data.npz", X=X, y=y) does.',
    )
    return from_arrays(source, {"X": array})


class _Mapped:
    """A .npy file that is mapped only while it is read, so that a folder of thousands keeps none open."""

    def __init__(self, path: Path) -> None:
        self._path, array = path, np.lib.format.open_memmap(path, mode="r")
        self.shape, self.dtype = array.shape, array.dtype

    def open(self) -> AbstractContextManager[np.ndarray]:
        return nullcontext(np.lib.format.open_memmap(self._path, mode="r"))


def write_npz(path: Path, frames: Frames) -> None:
    """Write `X` as float32 (frames, 2, samples), with whatever else is known about each frame."""
    columns = {"y": frames.labels, "snr": frames.snr_db, "noise_power": frames.noise_power}
    columns["burst_number"] = frames.bursts
    arrays = {key: column.numpy() for key, column in columns.items() if column is not None}
    arrays["X"] = torch.view_as_real(frames.samples).mT.contiguous().numpy()
    if frames.classes:
        arrays["classes"] = np.array(frames.classes)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, format=FORMAT, **arrays)
