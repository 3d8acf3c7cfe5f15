"""Running one cell, in whichever process: here, in a local worker or in one of Dask's."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch

from fadeproof.core.errors import InputError, describe
from fadeproof.core.seeds import seeded
from fadeproof.studies.cells import Cell
from fadeproof.studies.values import pack, unpack

_ONE_AT_A_TIME = threading.Lock()  # torch's generator is global, and a Dask worker may have several threads


@dataclass(frozen=True)
class Job:
    """A cell, with the packed values of the cells that it needs."""

    cell: Cell
    needed: dict[Cell, bytes]

    def __call__(self) -> bytes | str:
        """The packed value and its seconds, or why there is none. On one thread, sums round alike on any worker."""
        with _ONE_AT_A_TIME, seeded("cell"):
            threads, start = torch.get_num_threads(), time.perf_counter()
            torch.set_num_threads(1)
            try:
                self._require_same_files()
                value = self.cell.function(**_filled(self.cell.inputs, lambda one: unpack(self.needed[one])["value"]))
                self._require_same_files()
                return pack({"value": value, "seconds": time.perf_counter() - start})
            except (Exception, SystemExit) as error:
                return str(error) if isinstance(error, InputError) else describe(error)
            finally:
                torch.set_num_threads(threads)

    def _require_same_files(self) -> None:
        for file in self.cell.files:
            file.require_unchanged()


def _filled(inputs: Any, value_of: Callable[[Cell], Any]) -> Any:
    """The inputs, with each cell's value in its place."""
    if isinstance(inputs, Cell):
        return value_of(inputs)
    if isinstance(inputs, dict):
        return {key: _filled(value, value_of) for key, value in inputs.items()}
    if type(inputs) in (list, tuple):
        return type(inputs)(_filled(value, value_of) for value in inputs)
    if is_dataclass(inputs) and not isinstance(inputs, type):
        return replace(inputs, **{f.name: _filled(getattr(inputs, f.name), value_of) for f in fields(inputs) if f.init})
    return inputs
