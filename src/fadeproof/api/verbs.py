"""What the verbs that judge a receiver share: their first checks, and their results."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.core.provenance import provenance
from fadeproof.formats import output
from fadeproof.formats.results import FORMAT, Run, read_run
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Rule
from fadeproof.report.notebook import as_html
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_EFFORT = 100


@dataclass(frozen=True, repr=False)
class Result(ABC):
    """`record` is what results.json holds, and `frames` has the columns of frames.csv."""

    record: dict[str, Any]
    frames: dict[str, list[Any]]

    @abstractmethod
    def table(self) -> Table:
        """The headline figures."""

    @abstractmethod
    def plot(self) -> "Figure":
        """The main figure."""

    def _repr_html_(self) -> str:
        return as_html(self.table(), self.plot(), [*self.record["notes"], *self.record["scope"]["statements"]])

    @contextmanager
    def _publishing(self, folder: str | Path) -> Iterator[Path]:
        """A folder with frames.csv in it, for the other files to join before all move into `folder`."""
        folder = Path(folder).expanduser()
        output.keep_other_results(folder, self.record["kind"])
        with output.publishing(folder, self.record) as scratch:
            output.write_csv(scratch / "frames.csv", list(self.frames), zip(*self.frames.values(), strict=True))
            yield scratch


def as_run(result: str | Path | Result, name: str = "") -> Run:
    """A result, or the one saved in this folder."""
    if isinstance(result, Result):
        return Run(name or result.record["kind"], result.record, result.frames)
    return read_run(Path(result).expanduser())


def require_subject(verb: str, receiver: object, frames: object, count: int | None, rule: object) -> None:
    require(isinstance(receiver, Receiver), f"{verb} takes a Receiver first: wrap the module as fp.Receiver(module).")
    require(isinstance(frames, Frames), f"{verb} takes Frames second: use fp.load(path) or fp.Frames(samples, labels).")
    assert isinstance(frames, Frames)
    require(len(frames), f"{frames.name}: there are no frames to {verb}.")
    require(count is None or count >= 1, f"--frames must be at least 1, not {count}.")
    require(rule is None or isinstance(rule, Rule), "give the decision rule as fp.Rule(same=..., reject_below=...).")


def require_effort(effort: float) -> None:
    require(0 < effort <= MAX_EFFORT, f"--effort must be above 0 and at most {MAX_EFFORT}, not {effort}.")


def several(values: Any) -> list[Any] | None:
    """A list, from one value, several, or a comma list."""
    if isinstance(values, str):
        return [name.strip() for name in values.split(",")]
    return None if values is None else list(values) if isinstance(values, Iterable) else [values]


def stamped(
    kind: str, record: dict[str, Any], seed: int, device: torch.device, options: dict[str, Any]
) -> dict[str, Any]:
    """The record with its format, kind and provenance, to which the hashes of its frames and model move."""
    hashes = {"frames_sha256": record["data"].pop("sha256"), "model_sha256": record["model"].pop("sha256")}
    return {"format": FORMAT, "kind": kind, "provenance": provenance(seed, device, options, **hashes)} | record
