"""From a study to its cells."""

import itertools
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fadeproof.core import progress
from fadeproof.core.errors import InputError, at, require
from fadeproof.evaluation.threats import THREATS
from fadeproof.formats.sidecar import sidecar_of
from fadeproof.formats.study_file import DataTable, ModelTable, Study
from fadeproof.receivers.adapting import frames_for
from fadeproof.receivers.loading import BUNDLED
from fadeproof.receivers.trainable import Format
from fadeproof.studies import work
from fadeproof.studies.cells import Cell, cell
from fadeproof.studies.checking import check_classes, checked_rows, files_of, rule_of
from fadeproof.studies.files import Folder
from fadeproof.studies.subjects import Data, Model

MAX_CELLS = 20_000
_DEFAULT_DATA = {"generated": DataTable(generate=22_000)}


class Place(NamedTuple):
    """A point of the grid, but for its seed."""

    data: str
    channel: str
    model: str
    threat: str
    estimator: str  # empty where the study names none, or the threat needs none
    attack: str


@dataclass(frozen=True)
class Grid:
    """`attacks` has a cell for each seed. `costs` is by (data, model), and `made` by (model, data, seed)."""

    study: Study
    attacks: dict[Place, list[Cell]]
    costs: dict[tuple[str, str], Cell]
    made: dict[tuple[str, ...], Cell]

    @property
    def cells(self) -> list[Cell]:
        return [*self.made.values(), *itertools.chain(*self.attacks.values()), *self.costs.values()]


def lay_out(study: Study, folder: Folder, device: str) -> Grid:
    """Check the study, load its data and models to be sure of them, and name its cells."""
    rows = [
        (threat, estimator, name, spec)
        for threat, name, spec in checked_rows(study, folder)
        for estimator in (THREATS[threat].channel == "estimated" and study.estimators) or [""]
    ]
    count = math.prod(len(axis) or 1 for axis in (study.data, study.models, study.channels, study.seeds, rows))
    require(count <= MAX_CELLS, f"its {count:,} cells are over the limit of {MAX_CELLS:,}. Split the study.")
    progress.report("reading the data and models", 0)
    with at("depends_on"):
        coded = folder.reading(*study.depends_on)
    sets = {name: _data(name, table, folder) for name, table in (study.data or _DEFAULT_DATA).items()}
    given = {name: _given(name, table, coded) for name, table in study.models.items() if table.file}
    with_splits = _check_subjects(study, sets, given)
    reading = {
        specs: _reading(folder, coded, *specs)
        for specs in ((channel, spec, estimator) for channel in study.channels for _, estimator, _, spec in rows)
    }
    grid = Grid(study, {}, {}, {})

    def model_for(name: str, data: str, seed: int) -> Model:
        table = study.models[name]
        if table.file:
            return given[name]
        source, options = table.trained_on or data, table.model_dump(exclude_unset=True, exclude={"trained_on"})
        options |= {"data": sets[source], "seed": seed, "device": device}
        if table.arch:
            base, made = Model(), cell(f"training {name} on {source}, seed {seed}", work.trained, **options)
        else:
            base = model_for(options.pop("harden"), source, seed)
            with at(f"models.{name}.channel"):
                options |= {"psr_db": options.pop("psr", None), "folder": _reading(folder, coded, table.channel)}
            label = f"hardening {name} on {source}, seed {seed}"
            made = cell(label, work.hardened, model=base, rule=rule_of(study), **options)
        return replace(base, made=grid.made.setdefault((name, source, f"seed-{seed}"), made))

    for data_name, data in sets.items():
        sources = {table.trained_on or data_name for table in study.models.values() if not table.file}
        training, seen = [sets[name] for name in sets if name in sources], None
        if training or with_splits:
            seen = cell(f"the split of {data_name}", work.seen_by_any, training=training, models=with_splits)
        for name, seed in itertools.product(study.models, study.seeds):
            shared = {"model": model_for(name, data_name, seed), "data": data, "device": device}
            grid.costs.setdefault((data_name, name), cell(f"the cost of {name} on {data_name}", work.weighed, **shared))
            for channel, (threat, estimator, attack, spec) in itertools.product(study.channels, rows):
                place, options = Place(data_name, channel, name, threat, estimator, attack), _options(study, threat)
                options |= {"channel": channel, "threats": [threat], "attacks": [spec], "seed": seed, "seen": seen}
                options |= {
                    "estimators": [estimator] if estimator else None,
                    "folder": reading[channel, spec, estimator],
                }
                if study.surrogate and THREATS[threat].model == "surrogate":
                    options["surrogate"] = model_for(study.surrogate, data_name, seed)
                label = ", ".join(filter(None, [*place, f"seed {seed}"]))
                grid.attacks.setdefault(place, []).append(cell(label, work.attacked, **shared, **options))
    return grid


def _reading(folder: Folder, coded: Folder, *specs: str | None) -> Folder:
    """The folder with the files that these name. If there are any, `coded` adds those that the study depends on."""
    return coded.reading(*files) if (files := files_of(*specs)) else folder


def _options(study: Study, threat: str) -> dict[str, Any]:
    """The options of `audit` that bear on this threat, so that changing another leaves its cells as they are."""
    options = {key: getattr(study, key) for key in ("target", "bandwidth", "effort", "precision")}
    options |= {"psr_db": study.psr, "pnr_db": study.pnr, "count": study.frames, "rule": rule_of(study)}
    options |= {"pilot_snr_db": study.pilot_snr} if THREATS[threat].channel == "estimated" else {}
    return options | ({"decisions": study.decisions} if THREATS[threat].model == "surrogate" else {})


def _data(name: str, table: DataTable, folder: Folder) -> Data:
    with at(f"data.{name}.path"):
        data = Data(tuple(table.path), folder.reading(*table.path), table.generate, seed=table.seed)
    reading = {key: getattr(table, key) for key in ("samples", "dtype", "keep_silence")}
    snr_db = (min(table.snr), max(table.snr)) if table.snr else None
    return replace(data, snr_db=snr_db, arrays=tuple(table.arrays.items()), **reading)


def _given(name: str, table: ModelTable, folder: Folder) -> Model:
    options = table.model_dump(include={"file", "weights", "classes", "scale", "layout", "front_end", "trust"})
    if options["file"].lower() == BUNDLED.stem:
        options["file"] = None
    for key in ("file", "weights", "front_end"):
        with at(f"models.{name}.{key}"):
            spec = options[key] or ""
            beside = sidecar_of(folder.path / Path(spec or "none").expanduser())
            folder = folder.reading(spec.rpartition(":")[0] if ".py:" in spec else spec)
            folder = folder.reading(beside) if beside.is_file() else folder
    with at(f"models.{name}"):
        return Model(folder=folder, **options).pinned()


def _check_subjects(study: Study, sets: dict[str, Data], given: dict[str, Model]) -> list[Model]:
    """Load each, and return the models that know which frames they were trained on."""
    with_splits, unfit = [], {}
    for name, model in given.items():
        with at(f"models.{name}"), model.loaded() as receiver:
            with_splits += [model] * bool(receiver.split)
            if any(table.harden == name for table in study.models.values()):
                Format.of(receiver)
        check_classes(study, tuple(receiver.classes), name)
        unfit[name] = receiver  # until a data set has its frame length
    for name, data in sets.items():
        with at(f"data.{name}"):
            frames = data.load()
        has_noise = frames.noise_power is not None or frames.snr_db is not None
        require(study.pnr is None or has_noise, f"pnr: the frames of data.{name} carry no SNR. Use psr instead.")
        unfit = {key: own for key, own in unfit.items() if own.samples not in (None, frames_for(own, frames).length)}
        if any(table.arch and (table.trained_on or name) == name for table in study.models.values()):
            check_classes(study, frames.classes, name)
    for name, receiver in unfit.items():
        raise InputError(f"models.{name}: it takes frames of {receiver.samples} samples, and no data set has those.")
    return with_splits
