"""What a reader must be told about a study's figures."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fadeproof.evaluation.findings import NO_SEARCH
from fadeproof.studies.cells import Done
from fadeproof.studies.claims import MIN_SEEDS
from fadeproof.studies.grid import Grid, Place
from fadeproof.studies.pooling import Value, losses_of

Values = dict[Place, list[Value]]

_WEAK_SEARCH = "Other attacks beat min-power, so its search is weak and the worst case may lie lower. Raise effort."
_TOLERANCE_DB = 0.1


def notes_on(grid: Grid, done: Done, values: Values) -> Iterator[str]:
    """Each note once, with the models that it is about unless that is all."""
    whose: dict[str, dict[str, None]] = defaultdict(dict)
    for model, note in _by_model(grid, done, values):
        whose[note][model] = None
    for note, models in whose.items():
        yield note if len(models) == len(grid.study.models) > 1 else f"{', '.join(models)}: {note}"
    if grid.made and len(grid.study.seeds) < MIN_SEEDS:
        yield f"With under {MIN_SEEDS} seeds, intervals leave out how much one training differs from the next."
    judged = defaultdict(set)
    for place, own in values.items():
        judged[place.data].add(own[0]["hashes"]["frames_sha256"])
    for data, hashes in judged.items():
        if len(hashes) > 1:
            yield f"Not every cell of {data} judged the same frames. Differences are paired on those that they share."


def _by_model(grid: Grid, done: Done, values: Values) -> Iterator[tuple[str, str]]:
    for (model, *_), made in grid.made.items():
        yield from ((model, note) for note in (done[made]["notes"] if made in done else ()))
    for place, own in values.items():
        search = values.get(place._replace(threat="worst-case", estimator="", attack="min-power"))
        for value in own:
            yield from ((place.model, note) for note in value["notes"] if note != NO_SEARCH or not search)
            if value["untested_classes"]:
                yield place.model, f"Classes that {place.data} does not test: {', '.join(value['untested_classes'])}."
            if not value["knows_split"] and (table := grid.study.data.get(place.data)) and table.path:
                yield place.model, f"Whether it was trained on the judged frames of {place.data} is not known."
        # Each cell runs one attack, so none of them can see that another did better.
        if search and place.attack == "best" and _half_db(own) + _TOLERANCE_DB < _half_db(search):
            yield place.model, _WEAK_SEARCH


def _half_db(seeds: list[Value]) -> float:
    return float(np.mean([losses_of(value).db_at(0.5) for value in seeds]))
