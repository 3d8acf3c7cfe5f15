"""`assess` and `success_map`: how often an adversary hides the emitter from a sensor, at one place or over many."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fadeproof.api.reports import FORMAT, Report
from fadeproof.api.verbs import several
from fadeproof.core import progress
from fadeproof.core.devices import choose_device
from fadeproof.core.errors import blaming, require
from fadeproof.core.intervals import Floats
from fadeproof.core.provenance import provenance
from fadeproof.evaluation.crossings import finite
from fadeproof.receivers.receiver import Receiver
from fadeproof.sensing import pages
from fadeproof.sensing.sensors import TRAINING_FRAMES, Device, as_sensor, energy_detector, false_alarm_rate, imitate
from fadeproof.sensing.site import JUDGED, SIGNAL, Position, Site, as_position
from fadeproof.sensing.trials import ADVERSARIES, CROSSING, PER_BUDGET, Bench, chosen, learns

MAX_MAP_SIDE = 256
RING_DB = 3  # places that hear the emitter within half of this of a ring share that ring's surrogate
_USUAL_GRID_DB = range(-36, 21, 2)  # of what arrives, over the emitter's signal
_BUDGETS_AT_ONCE = 64
_OF_A_CURVE = ("budget_db", *PER_BUDGET, *CROSSING)


def assess(
    sensor: Receiver,
    site: Site,
    adversary: Position,
    *,
    adversaries: str | Sequence[str] | None = None,
    pnr_db: Iterable[float] | None = None,
    count: int = 2000,
    decisions: int = TRAINING_FRAMES,
    seed: int = 0,
    device: Device = None,
) -> Report:
    """Success against power for `adversaries` (by default all) at one place, on `count` frames, half with a signal.

    An energy detector at the sensor's false-alarm rate is attacked beside it, on the same draws. Each of the two has
    its own surrogate, trained on this many of its `decisions`.
    """
    names, place = chosen(adversaries), as_position("adversary", adversary)
    bench, record = _prepared(sensor, site, count, seed, device)
    heard_db, loss_db = site.loss_db(place, site.emitter), site.loss_db(place, site.sensor)
    usual = [2 * round((site.snr_db + loss_db) / 2) + level for level in _USUAL_GRID_DB]
    budgets = usual if pnr_db is None else _numbers("pnr_db", pnr_db).tolist()
    record |= {"adversary": list(place), "sensors": []}
    for own in (bench.sensor, energy_detector(site, record["false_alarm"])):
        surrogate = imitate(own, site, heard_db, decisions, seed, bench.device) if any(map(learns, names)) else None
        found = replace(bench, sensor=own).measure(names, budgets, loss_db, surrogate, heard_db)
        curves = [{"adversary": name} | {key: found["curves"][name][key] for key in _OF_A_CURVE} for name in names]
        gate = None if surrogate is None else _gate_open(bench, surrogate, heard_db)
        record["sensors"].append(found | {"name": own.name, "gate_open": gate, "curves": curves})
    record["rows"] = [
        {"sensor": own["name"], "adversary": curve["adversary"], "pnr_db": budget}
        | {key: curve[key][k] for key in PER_BUDGET}
        for own in record["sensors"]
        for curve in own["curves"]
        for k, budget in enumerate(curve["budget_db"])
    ]
    options = {"adversary": place, "adversaries": names, "pnr_db": budgets, "decisions": decisions}
    return pages.of_one_place(_stamped("sensing", record, bench, names, options))


def success_map(
    sensor: Receiver,
    site: Site,
    pnr_db: float,
    *,
    x: Iterable[float] | None = None,
    y: Iterable[float] | None = None,
    adversaries: str | Sequence[str] = ("worst-case", "iterated", "mrpp-full"),
    count: int = 1000,
    decisions: int = TRAINING_FRAMES,
    seed: int = 0,
    device: Device = None,
) -> Report:
    """Success at this transmitted power, with the adversary at each point of the grid `x` by `y`.

    A place matters only through its two path losses. That to the sensor only shifts the budget, so success is measured
    at whole decibels and interpolated. That from the emitter is rounded to `RING_DB`, with a surrogate for each ring.
    """
    names, (budget_db, *more) = chosen(adversaries), _numbers("pnr_db", pnr_db)
    require(not more, "a map is drawn at one power. Give pnr_db one number.")
    bench, record = _prepared(sensor, site, count, seed, device)
    x, y = (_axis(site, k, given) for k, given in enumerate((x, y)))
    places = [(float(across), float(up)) for up in y for across in x]
    losses = [
        (math.nan,) * 2
        if at in (site.emitter, site.sensor)
        else (site.loss_db(at, site.emitter), site.loss_db(at, site.sensor))
        for at in places
    ]
    heard_db, loss_db = np.array(losses).T
    ring, arriving_db, is_free = RING_DB * np.round(heard_db / RING_DB), budget_db - loss_db, np.isfinite(loss_db)
    require(is_free.any(), "every point of the grid is on the emitter or the sensor. Give other x and y.")
    shares = {name: np.full((len(PER_BUDGET), len(places)), np.nan) for name in names}

    def fill(some: list[str], members: Any, surrogate: Receiver | None = None, ring_db: float = 0) -> None:
        wanted = arriving_db[members]
        levels = np.unique([np.floor(wanted), np.ceil(wanted)])
        pieces = np.array_split(levels, math.ceil(len(levels) / _BUDGETS_AT_ONCE))
        found = [bench.measure(some, piece.tolist(), 0, surrogate, ring_db) for piece in pieces]
        record.update(signals=found[0]["signals"], detected=found[0]["detected"])
        for name in some:
            for row, key in zip(shares[name], PER_BUDGET, strict=True):
                row[members] = np.interp(wanted, levels, np.concatenate([own["curves"][name][key] for own in found]))

    if knowing := [name for name in names if not learns(name)]:
        fill(knowing, is_free)
    learning, rings = [name for name in names if learns(name)], np.unique(ring[is_free])
    for done, ring_db in enumerate(rings.tolist() if learning else ()):
        progress.report("mapping", done / len(rings))
        fill(learning, ring == ring_db, imitate(bench.sensor, site, ring_db, decisions, seed, bench.device), ring_db)
    for name in names if "worst-case" in names else ():  # what any adversary did at a place, the worst case can
        shares["worst-case"] = np.maximum(shares["worst-case"], shares[name])
    record |= {"pnr_db": float(budget_db), "x": x.tolist(), "y": y.tolist()}
    record["rows"] = [
        {"adversary": name, "x": place[0], "y": place[1]} | dict(zip(PER_BUDGET, map(finite, values), strict=True))
        for name in names
        for place, values in zip(places, shares[name].T, strict=True)
    ]
    options = {"pnr_db": float(budget_db), "adversaries": names, "decisions": decisions}
    return pages.of_a_map(_stamped("sensing-map", record, bench, names, options))


def _prepared(sensor: Receiver, site: Site, count: int, seed: int, device: Device) -> tuple[Bench, dict[str, Any]]:
    sensor, notes = as_sensor(sensor, site, where := choose_device(device))
    false_alarm = false_alarm_rate(sensor, site, seed, where)
    require(
        false_alarm < 0.5,
        f"{sensor.name}: it takes {false_alarm:.0%} of pure noise for a signal, so it would only seem hard to fool. "
        "Check the order of its classes, its scale, and that the site's noise_power is in the units of its input.",
    )
    record = {"sensor": sensor.name, "site": site.describe(), "false_alarm": false_alarm, "notes": notes}
    return Bench(sensor, site, count, seed, where), record


def _stamped(kind: str, record: dict[str, Any], bench: Bench, names: list[str], options: Any) -> dict[str, Any]:
    options = {"model": bench.sensor.name, **record["site"], "count": bench.count} | options
    made = provenance(bench.seed, bench.device, options, model_sha256=bench.sensor.digest())
    adversaries = {name: ADVERSARIES[name].adversary for name in names}
    return {"format": FORMAT, "kind": kind, "provenance": made, "adversaries": adversaries} | record


def _gate_open(bench: Bench, surrogate: Receiver, heard_db: float) -> float:
    """The share of transmissions that the surrogate hears."""
    overheard = bench.site.heard(bench.count, bench.seed, JUDGED, heard_db).select(classes=[SIGNAL])
    return float(
        (surrogate.decide(overheard.samples.to(bench.device)) == surrogate.classes.index(SIGNAL)).double().mean()
    )


def _numbers(name: str, given: Any) -> Floats:
    """Distinct and rising."""
    with blaming(name, "it is not a number or a list of numbers", "Give numbers."):
        values = np.unique(np.array(several(given) or (), float))
    require(
        len(values) and np.isfinite(values).all(), f"{name}: give at least one number, and none that is not finite."
    )
    return values


def _axis(site: Site, axis: int, given: Iterable[float] | None) -> Floats:
    """By default 24 points, to half as far again as the emitter is from the sensor on each side of their middle."""
    if given is None:
        middle, reach = (site.emitter[axis] + site.sensor[axis]) / 2, 1.5 * math.dist(site.emitter, site.sensor)
        return middle + np.linspace(-reach, reach, 24)
    values = _numbers("xy"[axis], given)
    require(len(values) <= MAX_MAP_SIDE, f"{'xy'[axis]}: give at most {MAX_MAP_SIDE} points, not {len(values):,}.")
    return values
