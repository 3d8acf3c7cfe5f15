"""Channels in NumPy files: measured responses, or path gains and delays."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fadeproof.core.errors import require

MAX_BYTES = 2**29
_SPELLINGS = {"h": "responses", "csi": "responses", "arr_0": "responses", "a": "gains", "tau": "delays_s"}
_ARRAYS = ("responses", "gains", "delays_s", "delay_samples")
_NUMBERS = ("sample_rate_hz", "subcarrier_spacing_hz")


def read_channel(path: Path) -> dict[str, Any]:
    """The `responses`, or the `gains` and their delays, with any sample rate or spacing stored beside them."""
    require(path.is_file(), "there is no such file. Check the path.")
    too_large = f"it is over the limit of {MAX_BYTES:,} bytes. Keep fewer packets or draws."
    if path.suffix.lower() == ".npy":
        require(path.stat().st_size <= MAX_BYTES, too_large)
        found: dict[str, Any] = {"responses": np.lib.format.open_memmap(path, mode="r")}
    else:
        with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as file:
            require(sum(member.file_size for member in archive.infolist()) <= MAX_BYTES, too_large)
            keys = {_SPELLINGS.get(key.lower(), key.lower()): key for key in file.files}
            require(
                ("responses" in keys) != ("gains" in keys),
                f"its arrays are {file.files}. Save either `responses`, or `gains` with `delays_s` or `delay_samples`.",
            )
            found = {name: file[key] for name, key in keys.items() if name in _ARRAYS + _NUMBERS}
    require(
        "responses" not in found or found["responses"].dtype.kind == "c",
        "its responses are not complex numbers. Save them as complex (packets, subcarriers).",
    )
    return {name: float(value.item()) if name in _NUMBERS else value for name, value in found.items()}
