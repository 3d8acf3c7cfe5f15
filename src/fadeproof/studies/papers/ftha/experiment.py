"""The sizes of the experiment, and its cells."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fadeproof.core.intervals import Floats
from fadeproof.core.splits import TEST_SHARE, VALIDATION_SHARE
from fadeproof.studies import work
from fadeproof.studies.cells import Cell, Done, cell
from fadeproof.studies.files import Folder
from fadeproof.studies.papers.ftha import measuring
from fadeproof.studies.reproduction import Request
from fadeproof.studies.subjects import Data, Model

NETWORKS = ("cnn1d", "cnn2d")
BASELINES = ("fgsm", "bim", "pgd", "mi-fgsm")
PILOT_SNRS_DB = (0, 10)
SWEPT = ("ftha", "mrpp", "inversion", "fta")  # strongest first, by the paper
SWEEP_SNR_DB = 10
# By how much the paper finds FTA's L2 norm below each rival's.
SAVINGS = {("cnn1d", "pgd"): 0.039, ("cnn1d", "bim"): 0.107, ("cnn2d", "mi-fgsm"): 0.118, ("cnn2d", "fgsm"): 0.198}
_MAX_EPOCHS = 100


@dataclass(frozen=True)
class Size:
    seeds: int
    frames: int  # generated, or the most that are taken from DATA
    snr_db: tuple[float, float]
    examples: dict[str, int] | None  # shown to each network in training; None for its usual epochs
    judged: int
    transforms: str  # settings of FTA and FTHA in Tables 2 to 5
    repeated_transforms: str  # and where they run many times: for each estimator, and in the figure
    autoattack: str
    estimators: tuple[str, ...]
    swept_networks: tuple[str, ...]
    swept_frames: int
    pnr_db: tuple[float, ...]


DEFAULT = Size(
    seeds=3,
    frames=44_000,
    snr_db=(0, 18),
    examples={"cnn1d": 120_000, "cnn2d": 90_000},
    judged=128,
    transforms="",
    repeated_transforms=":copies=10",
    autoattack=":apgd_only=true:targets=2",
    estimators=("lmmse", "omp", "sdrnet"),
    swept_networks=NETWORKS[:1],
    swept_frames=64,
    pnr_db=(-20, -15, -10, -5, 0, 5),
)
FULL = Size(
    seeds=5,
    frames=220_000,
    snr_db=(-20, 18),
    examples=None,
    judged=2000,
    transforms="",
    repeated_transforms="",
    autoattack="",
    estimators=("ls", "lmmse", "omp", "sdnet", "sdrnet"),
    swept_networks=NETWORKS,
    swept_frames=1000,
    pnr_db=tuple(range(-20, 11, 2)),
)


class Row(NamedTuple):
    """A line of a table. The adversary `knows` nothing of the channel, all of it, or an estimator's estimate."""

    network: str
    attack: str
    channel: str = "none"
    knows: str = "nothing"
    pilot_snr_db: float = 10
    raised_db: float = 0


def with_saving(network: str, attack: str) -> Row:
    """A rival of FTA, given as much more energy as the paper says that it takes."""
    return Row(network, attack, raised_db=round(-20 * math.log10(1 - SAVINGS[network, attack]), 2))


@dataclass
class Experiment:
    """Every list has a cell for each seed. `sweeps` is by (network, whether there is one target, attack)."""

    size: Size
    source: str
    sweep_snr_db: float | None
    trained: dict[str, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    budgets: dict[str, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    rows: dict[Row, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    sweeps: dict[tuple[str, bool, str], list[Cell]] = field(default_factory=lambda: defaultdict(list))

    @property
    def cells(self) -> list[Cell]:
        """Seed by seed, so that a worker seldom has to change its data."""
        lists = [*self.trained.values(), *self.rows.values(), *self.sweeps.values()]
        return list(itertools.chain(*zip(*lists, strict=True)))

    @property
    def sweep_db(self) -> dict[str, list[float]]:
        """Figure 12's axis and budgets. Frames with no SNR get the PSR that each PNR would be."""
        if self.sweep_snr_db is None:
            return {"psr_db": [budget - SWEEP_SNR_DB for budget in self.size.pnr_db]}
        return {"pnr_db": list(self.size.pnr_db)}

    def metric(self, done: Done, row: Row, name: str) -> Floats:
        """For each seed; NaN where it has no value."""
        return np.array([done[one][name] for one in self.rows[row]], float)

    def accuracy(self, done: Done, *sweep: Any) -> Floats:
        """(seeds, budgets)."""
        return np.array([done[one]["accuracy"] for one in self.sweeps[sweep]])


def rows_of(network: str, size: Size) -> list[Row]:
    estimates = itertools.product(size.estimators, PILOT_SNRS_DB)
    return [
        *(Row(network, attack) for attack in (*BASELINES, "autoattack", "fta", "fta-sign")),
        *(with_saving(*pair) for pair in SAVINGS if pair[0] == network),
        *(Row(network, attack, "rayleigh") for attack in (*BASELINES, "fta")),
        *(Row(network, attack, "rayleigh", "exact") for attack in (*BASELINES, "ftha")),
        Row(network, "ftha", "multipath", "exact"),
        *(Row(network, "ftha", "multipath", *estimate) for estimate in estimates),
    ]


def lay_out(request: Request, size: Size) -> Experiment:
    paths, count, sweep_snr_db = tuple(map(str, request.data)), size.frames, float(SWEEP_SNR_DB)
    data = Data(paths, Folder().reading(*paths), at_most=size.frames)
    if paths:
        has_snr = data.load().snr_db is not None
        data = replace(data, snr_db=size.snr_db if has_snr else None)
        count, levels = len(data.load()), data.load().snr_db
        sweep_snr_db = float(levels[(levels - SWEEP_SNR_DB).abs().argmin()]) if levels is not None else math.nan
    source = ", ".join(paths) or "generated frames"
    experiment = Experiment(size, source, None if math.isnan(sweep_snr_db) else sweep_snr_db)
    specs = {name: name + size.transforms for name in ("fta", "ftha")}
    repeated = {name: name + size.repeated_transforms for name in specs} | {"mrpp": "mrpp:each_class=true"}
    specs |= {"fta-sign": specs["fta"] + ":sign=true", "autoattack": "autoattack" + size.autoattack}
    for seed in request.seeds(size.seeds):
        own = data if paths else Data(generated=size.frames, snr_db=size.snr_db, seed=seed)
        shared: dict[str, Any] = {"data": own, "seed": seed, "device": request.device}
        models = {}
        for network in NETWORKS:
            passes = size.examples and size.examples[network] / ((1 - TEST_SHARE - VALIDATION_SHARE) * count)
            epochs = min(_MAX_EPOCHS, max(1, round(passes))) if passes else None
            made = cell(f"training {network}, seed {seed}", work.trained, arch=network, epochs=epochs, **shared)
            experiment.trained[network].append(made)
            models[network] = Model(made=made)
        for network, other in itertools.permutations(NETWORKS):
            inputs = shared | {"model": models[network], "count": max(256, size.judged)}
            budget = cell(f"the budget for {network}, seed {seed}", measuring.budget_db, **inputs)
            experiment.budgets[network].append(budget)
            for row in rows_of(network, size):
                spec = (repeated if row.channel == "multipath" else specs).get(row.attack, row.attack)
                options = inputs | _threat(row) | {"count": size.judged, "attacks": [spec]}
                options |= {"channel": row.channel, "psr_db": budget, "raised_db": row.raised_db}
                options["other"] = models[other] if row.channel == "none" else None
                label = f"{row.attack} on {network} through {row.channel}, knowing {row.knows}, seed {seed}"
                experiment.rows[row].append(cell(label, measuring.at_budget, **options))
        for network, is_targeted, attack in itertools.product(size.swept_networks, (True, False), SWEPT):
            spec = repeated.get(attack, attack)
            options = shared | experiment.sweep_db | {"model": models[network], "count": size.swept_frames}
            options |= {"channel": "rayleigh", "threats": "worst-case", "attacks": [spec], "is_targeted": is_targeted}
            label = f"the sweep of {attack} on {network}, seed {seed}"
            sweep = cell(label, measuring.swept, snr_db=experiment.sweep_snr_db, **options)
            experiment.sweeps[network, is_targeted, attack].append(sweep)
    return experiment


def _threat(row: Row) -> dict[str, Any]:
    if row.knows in ("nothing", "exact"):
        return {"threats": "blind" if row.knows == "nothing" else "worst-case"}
    return {"threats": "estimated-channel", "estimators": row.knows, "pilot_snr_db": row.pilot_snr_db}
