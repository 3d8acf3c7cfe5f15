"""I/Q in WAV and RF64 files. Every data chunk is read: the usual readers stop, silently, after the first."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from fadeproof.core.errors import InputError, require
from fadeproof.formats.samples import SampleType, reader
from fadeproof.formats.source import Recording, Segment, Source

MAX_CHUNKS = 2**21

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_CODES = {(_PCM, 8): "u1", (_PCM, 16): "<i2", (_PCM, 24): "<i4", (_PCM, 32): "<i4"} | {
    (_FLOAT, 32): "<f4",
    (_FLOAT, 64): "<f8",
}
_SEE_DS64 = 0xFFFFFFFF  # RF64's mark for a size that is in its ds64 chunk


def read_wav(source: Source) -> list[Recording]:
    """Read each pair of channels as I and Q."""
    description, data = b"", []
    with source.path.open("rb") as file:
        for name, offset, size in _chunks(file, source.path.stat().st_size):
            if name == b"fmt ":
                description = file.read(min(size, 40))
            elif name == b"data":
                data.append((offset, size))
    require(len(description) >= 16 and data, "it has no format chunk or no data chunk. Copy the file again.")
    encoding, values, rate_hz, _, tick_bytes, bits = struct.unpack_from("<HHIIHH", description)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(description[24:26], "little")
    require((encoding, bits) in _CODES, f"its encoding ({encoding}, {bits} bits) is not read. Save it as PCM or float.")
    require(values % 2 == 0, f"it has {values} channel(s), so it is not I/Q. Give a file with I and Q in two channels.")
    kind = SampleType(np.dtype(_CODES[encoding, bits]), values, zero=128 * (bits == 8), is_24_bit=bits == 24)
    require(tick_bytes == kind.tick_bytes, "its format chunk contradicts itself. Copy the file again.")
    pieces = [(offset, kind.ticks_in(size)) for offset, size in data]
    count, type_name = sum(ticks for _, ticks in pieces), f"{bits}-bit {'PCM' if encoding == _PCM else 'float'}"
    read = reader(source.path, kind, pieces)
    return [Recording(source, count, kind.channels, read, [Segment(0, count)], type_name, rate_hz or None)]


def _chunks(file: BinaryIO, file_size: int) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, first byte and size, with the file at that byte."""
    head = file.read(36).ljust(36, b"\0")
    form, form_size, kind, _, _, long_form_size, long_data_size = struct.unpack("<4sI4s4sIQQ", head)
    require(form in (b"RIFF", b"RF64", b"BW64") and kind == b"WAVE", "it is not a WAV file. Check its extension.")
    claimed = 8 + (form_size if form == b"RIFF" else long_form_size)
    truncated = "it is truncated: its header claims {:,} bytes and it has {:,}. Copy the file again."
    require(claimed <= file_size + 8, truncated.format(claimed, file_size))  # some writers count the first 8 too
    position = 12
    for _ in range(MAX_CHUNKS):
        if position + 8 > file_size:
            return
        file.seek(position)
        name, size = struct.unpack("<4sI", file.read(8))
        size = long_data_size if form != b"RIFF" and size == _SEE_DS64 else size
        end = position + 8 + size
        if end > file_size or not name.decode("latin-1").isprintable():
            if position >= claimed > 44 and name != b"data" and file_size - position < 2**16:
                return  # a tag or padding after the form
            raise InputError(
                f"it is truncated or damaged: the chunk at byte {position:,} does not fit in its {file_size:,} bytes. "
                "Copy the file again."
            )
        yield name, position + 8, size
        position = end + size % 2
    raise InputError(f"it has over {MAX_CHUNKS:,} chunks, the limit. Split it.")
