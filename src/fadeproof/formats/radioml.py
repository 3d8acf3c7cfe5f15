"""The RadioML data sets: the pickles of 2016 (and RML22), and the classes of 2018."""

import numpy as np

from fadeproof.core.classes import as_names
from fadeproof.core.errors import require
from fadeproof.core.frames import Frames, concatenate
from fadeproof.core.layouts import to_complex
from fadeproof.formats import safe_pickle
from fadeproof.formats.source import Source

MAX_PICKLE_BYTES = 2**33

# The order of the one-hot columns of 2018.01A. The list that ships with the set is in another order, which is
# widely reported not to match them.
CLASSES_2018 = (
    *("OOK", "4ASK", "8ASK", "BPSK", "QPSK", "8PSK", "16PSK", "32PSK", "16APSK", "32APSK", "64APSK", "128APSK"),
    *("16QAM", "32QAM", "64QAM", "128QAM", "256QAM", "AM-SSB-WC", "AM-SSB-SC", "AM-DSB-WC", "AM-DSB-SC"),
    *("FM", "GMSK", "OQPSK"),
)


def read_pickle(source: Source) -> list[Frames]:
    """Read `{(class, snr): frames}`, in order of class and SNR."""
    path = source.path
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
    return [concatenate(parts, str(path))]
