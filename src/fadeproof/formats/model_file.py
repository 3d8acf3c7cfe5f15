"""Our model file: safetensors weights, with a versioned JSON description in the metadata."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from fadeproof.core.errors import blaming, require
from fadeproof.formats.output import replacing

FORMAT = 1
SUFFIX = ".safetensors"


def checked_name(path: str | Path) -> Path:
    require(
        Path(path).suffix.lower() == SUFFIX, f"{path}: models are written as safetensors. End the name in {SUFFIX}."
    )
    return Path(path)


def write_model(path: Path, weights: dict[str, Tensor], description: dict[str, Any]) -> None:
    metadata = {"fadeproof": json.dumps({"format": FORMAT} | description, separators=(",", ":"))}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def read_model(path: Path) -> tuple[dict[str, Tensor], dict[str, Any] | None]:
    """The weights, and the description if fadeproof wrote the file."""
    require(path.is_file(), f"{path}: there is no such file. Check the path.")
    with (
        blaming(path, "it cannot be read", "Check that it is a whole safetensors file."),
        safe_open(path, "pt") as file,
    ):
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        description = json.loads((file.metadata() or {}).get("fadeproof", "null"))
        require(not description or description["format"] <= FORMAT, "a newer fadeproof wrote it. Upgrade to read it.")
    return weights, description
