"""Judging requirements against stored runs, each on the cautious end of its interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fadeproof.channels.impairments import CYCLES_PER_SAMPLE, IMPAIRMENTS
from fadeproof.core.classes import canonical
from fadeproof.core.errors import blaming, look_up, require
from fadeproof.evaluation.crossings import band, lost_at
from fadeproof.evaluation.identity import differ_in
from fadeproof.evaluation.records import Record
from fadeproof.evaluation.scope import limits_of
from fadeproof.evaluation.tails import frames_needed, independent_bursts, tail
from fadeproof.evaluation.threats import THREATS
from fadeproof.formats.requirements import Attack, Clean, OnFrames, Requirement, Stress, Unknown
from fadeproof.formats.results import DAMAGED, Run, is_least_power, level_column

PASS, FAIL, NOT_MEASURED = "pass", "FAIL", "NOT MEASURED"
_FREQUENCIES = ("hz", CYCLES_PER_SAMPLE)


@dataclass(frozen=True)
class Finding:
    """`cautious` is the end of the interval that was judged, where there is one."""

    requirement: str
    verdict: str
    measured: str
    run: str = ""
    cautious: float | None = None


class _UnmeasuredError(Exception):
    """The run took the measurement, but it cannot settle the requirement."""


class _AbsentError(_UnmeasuredError):
    """The run did not take the measurement, which another may have."""


Judged = tuple[bool, float, str]  # whether it is met, the cautious end, and the measurement in words


def _need(condition: object, why: str, error: type[Exception] = _AbsentError) -> None:
    if not condition:
        raise error(why)


def require_one_product(runs: list[Run]) -> None:
    """Refuse runs of different models or rules, such as one left over from an earlier build."""

    def product(run: Run) -> tuple[object, ...]:
        with blaming(run.name, *DAMAGED):
            rule = run.record.get("rule") or {}
            return run.record["provenance"]["model_sha256"], rule.get("same"), rule.get("reject_below")

    for (first, expected), (run, found) in combinations([(run, product(run)) for run in runs], 2):
        with blaming(run.name, *DAMAGED):
            is_same = found == expected and not differ_in("model", first.record, run.record)
        require(
            is_same,
            f"{run.name}: its model or decision rule is not that of {first.name}. Run both with the same, or check "
            "a folder that holds only one.",
        )


def require_known_units(requirement: Requirement) -> None:
    """Refuse an impairment that does not exist, or a level in a unit that it never has."""
    if isinstance(requirement, Stress):
        unit = look_up("impairment", requirement.impairment, IMPAIRMENTS).unit
        units, example = (_FREQUENCIES, "Hz") if unit == CYCLES_PER_SAMPLE else ((unit.lower(), ""), unit)
        require(
            requirement.level[1] in units,
            f'write the level of {requirement.impairment} with its unit, as in "{requirement.level[0]:g} {example}".',
        )


def findings_on(requirement: Requirement, runs: list[Run]) -> Iterator[Finding]:
    """One finding for each run that measured this, or one that says why none did."""
    kind = "audit" if isinstance(requirement, Attack) else None if isinstance(requirement, Clean) else "stress"
    words, is_found = in_words(requirement), False
    why = f"there is no {kind or 'such'} run" + f" named {requirement.run}" * bool(requirement.run)
    for run in runs:
        if kind not in (None, run.record["kind"]) or requirement.run not in (None, Path(run.name).absolute().name):
            continue
        with blaming(run.name, *DAMAGED):
            try:
                is_met, cautious, measured = _judge(requirement, run)
                finding = Finding(words, PASS if is_met else FAIL, measured, run.name, cautious)
            except _AbsentError as error:
                why = str(error)
                continue
            except _UnmeasuredError as error:
                finding = Finding(words, NOT_MEASURED, str(error), run.name)
        is_found = True
        yield finding
    if not is_found:
        yield Finding(words, NOT_MEASURED, why)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def in_words(requirement: Requirement) -> str:
    match requirement:
        case Attack(threat=threat, attack=attack, target=target):
            axis, power_db = _least_power(requirement)
            subject = threat + f"/{attack}" * bool(attack) + f" towards {target}" * bool(target)
            demand = f"{_percent(requirement.lost)} lost at no less than {power_db:g} dB {axis[:3].upper()}"
        case Stress(level=(level, unit)):
            unit = "Hz" if unit == "hz" else look_up("impairment", requirement.impairment, IMPAIRMENTS).unit
            subject, demand = (
                f"{requirement.impairment} {level:g} {unit}",
                f"at least {_percent(requirement.min_accuracy)}",
            )
        case Unknown():
            subject, demand = (
                requirement.kind or "unknown signals",
                f"at most {_percent(requirement.max_accepted)} accepted",
            )
        case Clean():
            subject, demand = "clean", f"at least {_percent(requirement.min_accuracy)}"
    only = requirement.of_class if isinstance(requirement, OnFrames) else None
    return f"{subject}{f', {only}' * bool(only)}: {demand}"


def _least_power(requirement: Attack) -> tuple[str, float]:
    return ("pnr_db", requirement.min_pnr or 0) if requirement.min_psr is None else ("psr_db", requirement.min_psr)


def _judge(requirement: Requirement, run: Run) -> Judged:
    if isinstance(requirement, Unknown):
        return _unknown(requirement, run)
    assert isinstance(requirement, Clean | Attack | Stress)
    chosen = np.ones(run.record["frames"], bool)
    if (wanted := requirement.of_class) is not None:
        names = [group["name"] for group in run.record["per_class"] if canonical(group["name"]) == canonical(wanted)]
        _need(names, f"no frame of class {wanted} was judged")
        chosen = run.of_class(names[0])
    if isinstance(requirement, Attack):
        return _attack(requirement, run, chosen & run.flags("attacked"))
    _need(run.record.get("labelled", True), "the frames have no labels, so accuracy is not known")
    columns = {"": "correct"} if isinstance(requirement, Clean) else _levels_up_to(requirement, run)
    shares = band("right", np.stack([run.flags(column)[chosen] for column in columns.values()]), run.blocks[chosen])
    low, share, where = min(zip(shares["right_low"], shares["right"], columns, strict=True))
    return low >= requirement.min_accuracy, low, f"{share:.1%}{where}, low end {low:.1%}"


def _levels_up_to(requirement: Stress, run: Run) -> dict[str, str]:
    """The columns of every level up to the first that is at least as harsh as the one required, by its words."""
    (level, unit), name = requirement.level, look_up("impairment", requirement.impairment, {n: n for n in IMPAIRMENTS})
    curves = [curve for curve in run.record["curves"] if curve["impairment"] == name]
    _need(curves, f"{name} was not run")
    (curve,) = curves
    _need(unit in ("", curve["unit"].lower()), f"it was measured in {curve['unit']}; see --sample-rate")

    def harshness(value: float) -> float:
        return float({"both": abs(value), "up": value, "down": -value}[curve["harsher"]])

    enough = [harshness(own) for own in curve["level"] if harshness(own) >= harshness(float(f"{level:g}"))]
    _need(enough, f"no level that harsh was run; add --impairment {name}={level:g}")
    levels = [own for own in curve["level"] if harshness(own) <= min(enough)]
    return {f" at {own:g} {curve['unit']}": level_column(name, own) for own in levels}


def _attack(requirement: Attack, run: Run, chosen: NDArray[np.bool_]) -> Judged:
    record, (axis, least_db), share = run.record, _least_power(requirement), requirement.lost
    _need(record["axis"] == axis, f"the audit's budgets are {record['axis'][:3].upper()}")
    aim = "has no target" if record["target"] is None else f"counts only frames taken for {record['target']}"
    _need(canonical(record["target"] or "") == canonical(requirement.target or ""), f"the audit {aim}")
    only = record["provenance"]["options"].get("attacked_classes")
    _need(not only or requirement.of_class, f"the audit attacked only {', '.join(only or ())}")
    _need(chosen.any(), "no frame could be attacked", _UnmeasuredError)
    curves = [curve for curve in record["curves"] if canonical(curve["threat"]) == canonical(requirement.threat)]
    _need(curves, f"the audit ran only {', '.join(record['threats'])}")
    if requirement.attack:
        curves = [curve for curve in curves if canonical(curve["attack"]) == canonical(requirement.attack)]
        _need(curves, f"{requirement.attack} was not run")
    worth = independent_bursts(run.blocks[chosen])
    too_few = f"too few frames: {int(worth):,} independent ones, where it takes {frames_needed(share):,}"
    _need(worth >= frames_needed(share), too_few, _UnmeasuredError)

    def tail_of(curve: Record) -> Record:
        budget_db, own_db = np.array(curve["budget_db"]), run.least_db(curve)[chosen]
        # Only frames.csv knows classes. It keeps a frame lost once any budget has fooled it.
        success = lost_at(budget_db, own_db).mean(1) if requirement.of_class else np.array(curve["success"])
        entry = tail(share, budget_db, success, own_db if is_least_power(curve) else None, worth)
        return entry | {"first_db": budget_db[0], "last_db": budget_db[-1]}

    worst = min(map(tail_of, curves), key=lambda entry: -np.inf if entry["db_low"] is None else entry["db_low"])
    if (low := worst["db_low"]) is None:
        _need(
            least_db >= worst["first_db"], f"the budgets start too high, at {worst['first_db']:g} dB", _UnmeasuredError
        )
        return False, worst["first_db"], f"that much may be lost at the lowest budget, {worst['first_db']:g} dB"
    is_cut_short = worst["bound"] == "above" and worst["last_db"] <= low < least_db
    _need(not is_cut_short, f"the budgets end too low, at {low:g} dB", _UnmeasuredError)
    estimate = f"{'above ' * (worst['bound'] == 'above')}{worst['db']:.1f} dB"
    # An adversary that was held back can show that a requirement fails, but not that it is met.
    if low >= least_db and not requirement.attack and (unrun := _unrun(record, curves)):
        raise _AbsentError(f"{' and '.join(unrun)} did not run; to judge a weaker attack, name it with `attack`")
    if low >= least_db and not requirement.run and (limits := limits_of(record, curves[0]["threat"])):
        name = Path(run.name).absolute().name
        raise _AbsentError(f'the adversary was held back ({", ".join(limits)}); if that is meant, add run = "{name}"')
    return low >= least_db, low, f"{estimate}, low end {low:.1f} dB"


def _unrun(record: Record, curves: list[Record]) -> list[str]:
    """The threat's strongest attacks that are not among its curves."""
    threat, ran = curves[0]["threat"], {curve["attack"] for curve in curves}
    built_in = THREATS.get(threat.partition(":")[0])  # not every stored audit lists them
    strongest = record["threats"][threat].get("strongest_attacks", built_in.strongest_attacks if built_in else ())
    ran |= {"pgd"} if "min-power" in ran else set()  # where pgd is the strongest, the two are one
    return [attack for attack in strongest if attack not in ran]


def _unknown(requirement: Unknown, run: Run) -> Judged:
    kinds = run.record["unknown"]
    own = [kind for kind in kinds if canonical(requirement.kind or kind["kind"]) == canonical(kind["kind"])]
    _need(own, f"the run tried only {', '.join(kind['kind'] for kind in kinds)}")
    worst = max(own, key=lambda kind: kind["accepted_high"])
    high = worst["accepted_high"]
    return (
        high <= requirement.max_accepted,
        high,
        f"{worst['accepted']:.1%} of {worst['kind']}, high end {high:.1%}",
    )
