"""Running every row of an audit over the same scenes, chunk by chunk, on a grid of budgets that may grow."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.attacks.view import Goal, LeastPower, Side
from fadeproof.channels import Channel
from fadeproof.core import progress
from fadeproof.core.errors import blaming
from fadeproof.core.seeds import Streams, seeded
from fadeproof.evaluation.judge import judge
from fadeproof.evaluation.scene import Scene
from fadeproof.evaluation.tally import Tally

STEP_DB = 2
USUAL_GRID_DB = (-40, 0)  # of the power that arrives, relative to the frame's
GRID_LIMITS_DB = (-100, 48)
_EXTENSION_STEPS = 3

# The most samples in a chunk's waveforms, over all budgets.
_CHUNK_SAMPLES = {"cpu": 2**22, "cuda": 2**26}


@dataclass
class Trial:
    """The F frames under attack, and everything that the rows share."""

    model: Model
    frames: Tensor  # complex64 (F, N), on the CPU
    labels: Tensor
    index: Tensor  # in the source
    reference_energy: Tensor
    channel: Channel
    goal: Goal
    side: Side
    effort: float
    seed: int
    rows: list[Tally]
    best: Tally  # each frame's weakest successful waveform, from any row
    budget_db: list[float] = field(default_factory=list)

    def _scenes(self, budgets: int) -> Iterator[tuple[slice, Scene]]:
        device = self.side.spectrum.device
        size = max(1, _CHUNK_SAMPLES[device.type] // (max(budgets, 16) * self.frames.shape[1]))
        for start in range(0, len(self.frames), size):
            rows = slice(start, min(start + size, len(self.frames)))
            frames, labels, energy, index = (
                part[rows].to(device) for part in (self.frames, self.labels, self.reference_energy, self.index)
            )
            streams = Streams.of(self.seed, "scene", index)
            yield rows, Scene(self.model.receiver, frames, labels, energy, self.channel, streams)

    def run(self, budget_db: list[float]) -> None:
        """Add these rising budgets to every row."""
        pending = [row for row in self.rows if not row.is_least_power]
        activity = "attacking" if not self.budget_db else "extending the grid"
        for rows, scene in self._scenes(len(budget_db)) if pending else ():
            for number, row in enumerate(pending):
                done = (rows.start + len(scene.frames) * number / len(pending)) / len(self.frames)
                progress.report(f"{activity}: {row.threat.name}, {row.name}", done)
                self._attack(row, rows, scene, budget_db)
        self.budget_db = sorted(self.budget_db + budget_db)

    def _attack(self, row: Tally, rows: slice, scene: Scene, budget_db: list[float]) -> None:
        assert row.attack is not None
        start, levels = time.perf_counter(), torch.tensor(budget_db, dtype=torch.float64)
        self.model.calls.clear()
        with (
            seeded(self.seed, row.threat.name, row.name, rows.start, budget_db[0]),
            blaming(f"attack {row.name}", "it failed", "It must map (view, goal, budgets) to waveforms."),
        ):
            view = row.threat.view(scene, self.model, self.side, self.effort)
            planned = row.attack(view, self.goal, scene.energies(levels))
            verdicts = judge(scene, row.threat.timing, self.goal, planned, levels)
        row.is_least_power = isinstance(planned, LeastPower)
        if not row.is_least_power:
            row.add_budgets(rows, budget_db, verdicts)
            verdicts["sent_db"] = verdicts["sent_db"].minimum(levels[:, None].to(verdicts["sent_db"]))
        row.add_least(rows, verdicts)
        self.best.add_least(rows, verdicts | {"sent": verdicts["aligned"]})
        row.calls += self.model.calls
        row.seconds += time.perf_counter() - start

    def run_until_every_row_crosses(self, offset_db: float) -> None:
        """Run the usual grid, moved by `offset_db`, and extend it until each row passes half or the limits are met."""

        def grid(first: float, last: float) -> list[float]:
            return [float(budget) for budget in range(round(first), round(last) + 1, STEP_DB)]

        def shares(budget: float) -> list[float]:
            lost = (
                row.least_db <= budget if row.is_least_power else row.by_budget[budget]["fooled"] for row in self.rows
            )
            return [float(frames.double().mean()) for frames in lost]

        def is_unsettled(peak: float, last: float) -> bool:
            """Whether a curve is yet to cross, or is still too near half for the crossing's interval to close."""
            return peak < 0.5 or (last == peak and peak < 0.5 + doubt)

        doubt = min(0.2, 1.2 / len(self.frames) ** 0.5)
        reach, (floor, ceiling) = _EXTENSION_STEPS * STEP_DB, (offset_db + limit for limit in GRID_LIMITS_DB)
        self.run(grid(*(offset_db + end for end in USUAL_GRID_DB)))
        while (top := self.budget_db[-1]) < ceiling and any(
            is_unsettled(max(curve), curve[-1]) for curve in zip(*map(shares, self.budget_db), strict=True)
        ):
            self.run(grid(top + STEP_DB, top + reach))
        while (bottom := self.budget_db[0]) > floor and max(shares(bottom)) >= 0.5 - doubt:
            self.run(grid(bottom - reach, bottom - STEP_DB))
