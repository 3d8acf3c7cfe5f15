"""The RadioML data sets: the pickles of 2016 (and RML22), and the HDF5 file of 2018."""

from pathlib import Path

import numpy as np
from torch import Tensor

from fadeproof.core.classes import as_names
from fadeproof.core.errors import require
from fadeproof.core.frames import Frames, Stored, concatenate
from fadeproof.core.layouts import to_complex
from fadeproof.formats import safe_pickle

MAX_PICKLE_BYTES = 2**33
MAX_HDF5_FRAMES = 2**26

# The order of the one-hot columns of 2018.01A. The list that ships with the set is in another order, which is
# widely reported not to match them.
CLASSES_2018 = (
    *("OOK", "4ASK", "8ASK", "BPSK", "QPSK", "8PSK", "16PSK", "32PSK", "16APSK", "32APSK", "64APSK", "128APSK"),
    *("16QAM", "32QAM", "64QAM", "128QAM", "256QAM", "AM-SSB-WC", "AM-SSB-SC", "AM-DSB-WC", "AM-DSB-SC"),
    *("FM", "GMSK", "OQPSK"),
)


def read_pickle(path: Path, default_class: str) -> Frames:
    """Read `{(class, snr): frames}`, in order of class and SNR."""
    size = path.stat().st_size
    require(size <= MAX_PICKLE_BYTES, f"its {size:,} bytes are over the limit of {MAX_PICKLE_BYTES:,}. Split it.")
    with path.open("rb") as file:
        table = safe_pickle.load(file)
    require(
        isinstance(table, dict)
        and table
        and all(isinstance(key, tuple) and len(key) == 2 for key in table)
        and all(isinstance(value, safe_pickle.PickledArray) for value in table.values()),
        "this pickle is not a RadioML table of {(class, snr): array}. Save the frames in an .npz file instead.",
    )
    parts = []
    for key in sorted(table, key=lambda key: (as_names(key[0]), float(key[1]))):
        samples = to_complex(table.pop(key).array)  # popped, so that the set is never in memory twice
        labels = np.zeros(len(samples), np.int64)
        parts.append(Frames(samples, labels, as_names(key[0]), snr_db=float(key[1]), name=f"{path} {key}"))
    return concatenate(parts, str(path))


def read_hdf5(path: Path, default_class: str) -> Frames:
    """Read the labels `Y` and SNRs `Z` now, and rows of `X` only when they are used."""
    import h5py

    with h5py.File(path, "r") as file:
        keys = {key.lower(): key for key in file}
        require({"x", "y"} <= set(keys), f"it holds {list(file)}, not the arrays X, Y and Z of RadioML 2018.")
        count = len(file[keys["x"]])
        require(count <= MAX_HDF5_FRAMES, f"its {count:,} frames are over the limit of {MAX_HDF5_FRAMES:,}. Split it.")
        length = to_complex(file[keys["x"]][:1]).shape[1]
        stored_labels = file[keys["y"]]
        one_hot = stored_labels.ndim == 2 and stored_labels.shape[1] > 1
        labels = stored_labels.astype(np.int8)[:] if one_hot else stored_labels[:]
        snr_db = file[keys["z"]][:] if "z" in keys else None
        classes = file[keys["classes"]][:] if "classes" in keys else None
    if classes is None and one_hot and labels.shape[1] == len(CLASSES_2018):
        classes = CLASSES_2018

    def read(rows: Tensor) -> Tensor:
        distinct, inverse = rows.unique(return_inverse=True)
        stretches = np.split(distinct.numpy(), np.flatnonzero(distinct.diff() > 1) + 1)
        with h5py.File(path, "r") as file:
            samples = file[keys["x"]]
            found = to_complex(np.concatenate([samples[rows[0] : rows[-1] + 1] for rows in stretches]))
        return found if distinct.equal(rows) else found[inverse]

    return Frames(Stored(count, length, read), labels, classes, snr_db=snr_db, name=str(path))
