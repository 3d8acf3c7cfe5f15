"""`compare`: what got better or worse between two runs, beyond chance."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fadeproof.api.verbs import Result, as_run
from fadeproof.core.errors import blaming
from fadeproof.core.provenance import provenance
from fadeproof.evaluation.comparing import run_comparison
from fadeproof.evaluation.crossings import finite
from fadeproof.formats.results import DAMAGED, FORMAT
from fadeproof.report import compare_tables
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The result of `compare`."""

    def __repr__(self) -> str:
        return compare_tables.summary(self.record)

    def changes(self, verdict: str) -> list[dict[str, Any]]:
        """The measures that got "better" or "worse"."""
        return [change for change in self.record["changes"] if change["verdict"] == verdict]

    def table(self) -> Table:
        """A line for each measure."""
        return compare_tables.changes(self.record["changes"])

    def plot(self) -> "Figure":
        """The largest changes, with their intervals."""
        from fadeproof.report.compare_page import largest_changes

        return largest_changes(self.record)

    def save(self, folder: str | Path) -> None:
        """Write report.html, results.json, results.csv, frames.csv and figures/ into `folder`."""
        from fadeproof.report.compare_page import write_comparison

        with self._publishing(folder) as scratch:
            write_comparison(scratch, self.record)


def compare(before: str | Path | Result, after: str | Path | Result) -> Comparison:
    """Pair two audits or two stress runs frame by frame. Each is a result, or the folder that it was saved in.

    Runs on different frames or draws are refused.
    """
    first, second = as_run(before, "before"), as_run(after, "after")
    with blaming(f"{first.name} and {second.name}", "their results are damaged", DAMAGED[1]):
        record, source = run_comparison(first, second), first.record["provenance"]
    options = {"before": first.name, "after": second.name}
    stamp = provenance(source["seed"], torch.device("cpu"), options, frames_sha256=source["frames_sha256"])
    columns = {"index": first.numbers("index").astype(int).tolist(), "class": list(first.columns["class"])}
    for key in first.columns:
        for side, run in {"before": first, "after": second}.items() if key in second.columns else ():
            if key == "correct" or "@" in key:
                columns[f"{side}.{key}"] = run.flags(key).astype(int).tolist()
            elif key.endswith(".least_db"):
                columns[f"{side}.{key}"] = list(map(finite, run.numbers(key)))
    return Comparison({"format": FORMAT, "kind": "compare", "provenance": stamp} | record, columns)
