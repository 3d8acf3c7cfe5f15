"""Cells: a function and plain inputs, keyed by everything that their value depends on."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import torch

from fadeproof.core.version import __version__
from fadeproof.studies.files import File, digest_of


@functools.cache
def code_digest() -> str:
    """Of this package's version, source and weights. A clone changes far more often than its version does."""
    root = Path(__file__).parents[1]
    files = sorted(path for path in root.rglob("*") if path.suffix in (".py", ".safetensors"))
    return f"{__version__} {digest_of(root, files)}"


@dataclass(frozen=True)
class Cell:
    """`function(**inputs)`, not yet run. Cells are equal if their keys are; `name` is only a label."""

    key: str
    name: str = field(compare=False)
    function: Callable[..., Any] = field(compare=False, repr=False)
    inputs: dict[str, Any] = field(compare=False, repr=False)
    needs: tuple["Cell", ...] = field(compare=False, repr=False)
    files: tuple[File, ...] = field(compare=False, repr=False)


def cell(name: str, function: Callable[..., Any], /, **inputs: Any) -> Cell:
    """A cell of a module-level function.

    Inputs are numbers, text, `File`s, other cells (which arrive as their values), and lists, dicts and dataclasses of
    them. A field with `compare=False` is left out of the key. The function returns plain data: see `values.pack`.
    """
    needs: list[Cell] = []
    files: list[File] = []

    def identity(leaf: Any) -> Any:
        if isinstance(leaf, Cell):
            needs.append(leaf)
            return {"cell": leaf.key}
        if isinstance(leaf, File):
            files.append(leaf)
            return {"file": leaf.digest}
        if is_dataclass(leaf):
            return {
                type(leaf).__qualname__: {part.name: getattr(leaf, part.name) for part in fields(leaf) if part.compare}
            }
        raise TypeError(f"{name}: a {type(leaf).__name__} cannot be the input of a cell.")

    versions = code_digest(), torch.__version__, np.__version__, scipy.__version__
    text = json.dumps([versions, function.__module__, function.__qualname__, sorted(inputs.items())], default=identity)
    return Cell(hashlib.sha256(text.encode()).hexdigest(), name, function, inputs, tuple(needs), tuple(files))


def with_needs(cells: Iterable[Cell]) -> list[Cell]:
    """The cells and all that they need, each once, and after its own needs."""
    found: dict[Cell, None] = {}

    def add(one: Cell) -> None:
        if one not in found:
            for needed in one.needs:
                add(needed)
            found[one] = None

    for one in cells:
        add(one)
    return list(found)


@dataclass
class Done:
    """What became of some cells. `done[cell]` is a value, and `failures` says why a cell has none."""

    read: Callable[[Cell], Any]
    seconds: dict[Cell, float] = field(default_factory=dict)  # of each cell with a value, whenever it ran
    cached: set[Cell] = field(default_factory=set)
    failures: dict[Cell, str] = field(default_factory=dict)

    def __getitem__(self, one: Cell) -> Any:
        return self.read(one)

    def __contains__(self, one: Cell) -> bool:
        return one in self.seconds

    def record(self) -> dict[str, Any]:
        """The `cells` entry of a results.json. Cells that failed only for want of another come last."""
        failed = sorted(self.failures, key=lambda one: (any(need in self.failures for need in one.needs), one.name))
        return {
            "computed": len(self.seconds) - len(self.cached),
            "cached": len(self.cached),
            "seconds": sum(self.seconds.values()),
            "failed": [{"cell": one.name, "cause": self.failures[one]} for one in failed],
        }

    def first_failure(self) -> str:
        """For a message, if any cell failed."""
        name, cause = self.record()["failed"][0].values()
        return (
            f"{name}: {cause} ({len(self.failures)} of the cells failed. The other {len(self.seconds)} are kept, and "
            "the same command runs only the rest.)"
        )
