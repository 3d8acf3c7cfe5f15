"""`MODEL.fadeproof.json`: what an audit must know of a hardened model whose own format has no place for it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from fadeproof.core.errors import blaming, require
from fadeproof.core.splits import Split

FORMAT = 1
MAX_BYTES = 2**30


def sidecar_of(model: Path) -> Path:
    return model.with_name(f"{model.name}.fadeproof.json")


def sidecar_text(content: bytes, classes: list[str], scale: str, split: Split | None, training: dict[str, Any]) -> str:
    """The sidecar of the model file whose bytes are `content`."""
    settings = {"classes": classes, "scale": scale, "training": training, "split": split and split.stored()}
    return json.dumps({"format": FORMAT, "sha256": hashlib.sha256(content).hexdigest()} | settings, indent=1) + "\n"


def read_sidecar(model: Path | None) -> dict[str, Any]:
    """The settings of a `Receiver` that lie beside this file; none if they were written for another."""
    if model is None or not (path := sidecar_of(model)).is_file():
        return {}
    with blaming(path, "it is damaged", "Harden the model again, or delete this file and audit on new frames only."):
        require(path.stat().st_size <= MAX_BYTES, f"it is over the limit of {MAX_BYTES:,} bytes.")
        stored = json.loads(path.read_bytes())
        require(stored["format"] <= FORMAT, "a newer fadeproof wrote it. Upgrade to read it.")
        if stored["sha256"] != hashlib.sha256(model.read_bytes()).hexdigest():
            return {}
        split = stored["split"] and Split(**stored["split"])
        return {"classes": stored["classes"], "scale": stored["scale"], "split": split}
