"""What is kept of the verdicts on one (threat, attack) row: decisions and powers, and waveforms only on request."""

from collections import Counter
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fadeproof.attacks.view import Attack
from fadeproof.evaluation.judge import Verdicts
from fadeproof.evaluation.threats import Threat
from fadeproof.formats.evidence import Spool

MEASURES = ("decision", "fooled", "sent_db", "arrived_db", "decided_probability", "true_probability", "peak_to_average")
WAVEFORMS = ("sent", "received")


@dataclass(eq=False)
class Tally:
    """The verdicts on `frames` attacked frames, as CPU tensors (frames, ...) by name.

    `least` holds each frame's weakest waveform that fooled the receiver. A least-power row has nothing else.
    """

    threat: Threat
    name: str
    attack: Attack | None
    frames: int
    keeps_waveforms: bool = False
    spool: Spool | None = None
    is_least_power: bool = False
    seconds: float = 0.0
    calls: Counter[str] = field(default_factory=Counter)
    overspent: int = 0
    least: Verdicts = field(default_factory=dict)
    by_budget: dict[float, Verdicts] = field(default_factory=dict)

    @property
    def least_db(self) -> Tensor:
        """The least power that fooled each frame; infinite where none did."""
        return self.least["sent_db"].masked_fill(~self.least["fooled"], torch.inf)

    def _store(self, table: Verdicts, rows: Tensor | slice, name: str, values: Tensor) -> None:
        values = values.cpu().short() if name == "decision" else values.cpu()
        if name not in table:
            table[name] = values.new_zeros(self.frames, *values.shape[1:])
        table[name][rows] = values

    def add_least(self, rows: slice, verdicts: Verdicts) -> None:
        """Keep any of these verdicts (slots, rows, ...) that fooled a frame with less power than any before."""
        power_db, slot = verdicts["sent_db"].masked_fill(~verdicts["fooled"], torch.inf).min(0)
        before = self.least_db[rows] if self.least else torch.inf
        better = (power_db.cpu() < before).nonzero()[:, 0]
        for name in MEASURES + WAVEFORMS * self.keeps_waveforms:
            self._store(self.least, rows.start + better, name, verdicts[name][slot[better], better])

    def add_budgets(self, rows: slice, budget_db: list[float], verdicts: Verdicts) -> None:
        self.overspent += int(verdicts["overspent"].sum())
        for slot, budget in enumerate(budget_db):
            for name in MEASURES:
                self._store(self.by_budget.setdefault(budget, {}), rows, name, verdicts[name][slot])
            for name in WAVEFORMS if self.spool else ():
                assert self.spool is not None
                self.spool.append((id(self), budget, name), verdicts[name][slot])

    def at(self, budget: float, name: str, silent: Verdicts) -> Tensor:
        """One measure or waveform of every frame at this budget. `silent` has the verdicts with nothing sent."""
        if self.is_least_power:
            affordable = (self.least_db <= budget).reshape(-1, *[1] * (self.least[name].ndim - 1))
            return torch.where(affordable, self.least[name], silent[name].to(self.least[name].dtype))
        if name in WAVEFORMS:
            assert self.spool is not None
            return self.spool.read((id(self), budget, name)).reshape(self.frames, -1)
        return self.by_budget[budget][name]
