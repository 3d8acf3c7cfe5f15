"""Finished cells on disk, a file for each key."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fadeproof.formats.output import replacing
from fadeproof.studies.cells import Cell

_CHECKSUM_BYTES = 32


@dataclass(frozen=True)
class Cache:
    """Each file is a packed value and then its SHA-256. It appears whole, by a rename, or not at all."""

    folder: Path

    def get(self, cell: Cell) -> bytes | None:
        """The packed value; None if it is absent or damaged, as it may be after a power cut."""
        path = self.folder / f"{cell.key}.cell"
        return checked(path.read_bytes()) if path.is_file() else None

    def put(self, cell: Cell, packed: bytes) -> None:
        with replacing(self.folder / f"{cell.key}.cell") as temporary:
            temporary.write_bytes(packed + hashlib.sha256(packed).digest())


def checked(stored: bytes) -> bytes | None:
    packed, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    return packed if hashlib.sha256(packed).digest() == checksum else None
