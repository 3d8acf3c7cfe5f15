"""Reading the TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from fadeproof.core.errors import blaming, require

MAX_BYTES = 2**20


def read_toml(path: Path, content: str, example: str) -> dict[str, Any]:
    """The tables of a file of `content`. `example` is a value that needs its quotes."""
    require(path.is_file(), f"{path}: there is no such file. Give a TOML file of {content}.")
    require(path.stat().st_size <= MAX_BYTES, f"{path}: it is over the limit of {MAX_BYTES:,} bytes for {content}.")
    with blaming(path, "it is not valid TOML", f"Save it as UTF-8, with quotes round values such as {example}."):
        return tomllib.loads(path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " "))
