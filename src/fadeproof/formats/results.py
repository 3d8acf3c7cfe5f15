"""Reading back what `audit` and `stress` wrote: results.json and frames.csv."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.errors import blaming, require
from fadeproof.core.intervals import Z_95
from fadeproof.formats.output import RESULTS

FORMAT = 1
KINDS = ("audit", "stress")
MAX_RESULTS_BYTES = 2**31
DAMAGED = "its results are damaged", "Run the command again."


def level_column(impairment: str, level: float) -> str:
    """The column of frames.csv that says which frames are right at this level."""
    return f"{impairment}@{level:g}"


def unknown_column(kind: str) -> str:
    """The column of frames.csv that says where this kind of unknown signal, in a frame's place, was accepted."""
    return f"{kind}@accepted"


@dataclass(frozen=True)
class Run:
    """The `record` of a run, and the `columns` of its table of frames, as text or as values."""

    name: str
    record: dict[str, Any]
    columns: dict[str, Any]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """An empty cell is infinite: no power fooled that frame."""
        return np.array([np.inf if cell in ("", None) else float(cell) for cell in self.columns[column]])

    def flags(self, column: str) -> NDArray[np.bool_]:
        return self.numbers(column) == 1

    def least_db(self, curve: dict[str, Any]) -> NDArray[np.float64]:
        return self.numbers(f"{curve['threat']}.{curve['attack']}.least_db")

    def of_class(self, name: str) -> NDArray[np.bool_]:
        return np.isin(self.columns["class"], [name, f"'{name}"])  # as written, to stay text in a spreadsheet

    @property
    def blocks(self) -> NDArray[np.int64]:
        """Each frame's burst. An audit without that column is cut into as many as its widest band implies."""
        if "burst" in self.columns:
            return self.numbers("burst").astype(np.int64)
        count = len(self.columns["index"])
        ends = [pair for c in self.record["curves"] for pair in zip(c["accuracy"], c["accuracy_high"], strict=True)]
        implied = [Z_95**2 * high * (1 - high) / (high - share) ** 2 for share, high in ends if share < 1]  # Wilson's n
        return np.arange(count) * round(min(implied, default=count)) // count


def is_least_power(curve: dict[str, Any]) -> bool:
    return bool(curve.get("is_least_power", curve["median_least_db"] is not None))


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RESULTS
    require(path.is_file(), f"{folder}: there is no {RESULTS} here. Give the --out folder of an audit or stress run.")
    with blaming(path, *DAMAGED):
        require(path.stat().st_size <= MAX_RESULTS_BYTES, f"it is over the limit of {MAX_RESULTS_BYTES:,} bytes.")
        record = json.loads(path.read_bytes())
        require(isinstance(record, dict) and {"format", "kind"} <= set(record), "fadeproof did not write this file.")
        require(record["format"] <= FORMAT, f"its format {record['format']} is newer than {FORMAT}. Upgrade fadeproof.")
    return record


def read_run(folder: Path) -> Run:
    record, path = read_record(folder), folder / "frames.csv"
    require(record["kind"] in KINDS, f"{folder}: it holds the results of `{record['kind']}`, not of audit or stress.")
    with blaming(path, *DAMAGED), path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = filter(any, csv.reader(file))
        require("index" in header, "it is not as fadeproof wrote it. Run the command again.")
        require(
            len(rows) == record["frames"], f"it has {len(rows)} frames, not {record['frames']}. Run the command again."
        )
        return Run(str(folder), record, dict(zip(header, zip(*rows, strict=True), strict=True)))


def read_runs(folder: Path) -> list[Run]:
    """The audits and stress runs in this folder and in the folders directly inside it."""
    require(folder.is_dir(), f"{folder}: there is no such folder. Give the --out folder of an audit or stress run.")
    found = [path.parent for path in (*folder.glob(RESULTS), *sorted(folder.glob(f"[!.]*/{RESULTS}")))]
    runs = [read_run(own) for own in found if read_record(own)["kind"] in KINDS]
    require(runs, f"{folder}: neither it nor a folder in it holds an audit or a stress run. Run one with --out there.")
    return runs
