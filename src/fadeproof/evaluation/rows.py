"""Which (threat, attack) rows an audit runs."""

from collections.abc import Sequence

from fadeproof.attacks.catalogue import JAMMERS, as_attack
from fadeproof.attacks.view import Attack
from fadeproof.core.errors import look_up, require
from fadeproof.evaluation.threats import DEFAULT_THREATS, THREATS, Threat

Row = tuple[Threat, str, Attack]


def plan_rows(threats: Sequence[str | Threat] | None, attacks: Sequence[str | Attack] | None) -> list[Row]:
    """Each threat with each attack, or with its own attacks if none is named.

    The jammer keeps its own unless jammers are named, since it is the yardstick. Attacks named without a threat
    run under `worst-case`, beside the jammer.
    """
    named = [as_attack(attack) for attack in attacks or ()]
    for name, _ in named:
        same = {id(getattr(attack, "func", attack)) for other, attack in named if other == name}
        require(len(same) == 1, f"two different attacks are both named {name}. Rename one.")
    jamming = [(name, attack) for name, attack in named if name in JAMMERS]
    if not threats:
        threats = DEFAULT_THREATS if not named else ["worst-case", "jammer"] if named != jamming else ["jammer"]
        named = [attack for attack in named if attack not in jamming]
    chosen = [look_up("threat", threat, THREATS) if isinstance(threat, str) else threat for threat in threats]
    require(len({threat.name for threat in chosen}) == len(set(chosen)), "two different threats have the same name.")
    rows = {}
    for threat in chosen:
        is_yardstick = threat.name == "jammer" and (len(chosen) > 1 or not named)
        for name, attack in (jamming if is_yardstick else named) or map(as_attack, threat.attacks):
            rows[threat.name, name] = (threat, name, attack)
    return list(rows.values())
