"""Running every row of an audit over the same scenes, chunk by chunk, on a grid of budgets that may grow."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.attacks.view import Goal, LeastPower
from fadeproof.core import progress
from fadeproof.core.errors import blaming, require
from fadeproof.core.power import energy, to_db
from fadeproof.core.seeds import Streams, seeded
from fadeproof.evaluation.adversary import Adversary, Means
from fadeproof.evaluation.judge import judge
from fadeproof.evaluation.scene import Scene
from fadeproof.evaluation.tally import Tally
from fadeproof.evaluation.victim import Victim

STEP_DB = 2
USUAL_GRID_DB = (-40, 0)  # of the power that arrives, relative to the frame's
GRID_LIMITS_DB = (-100, 48)
_EXTENSION_STEPS = 3

# The most samples in a chunk's waveforms, over all budgets.
_CHUNK_SAMPLES = {"cpu": 2**22, "cuda": 2**26}


@dataclass
class Trial:
    """The frames under attack, and everything that the rows share. The first victim is the one that is reported."""

    victims: list[Victim]
    models: list[Model]  # of each victim, as checked
    attacked: Tensor  # positions among the judged frames
    reference_energy: Tensor  # of each attacked frame
    goal: Goal
    means: Means
    rows: list[Tally]
    best: Tally  # each frame's weakest successful waveform, from any row
    budget_db: list[float] = field(default_factory=list)

    @cached_property
    def adversaries(self) -> dict[str, list[Adversary]]:
        """By the name of its threat, the adversary as it faces each victim."""
        pairs = list(zip(self.victims, self.models, strict=True))
        return {row.threat.name: [Adversary(row.threat, *pair, self.means) for pair in pairs] for row in self.rows}

    def _scene(self, rows: slice) -> Scene:
        chosen, scenes = self.attacked[rows], []
        device, index = self.victims[0].device, self.victims[0].judged.index[chosen]
        for number, victim in enumerate(self.victims):
            frames, labels = victim.judged.samples[chosen].to(device), victim.labels[chosen].to(device)
            streams = Streams.of(self.means.seed, f"scene {number}" if number else "scene", index.to(device))
            overheard = victim.overheard[0].samples[chosen].to(device) if victim.overheard else None
            link = self.reference_energy[rows].to(device), victim.channel, streams, self.means.bandwidth
            scenes.append(Scene(victim.receiver, frames, labels, *link, overheard))
        return replace(scenes[0], others=tuple(scenes[1:]))

    def run(self, budget_db: list[float]) -> None:
        """Run every row at these rising budgets."""
        self._add(self.rows, budget_db, "attacking")
        self.budget_db = budget_db

    def _add(self, tallies: list[Tally], budget_db: list[float], activity: str) -> None:
        pending = [row for row in tallies if not row.is_least_power]
        count, victim = len(self.attacked), self.victims[0]
        size = max(1, _CHUNK_SAMPLES[victim.device.type] // (max(len(budget_db), 16) * victim.judged.length))
        for start in range(0, count, size) if pending else ():
            scene = self._scene(rows := slice(start, min(start + size, count)))
            for number, row in enumerate(pending):
                done = (start + len(scene.frames) * number / len(pending)) / count
                progress.report(f"{activity}: {row.threat.name}, {row.name}", done)
                self._attack(row, rows, scene, budget_db)

    def _attack(self, row: Tally, rows: slice, scene: Scene, budget_db: list[float]) -> None:
        assert row.attack is not None
        start, levels = time.perf_counter(), torch.tensor(budget_db, dtype=torch.float64)
        for model in self.models:
            model.calls.clear()
        with seeded(self.means.seed, row.threat.name, row.name, rows.start, budget_db[0]):
            view, *others = map(Adversary.view, self.adversaries[row.threat.name], (scene, *scene.others))
            view = replace(view, others=tuple(others), is_exact=all(own.is_exact for own in (view, *others)))
            with blaming(
                f"attack {row.name}",
                "it failed",
                "Check its settings, and that it maps (view, goal, budgets) to waveforms.",
            ):
                planned = row.attack(view, self.goal, scene.energies(levels))
                verdicts = judge(scene, row.threat.timing, self.goal, planned, levels)
        row.is_least_power = isinstance(planned, LeastPower)
        if not row.is_least_power:
            row.add_budgets(rows, budget_db, verdicts)
            verdicts["sent_db"] = verdicts["sent_db"].minimum(levels[:, None].to(verdicts["sent_db"]))
        row.add_least(rows, verdicts)
        self.best.add_least(rows, verdicts | {"sent": verdicts["aligned"]})
        for model in self.models:
            row.calls += model.calls
        row.seconds += time.perf_counter() - start

    def _grid_offset_db(self) -> float:
        """The budget at which a waveform arrives about as strong as the frame, to the nearest step."""
        judged = self.victims[0].judged
        gain = min(victim.channel.typical_gain(judged.length) for victim in self.victims)
        require(gain > 0, "the channel passes nothing.")
        frame_db = to_db(energy(judged.samples)[self.attacked] / self.reference_energy).median()
        return 10 * round(-math.log10(gain)) + STEP_DB * round(float(frame_db) / STEP_DB)

    def run_until_every_row_crosses(self) -> None:
        """Run the usual grid, and extend it until each row passes half or the limits are met.

        An extension starts each search and training afresh, so the jammers, which are cheap and cross last, go ahead.
        Not for a target, where `universal` races at the loudest budget and so gets a fresh try in each extension.
        """
        offset_db = self._grid_offset_db()
        floor, ceiling = (offset_db + limit for limit in GRID_LIMITS_DB)
        grid = _grid(*(offset_db + end for end in USUAL_GRID_DB))
        ahead = [row for row in self.rows if row.threat.model == "nothing" and self.goal.target is None]
        self._add(ahead, grid, "finding the grid")
        grid = self._extended(ahead, grid, grid[0], ceiling, "finding the grid")
        self._add([row for row in self.rows if row not in ahead], grid, "attacking")
        self.budget_db = self._extended(self.rows, grid, floor, ceiling, "extending the grid")

    def _extended(
        self, rows: list[Tally], grid: list[float], floor: float, ceiling: float, activity: str
    ) -> list[float]:
        """The `grid` that these rows have run, with the further budgets that they need and now have run too."""
        doubt, reach = min(0.2, 1.2 / len(self.attacked) ** 0.5), _EXTENSION_STEPS * STEP_DB

        def shares(budget: float) -> list[float]:
            lost = (row.least_db <= budget if row.is_least_power else row.by_budget[budget]["fooled"] for row in rows)
            return [float(frames.double().mean()) for frames in lost]

        def is_unsettled(curve: tuple[float, ...]) -> bool:
            """Whether it is yet to cross, or is still too near half for the crossing's interval to close."""
            return max(curve) < 0.5 or max(curve) == curve[-1] < 0.5 + doubt

        while grid[-1] < ceiling and any(map(is_unsettled, zip(*map(shares, grid), strict=True))):
            self._add(rows, higher := _grid(grid[-1] + STEP_DB, grid[-1] + reach), activity)
            grid = grid + higher
        while grid[0] > floor and max(shares(grid[0])) >= 0.5 - doubt:
            self._add(rows, lower := _grid(grid[0] - reach, grid[0] - STEP_DB), activity)
            grid = lower + grid
        return grid


def _grid(first_db: float, last_db: float) -> list[float]:
    return [float(budget) for budget in range(round(first_db), round(last_db) + 1, STEP_DB)]
