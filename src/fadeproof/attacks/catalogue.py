"""Attacks by name."""

import inspect
from functools import partial

from fadeproof.attacks import auto, baselines, jammers, one_for_all, searches
from fadeproof.attacks.view import Attack
from fadeproof.core import plugins
from fadeproof.core.errors import look_up, require

JAMMERS: dict[str, Attack] = {"noise": jammers.noise, "shaped-noise": jammers.shaped_noise, "tone": jammers.tone}
ATTACKS: dict[str, Attack] = {
    "min-power": searches.min_power,
    "query": searches.query,
    "fgsm": baselines.fgsm,
    "bim": baselines.bim,
    "pgd": baselines.pgd,
    "mi-fgsm": baselines.mi_fgsm,
    "autoattack": auto.autoattack,
    "inversion": baselines.inversion,
    "mrpp": baselines.mrpp,
    "fta": baselines.fta,
    "ftha": baselines.ftha,
    "pca": one_for_all.pca,
    "universal": one_for_all.universal,
    **JAMMERS,
}


def as_attack(spec: str | Attack) -> tuple[str, Attack]:
    """The name and function of `name`, `name:setting=value`, `file.py:name` or a callable."""
    if not isinstance(spec, str) or plugins.is_plugin(spec):
        attack = plugins.load_plugin(spec) if isinstance(spec, str) else spec
        require(callable(attack), f"{spec}: an attack is a function of (view, goal, budgets).")
        plain, settings = (attack.func, attack.keywords) if isinstance(attack, partial) else (attack, {})
        names = [name for name, built_in in ATTACKS.items() if built_in is plain]
        own = spec.rpartition(":")[2] if isinstance(spec, str) else getattr(plain, "__name__", type(plain).__name__)
        name = names[0] if names else f"own-{own}" if own in (*ATTACKS, "best") else own
    else:
        typed, settings = plugins.parse_settings(spec)
        name = look_up("attack", typed, {name: name for name in ATTACKS})
        known = list(inspect.signature(ATTACKS[name]).parameters)[3:]
        require(set(settings) <= set(known), f"{spec}: the settings of {name} are: {', '.join(known) or 'none'}.")
        attack = partial(ATTACKS[name], **settings)
    return name + "".join(f":{key}={value}" for key, value in settings.items()), attack
