"""Raw I/Q files, which say nothing about themselves. The type comes from the user or the extension, never a guess."""

import numpy as np

from fadeproof.core.errors import InputError, look_up, require
from fadeproof.core.plugins import parse_settings
from fadeproof.formats.samples import SampleType, reader
from fadeproof.formats.source import Recording, Segment, Source

# Each type, with the other names that tools give it. Universal Radio Hacker counts the bits of I and Q together.
_TYPES = {
    "f4": ("cf32", "fc32", "cfile", "complex", "complex64"),
    "f8": ("cf64", "fc64", "complex128"),
    "i4": ("cs32", "ci32", "sc32"),
    "i2": ("cs16", "ci16", "sc16", "c16", "complex32s"),
    "u2": ("cu16", "complex32u"),
    "i1": ("cs8", "ci8", "sc8", "c8", "complex16s"),
    "u1": ("cu8", "complex16u"),
}
_NAMES = {name: code for code, names in _TYPES.items() for name in names}
TYPED_SUFFIXES = tuple(f".{name}" for name in _NAMES)
UNTYPED_SUFFIXES = (".bin", ".raw", ".iq", ".dat", ".data")
ASK_FOR_TYPE = "If it is raw I/Q, pass --dtype with its sample type: cf32, cs16, cs8 or cu8."

_SIGNATURES = {b"RIFF": ".wav", b"RF64": ".wav", b"\x93NUMPY": ".npy", b"\x89HDF": ".h5", b"MATLAB": ".mat"} | {
    b"PK\x03\x04": ".npz"
}


def read_raw(source: Source) -> list[Recording]:
    """Read interleaved I and Q. The type is `name[_le|_be][:offset=BYTES][:channels=COUNT]`."""
    path = source.path
    if source.dtype is None and path.suffix.lower() not in TYPED_SUFFIXES:
        raise InputError(f"its name does not say what it holds. {ASK_FOR_TYPE}")
    typed, settings = parse_settings(source.dtype or path.suffix[1:])
    typed = typed.strip().lower().replace("-", "_")
    code = look_up("sample type", typed.removesuffix("_le").removesuffix("_be"), _NAMES)
    offset, channels = settings.pop("offset", 0), settings.pop("channels", 1)
    require(
        not settings and isinstance(offset, int) and isinstance(channels, int) and offset >= 0,
        f"--dtype {source.dtype}: the settings are offset=BYTES and channels=COUNT, both whole numbers.",
    )
    with path.open("rb") as file:
        head = file.read(8)
    for signature, suffix in _SIGNATURES.items():
        require(offset or not head.startswith(signature), f"it starts like a {suffix} file, not raw I/Q. Rename it.")
    dtype = np.dtype((">" if typed.endswith("_be") else "<") + code)
    kind = SampleType(dtype, 2 * channels, zero=np.iinfo(dtype).max / 2 if dtype.kind == "u" else 0)
    count = kind.ticks_in(path.stat().st_size - offset)
    read, name = reader(path, kind, [(offset, count)]), _TYPES[code][0] + "_be" * typed.endswith("_be")
    return [Recording(source, count, channels, read, [Segment(0, count)], name)]
