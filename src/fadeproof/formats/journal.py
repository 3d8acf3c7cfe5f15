"""The checkpoint of a training run: tensors and plain values in torch's format, read without running code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fadeproof.core.errors import blaming, require

FORMAT = 1
_REMEDY = "Delete it to start afresh."


@dataclass
class Checkpoint:
    """A `Journal` in a file. `run` names what must be the same to go on, and `plan` what was worked out beforehand."""

    path: Path
    run: dict[str, Any]
    plan: dict[str, Any] | None = None
    state: dict[str, Any] | None = None

    @classmethod
    def at(cls, path: Path, run: dict[str, Any]) -> "Checkpoint":
        """The checkpoint of this run, which is empty if the file is not there. That of another run is refused."""
        if not path.exists():
            return cls(path, run)
        with blaming(path, "it cannot be read as a checkpoint", _REMEDY):
            stored = torch.load(path, "cpu", weights_only=True)
            require(stored["format"] <= FORMAT, f"a newer fadeproof wrote it. Upgrade to go on. {_REMEDY}")
            changed = ", ".join(key for key in run if stored["run"].get(key) != run[key])
            require(
                not changed,
                f"it is the checkpoint of a run that differs in: {changed}. Repeat that run to finish it. {_REMEDY}",
            )
            return cls(path, run, stored["plan"], stored["state"])

    def load(self) -> dict[str, Any] | None:
        return self.state

    def save(self, state: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self.path.with_name(f".{self.path.name}.unfinished")  # one name, so that kills leave no litter
        with unfinished.open("wb") as file:
            torch.save({"format": FORMAT, "run": self.run, "plan": self.plan, "state": state}, file)
        unfinished.replace(self.path)
