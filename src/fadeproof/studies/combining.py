"""From the finished cells of a study to its record: a row for each place, the models ranked, and paired differences."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from fadeproof.evaluation.selfcheck import RANDOM
from fadeproof.studies.cells import Done
from fadeproof.studies.grid import Grid, Place
from fadeproof.studies.notes import notes_on
from fadeproof.studies.pooling import Bootstrap, Pooled, Value, accuracy_record, best_of, half_record, success_record

Record = dict[str, Any]

_COSTS = "parameters", "multiply_adds", "seconds_per_frame"


def _grouped[K: Hashable](places: Iterable[Place], key: Callable[[Place], K]) -> dict[K, list[Place]]:
    groups = defaultdict(list)
    for place in places:
        groups[key(place)].append(place)
    return groups


def combine(grid: Grid, done: Done) -> Record:
    """A place with a failed seed is left out whole, so that every figure rests on the same seeds."""
    values = {at: [done[one] for one in cells] for at, cells in grid.attacks.items() if all(c in done for c in cells)}
    values = _with_best(values)
    by_data = _grouped(values, lambda place: place.data)
    samplers = {data: Bootstrap(value for at in own for value in values[at]) for data, own in by_data.items()}
    halves = {place: samplers[place.data].half_db(own) for place, own in values.items()}
    rows = {place: place._asdict() | half_record(halves[place], own) for place, own in values.items()}

    def strongest(places: list[Place]) -> Place:
        return min(places, key=lambda at: (rows[at]["bound"] == "above", rows[at]["db_at_half"], at.attack != "best"))

    def headline(places: list[Place]) -> Place:
        return strongest([place for place in places if place.attack == "best"] or places)

    def difference(place: Place, other: Place, name: str = "difference_db") -> Record:
        """Cells on frames of other lengths share no frame, whatever their numbers."""
        pooled = halves[place] - halves[other]
        is_paired = values[place][0]["samples"] == values[other][0]["samples"]
        return (pooled if is_paired else Pooled(pooled.per_seed, None)).record(name)

    headlines = {key: headline(own) for key, own in _grouped(values, lambda at: at._replace(attack="")).items()}
    for place, row in rows.items():
        jammer = headlines.get(place._replace(threat="jammer", estimator="", attack=""))
        row |= dict.fromkeys(("gain_db", "gain_db_low", "gain_db_high"))
        row |= difference(jammer, place, "gain_db") if jammer and place.threat != "jammer" else {}
        row["headline"] = headlines[place._replace(attack="")] == place
        row["attacked_frames"] = sum(int(value["attacked"].sum()) for value in values[place])

    ranking: list[Record] = []
    planned = _grouped(grid.attacks, lambda place: place[:3])
    for own in _grouped(values, lambda place: place[:2]).values():
        # A model that an attack failed on would look safer than the rest.
        whole = [at for key, at in _grouped(own, lambda at: at[:3]).items() if all(p in values for p in planned[key])]
        worst = sorted(map(headline, whole), key=lambda at: (-rows[at]["db_at_half"], rows[at]["bound"] != "above"))
        for rank, place in enumerate(worst, 1):
            cost, first = grid.costs[place.data, place.model], values[place][0]
            accuracy = accuracy_record(values[place])
            entry = {"rank": rank} | rows[place] | (accuracy if first["labelled"] else dict.fromkeys(accuracy))
            entry |= difference(place, worst[0], "behind_db") | (done[cost] if cost in done else dict.fromkeys(_COSTS))
            ranking.append(entry | {"frames": len(first["index"])})
    return {
        "axis": "psr_db" if grid.study.pnr is None else "pnr_db",
        "seeds": grid.study.seeds,
        "notes": list(notes_on(grid, done, values)),
        "ranking": ranking,
        "rows": [{key: value for key, value in row.items() if key != "per_seed_db"} for row in rows.values()],
        "curves": [row | success_record(values[at]) | _sources(values[at]) for at, row in rows.items()],
        "differences": [
            place._asdict() | {"varies": axis, "against": getattr(first, axis)} | difference(place, first)
            for axis, place, first in _pairs(list(values), list(headlines.values()))
        ],
    }


def _with_best(values: dict[Place, list[Value]]) -> dict[Place, list[Value]]:
    """The places in order, with `worst-case`/`best` wherever an audit of the same rows would have it."""
    joined: dict[Place, list[Value]] = {}
    for own in _grouped(values, lambda place: place[:3]).values():
        worst = [place for place in own if place.threat == "worst-case"]
        is_random = any(RANDOM in value["notes"] for place in own for value in values[place])
        for place in own:
            joined[place] = values[place]
            if worst[-1:] == [place] and len(own) > 1 and not is_random:
                by_seed = zip(values[place], *(values[other] for other in own), strict=True)
                joined[place._replace(attack="best")] = [best_of(first, others) for first, *others in by_seed]
    return joined


def _pairs(places: list[Place], headlines: list[Place]) -> Iterator[tuple[str, Place, Place]]:
    """Along each axis, every place with the first that differs from it only there. A threat is its headline."""
    for axis in ("model", "channel", "threat", "estimator", "attack"):
        ignored = {axis: "", "attack": ""} | ({"estimator": ""} if axis == "threat" else {})
        among = [place for place in places if place.attack != "best"] if axis == "attack" else headlines
        for first, *others in _grouped(among, lambda place, blank=ignored: place._replace(**blank)).values():  # type: ignore[misc]
            yield from ((axis, place, first) for place in others if getattr(place, axis) != getattr(first, axis))


def _sources(values: list[Value]) -> Record:
    """What each seed's cell judged."""
    return {key: [value["hashes"][key] for value in values] for key in values[0]["hashes"]}
