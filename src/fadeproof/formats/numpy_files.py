"""Frames in NumPy's .npz and .npy files."""

import zipfile
from pathlib import Path

import numpy as np
import torch

from fadeproof.core.errors import require
from fadeproof.core.frames import MAX_SAMPLES_IN_MEMORY, Frames, Stored
from fadeproof.core.layouts import to_complex
from fadeproof.formats.output import replacing

FORMAT = 1
_KEYS = {"labels": "y", "snrs": "snr", "snr_db": "snr", "label": "y"}  # other usual spellings


def read_npz(path: Path, default_class: str) -> Frames:
    """Read `X`, and where present `y`, `classes`, `snr` and `noise_power`, in any letter case."""
    with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as file:
        size = sum(member.file_size for member in archive.infolist())
        limit = 8 * MAX_SAMPLES_IN_MEMORY
        require(size <= limit, f"it unpacks to {size:,} bytes, over the limit of {limit:,}. Split it, or use HDF5.")
        keys = {_KEYS.get(key.lower(), key.lower()): key for key in file.files}
        if len(keys) == 1:
            keys = {"x": file.files[0]}
        require(len(keys) == len(file.files), f"its arrays {file.files} name one thing twice. Keep one of each.")
        require("x" in keys, f"it has no array named X, only {file.files}. Save the samples as X.")
        known = ("x", "y", "classes", "snr", "noise_power", "format")
        arrays = {name: file[key] for name, key in keys.items() if name in known}
    require(arrays.get("format", FORMAT) <= FORMAT, "a newer fadeproof wrote it. Upgrade to read it.")
    samples = to_complex(arrays["x"])
    if "y" not in arrays:
        classes = arrays.get("classes", np.array([default_class]))
        require(classes.size == 1, "it has `classes` but no labels. Save each frame's class as y.")
        arrays |= {"y": np.zeros(len(samples), np.int64), "classes": classes}
    return Frames(
        Stored(len(samples), samples.shape[1], samples.__getitem__),
        arrays["y"],
        arrays.get("classes"),
        snr_db=arrays.get("snr"),
        noise_power=arrays.get("noise_power"),
        name=str(path),
    )


def read_npy(path: Path, default_class: str) -> Frames:
    """Map an array of frames of one class; rows are read when they are used."""
    array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    if array.ndim == (1 if array.dtype.kind == "c" else 2):
        array = array[None]

    def read(rows: torch.Tensor) -> torch.Tensor:
        return to_complex(array[rows.numpy()])

    stored = Stored(len(array), to_complex(array[:1]).shape[1], read)
    return Frames(stored, np.zeros(len(array), np.int64), [default_class], name=str(path))


def save(path: str | Path, frames: Frames) -> None:
    """Write frames to an .npz file, with `X` as float32 (frames, 2, samples)."""
    path = Path(path)
    require(path.suffix.lower() == ".npz", f"{path}: frames are written as NumPy archives. End the name in .npz.")
    columns = {"y": frames.labels, "snr": frames.snr_db, "noise_power": frames.noise_power}
    arrays = {key: column.numpy() for key, column in columns.items() if column is not None}
    arrays["X"] = torch.view_as_real(frames.samples).mT.contiguous().numpy()
    if frames.classes:
        arrays["classes"] = np.array(frames.classes)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, format=FORMAT, **arrays)
