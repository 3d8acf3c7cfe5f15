"""Two runs on the same frames and draws, paired frame by frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fadeproof.core.errors import require
from fadeproof.evaluation.crossings import Losses, finite, interval, lost_at, paired_change, resampled_crossings
from fadeproof.evaluation.identity import differ_in
from fadeproof.evaluation.records import Record
from fadeproof.evaluation.scope import statements_of
from fadeproof.evaluation.tails import frames_needed, independent_bursts
from fadeproof.formats.results import Run, is_least_power, level_column, unknown_column

FALSE_ALARMS = 0.05  # the chance that anything at all is called a change between two equal receivers
SHARES = (0.1, 0.5)

Flags = NDArray[np.bool_]


def sign_test(before: Flags, after: Flags, blocks: NDArray[np.int64]) -> tuple[int, int, float]:
    """How many bursts gained and lost frames, and the exact two-sided p-value. For lone frames it is McNemar's test."""
    net = np.bincount(np.unique(blocks, return_inverse=True)[1], after.astype(int) - before)
    gained, lost = int((net > 0).sum()), int((net < 0).sum())
    return gained, lost, min(1.0, 2 * float(special.bdtr(min(gained, lost), gained + lost, 0.5)))


def holm(p_values: list[float]) -> list[float]:
    """Holm's adjusted p-values, so that a hundred comparisons raise no more false alarms than one."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)].tolist()


def run_comparison(first: Run, second: Run) -> Record:
    """The record of what changed from `first` to `second`."""
    _require_paired(first, second)
    is_audit, notes = first.record["kind"] == "audit", list[str]()
    changes = [*_clean(first, second), *(_powers if is_audit else _levels)(first, second, notes)]
    require(changes, f"{first.name} and {second.name} measured nothing in common. Run both with the same options.")
    for change, p_value in zip(changes, holm([change["p_value"] for change in changes]), strict=True):
        way = "better" if change["gained"] > change["lost"] else "worse"
        change |= {"p_adjusted": p_value, "verdict": way if p_value <= FALSE_ALARMS else "no clear change"}
    options = first.record["provenance"]["options"], second.record["provenance"]["options"]
    if first.record.get("rule") != second.record.get("rule"):
        notes.append("The runs differ in rule; the scope has both.")
    for key in ("bandwidth", "effort", "attacked_classes"):
        if options[0].get(key) != options[1].get(key):
            notes.append(f"The runs differ in {key}: {options[0].get(key)} before, and {options[1].get(key)} after.")
    notes += _in_knowledge(first.record, second.record)
    return {
        "notes": notes + _of_each(first.record["notes"], second.record["notes"]),
        "scope": {"statements": _of_each(statements_of(first.record), statements_of(second.record))},
        "of": first.record["kind"],
        "frames": first.record["frames"],
        **{"before": _side(first), "after": _side(second)},
        "changes": changes,
    }


def _in_knowledge(first: Record, second: Record) -> list[str]:
    """A note wherever a threat that both runs have knew something else, such as another estimate of the channel."""
    before, after = (record.get("threats", {}) for record in (first, second))
    return [
        f"The runs differ in what {name} knows of the {aspect}. Before: {words}. After: {other}."
        for name in before
        for aspect, words in before[name]["knows"].items()
        if name in after and (other := after[name]["knows"][aspect]) != words
    ]


def _of_each(before: list[str], after: list[str]) -> list[str]:
    """The sentences of both runs, saying whose they are where only one has them."""
    sentences = [line if line in after else f"Before: {line}" for line in before]
    return sentences + [f"After: {line}" for line in after if line not in before]


def _side(run: Run) -> Record:
    return {"run": run.name, "model": run.record["model"]["name"], "sha256": run.record["provenance"]["model_sha256"]}


def _require_paired(first: Run, second: Run) -> None:
    def facts(run: Run) -> dict[str, Any]:
        record, provenance = run.record, run.record["provenance"]
        frames = provenance["frames_sha256"], run.numbers("index").tolist()
        return {
            "are of different kinds. Compare two audits, or two stress runs": record["kind"],
            "made different draws. Run both with the same --seed": provenance["seed"],
            "judged different frames. Run both on the same data, with the same --frames, --snr and --threat, and on "
            "data that neither model was trained on": frames,
            "drew different channels. Run both with the same --channel": record.get("channel"),
            "have budgets on different axes. Run both with --psr, or both with --pnr": record.get("axis"),
            "have different targets. Run both with the same --target": record.get("target"),
            "have different sample rates. Run both with the same --sample-rate": record.get("sample_rate_hz"),
        }

    for (problem, own), other in zip(facts(first).items(), facts(second).values(), strict=True):
        require(own == other, f"{first.name} and {second.name} cannot be paired: they {problem}.")
    require(
        not differ_in("channel", first.record, second.record),
        f"{first.name} and {second.name} cannot be paired: their channels share a name, but draw other gains.",
    )


def _change(measure: str, unit: str, figures: list[Any], test: tuple[int, int, float]) -> Record:
    keys = "before", "after", "change", "change_low", "change_high", "gained", "lost", "p_value"
    return {"measure": measure, "unit": unit} | dict(zip(keys, (*figures, *test), strict=True))


def _accuracy(measure: str, before: Flags, after: Flags, blocks: NDArray[np.int64]) -> Record:
    figures = before.mean(), after.mean(), *np.ravel(paired_change(before[None], after[None], blocks))
    return _change(measure, "share", list(map(float, figures)), sign_test(before, after, blocks))


def _clean(first: Run, second: Run) -> Iterator[Record]:
    if first.record.get("labelled", True) and second.record.get("labelled", True):
        before, after, blocks = first.flags("correct"), second.flags("correct"), first.blocks
        yield _accuracy("clean accuracy", before, after, blocks)
        for group in first.record["per_class"]:
            own = first.of_class(group["name"])
            yield _accuracy(f"clean accuracy of {group['name']}", before[own], after[own], blocks[own])


def _shared(before: dict[str, Any], after: dict[str, Any], notes: list[str]) -> list[str]:
    if alone := sorted(before.keys() ^ after.keys()):
        notes.append(f"Not compared, since only one run has them: {', '.join(alone)}.")
    return [name for name in before if name in after]


def _levels(first: Run, second: Run, notes: list[str]) -> Iterator[Record]:
    curves, blocks = [{c["impairment"]: c for c in run.record["curves"]} for run in (first, second)], first.blocks
    for name in _shared(curves[0], curves[1], notes):
        columns = [
            {f"{name} at {level:g} {own[name]['unit']}": level_column(name, level) for level in own[name]["level"]}
            for own in curves
        ]
        for measure in _shared(columns[0], columns[1], notes):
            yield _accuracy(measure, first.flags(columns[0][measure]), second.flags(columns[1][measure]), blocks)
    for kind in (entry["kind"] for entry in first.record["unknown"]):
        if (column := unknown_column(kind)) in first.columns and column in second.columns:
            turned_away = ~first.flags(column), ~second.flags(column)
            yield _accuracy(f"unknown {kind} not accepted", *turned_away, np.arange(len(blocks)))


def _powers(first: Run, second: Run, notes: list[str]) -> Iterator[Record]:
    """For each attack, the powers at which a tenth and a half are lost, among the frames that both runs attacked."""
    runs, both = (first, second), first.flags("attacked") & second.flags("attacked")
    if not both.any():
        notes.append("No frame was attacked in both runs, so their powers cannot be compared.")
        return
    blocks, axis = first.blocks[both], first.record["axis"][:3].upper()
    notes.append(f"Powers are those of the {both.sum():,} frames that both runs got right and attacked.")
    curves = [
        {f"{c['threat']}/{c['attack']}": c for c in run.record["curves"] if c["attack"] != "best"} for run in runs
    ]
    shares = [share for share in SHARES if independent_bursts(blocks) >= frames_needed(share)]
    notes += [
        f"There are too few frames to compare where {share:.0%} are lost." for share in SHARES if share not in shares
    ]
    for name in _shared(curves[0], curves[1], notes):
        pair = [own[name] for own in curves]
        least_db = [run.least_db(curve)[both] for run, curve in zip(runs, pair, strict=True)]
        is_exact = all(map(is_least_power, pair))
        grid = np.intersect1d(pair[0]["budget_db"], pair[1]["budget_db"])
        if not is_exact and not len(grid):
            notes.append(f"Not compared, since the runs have no budget in common: {name}.")
            continue
        # Rounded up to the budgets that both runs tried, so that neither gains from a finer or longer grid.
        if not is_exact:
            least_db = [np.r_[grid, np.inf][(~lost_at(grid, own)).sum(0)] for own in least_db]
        losses = [Losses(grid, own <= grid[:, None], own if is_exact else None) for own in least_db]
        for share in shares:
            yield _power(f"{name}: {axis} at {share:.0%} lost", share, losses, least_db, blocks, first)


def _power(measure: str, share: float, losses: list[Losses], least_db: list[Any], blocks: Any, first: Run) -> Record:
    """The test is of which frames stand at the power that takes `share` of the two runs' frames together."""
    before, after = (float(lost.db_at(share)[0]) for lost in losses)
    old, new = resampled_crossings(losses, blocks, first.record["provenance"]["seed"], share)
    with np.errstate(invalid="ignore"):
        ends = interval(None if old is None or new is None else new - old)
    pooled = np.concatenate(least_db)
    at_db = min(np.quantile(pooled, share, method="lower"), pooled[np.isfinite(pooled)].max(initial=-np.inf))
    test = sign_test(least_db[0] > at_db, least_db[1] > at_db, blocks)
    return _change(measure, "dB", [*map(finite, (before, after, after - before)), *ends], test)
