"""The frames that an audit fooled, each with the weakest waveform that did it, and their SigMF recordings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from fadeproof.core.frames import Frames, Origin
from fadeproof.evaluation.records import Outcome
from fadeproof.formats.sigmf_files import META, write_sigmf

_DESCRIPTIONS = {
    "clean": "Frames as they reach the receiver with no adversary.",
    "perturbation": "For each frame, the weakest waveform that fooled the receiver, before the channel.",
    "perturbed": "Each frame plus its perturbation after the channel.",
}


@dataclass(frozen=True)
class Fooled:
    """`waveforms` are complex (frames, samples), by the names of the recordings. `columns` describe each frame.

    `lost` says, for each (threat, attack), which of all the attacked frames fell at each budget: (budgets, frames).
    """

    waveforms: dict[str, Tensor]
    labels: list[str]
    columns: dict[str, list[Any]]
    sample_rate_hz: float | None
    lost: dict[tuple[str, str], Tensor]

    @classmethod
    def of(cls, outcome: Outcome) -> Self | None:
        if outcome.best is None or not (rows := outcome.best.least["fooled"]).any():
            return None
        least, judged = outcome.best.least, outcome.judged[outcome.attacked][rows]
        parts = outcome.silent["received"], least["sent"], least["received"]
        waveforms = {name: part if rows.all() else part[rows] for name, part in zip(_DESCRIPTIONS, parts, strict=True)}
        labels, decisions = (
            [outcome.names[position] for position in positions[rows].tolist()]
            for positions in (outcome.labels[outcome.attacked], least["decision"])
        )
        columns = {"index": judged.index.tolist(), "decision": decisions, "sent_db": least["sent_db"][rows].tolist()}
        lost = {(row.threat.name, row.name): outcome.over_budgets(row, "fooled") for row in outcome.rows}
        return cls(waveforms, labels, columns, judged.origin.facts.get("sample_rate_hz"), lost)

    def write(self, folder: Path) -> None:
        origin = Origin(facts={"sample_rate_hz": self.sample_rate_hz})
        for name, description in _DESCRIPTIONS.items():
            frames = Frames(self.waveforms[name], self.labels, origin=origin)
            write_sigmf(folder / (name + META), frames, description, self.columns)
