"""Which (threat, attack) rows an audit runs."""

from collections.abc import Sequence
from dataclasses import replace

from fadeproof.attacks.catalogue import JAMMERS, as_attack
from fadeproof.attacks.view import Attack
from fadeproof.core.errors import look_up, require
from fadeproof.evaluation.threats import DEFAULT_THREATS, THREATS, Threat

Row = tuple[Threat, str, Attack]

# The threat under which an attack runs when no threat is named. Every other attack runs under worst-case.
_HOMES = {"pca": "universal", "universal": "universal", "query": "query"} | dict.fromkeys(JAMMERS, "jammer")


def plan_rows(threats: Sequence[str | Threat] | None, attacks: Sequence[str | Attack] | None) -> list[Row]:
    """Each threat with each attack, or with its own attacks if none is named.

    Beside other threats the jammer keeps its own unless jammers are named, since it is the yardstick.
    """
    named = [as_attack(attack) for attack in attacks or ()]
    for name, _ in named:
        same = {id(getattr(attack, "func", attack)) for other, attack in named if other == name}
        require(len(same) == 1, f"two different attacks are both named {name}. Rename one.")
    homes = {name: _HOMES.get(name.partition(":")[0], "worst-case") for name, _ in named}
    usual = [name for name in THREATS if name in (*homes.values(), "jammer")] if named else DEFAULT_THREATS
    chosen = [look_up("threat", threat, THREATS) if isinstance(threat, str) else threat for threat in threats or usual]
    rows: dict[tuple[str, str], Row] = {}
    for threat in chosen:
        require(
            all(other.name != threat.name or other == threat for other in chosen),
            f"two threats are named {threat.name}.",
        )
        takes_all = threats and (threat.name != "jammer" or len(chosen) == 1)
        own = [(name, attack) for name, attack in named if takes_all or homes[name] == threat.name]
        for name, attack in own or map(as_attack, threat.attacks):
            rows[threat.name, name] = (threat, name, attack)
    return list(rows.values())


def without_gradients(rows: list[Row]) -> list[Row]:
    """The default rows for a model that gives only scores or decisions: queries, and those that never run it."""
    return plan_rows(["query"], None) + [row for row in rows if row[0].model != "exact"]


def equipped(rows: list[Row], estimators: Sequence[object], **options: object) -> list[Row]:
    """The rows with the audit's options wherever a threat has none of its own, and a threat for each estimator."""
    filled = []
    for threat, name, attack in rows:
        if threat.channel == "estimated" or threat.model == "surrogate":
            threat = replace(threat, **{k: v for k, v in options.items() if getattr(threat, k) is None})  # type: ignore[arg-type]
        if threat.channel != "estimated" or threat.estimator is not None or not estimators:
            filled.append((threat, name, attack))
            continue
        for estimator in estimators:
            suffix = f":{getattr(estimator, '__name__', estimator)}" * (len(estimators) > 1)
            filled.append((replace(threat, name=threat.name + suffix, estimator=estimator), name, attack))
    return filled
