"""Finding a study's mistakes before any work starts, each with its key."""

import re
from collections.abc import Mapping

import torch

from fadeproof.api.harden import impairments_named
from fadeproof.attacks.catalogue import as_attack
from fadeproof.channels import as_channel
from fadeproof.core import plugins
from fadeproof.core.classes import match
from fadeproof.core.errors import InputError, at, look_up, require
from fadeproof.evaluation.rows import plan_rows
from fadeproof.evaluation.threats import THREATS
from fadeproof.formats.study_file import ModelTable, Study, nearest
from fadeproof.ofdm import ESTIMATORS, Link, as_estimator
from fadeproof.ofdm.networks import DENOISERS
from fadeproof.receivers.fast import PRECISIONS
from fadeproof.receivers.front_end import LAYOUTS, SCALES
from fadeproof.receivers.networks import ARCHITECTURES
from fadeproof.receivers.rule import Rule
from fadeproof.studies.files import Folder

_FILE = re.compile(r"(?:.*[:=]weights=)?(.+?\.(?:py|np[yz]|safetensors))(?::.*)?", re.IGNORECASE)


def files_of(*specs: str | None) -> list[str]:
    """The files that channels, attacks or estimators name.

    >>> files_of("mine.py:fade,shadowing", "site.npz:sample_rate_hz=1e6", "sdrnet:weights=a/w.safetensors", "omp")
    ['mine.py', 'site.npz', 'a/w.safetensors']
    """
    parts = (part.strip() for spec in specs if spec for part in spec.split(","))
    return [found[1] for part in parts if (found := _FILE.fullmatch(part))]


def require_among(kind: str, name: str | None, names: Mapping[str, object]) -> None:
    if name is not None and name not in names:
        raise InputError(f"there is no {kind} named {name!r}. {nearest(name, names)}")


def checked_rows(study: Study, folder: Folder) -> list[tuple[str, str, str]]:
    """Check every name. Return each row's threat, the name of its attack, and that attack as the study gives it."""
    require(study.psr is None or study.pnr is None, "psr: give the budgets as psr or as pnr, not both.")
    for key in ("channels", "threats", "attacks", "estimators", "seeds"):
        values = getattr(study, key)
        require(len(set(values)) == len(values), f"{key}: it names one of them twice. Remove the repeat.")
    for name, model in study.models.items():
        for key, names in {"arch": list(ARCHITECTURES), "scale": list(SCALES), "layout": list(LAYOUTS)}.items():
            with at(f"models.{name}.{key}"):
                look_up(key, getattr(model, key) or names[0], dict.fromkeys(names))
        with at(f"models.{name}.trained_on"):
            require_among("data set", model.trained_on, study.data)
        if model.harden:
            _check_hardening(name, model, study, folder)
    with at("precision"):
        look_up("precision", study.precision, dict.fromkeys(PRECISIONS))
    with at("same, reject_below or rejection"):
        rule_of(study)
    with at("threats"):
        for name in study.threats:
            look_up("threat", name, THREATS)
    with at("channels"), folder.reading(*files_of(*study.channels)).entered():
        for spec in study.channels:
            as_channel(spec)
    with at("attacks"), folder.reading(*files_of(*study.attacks)).entered():
        specs = {as_attack(spec)[0]: spec for spec in study.attacks}
        rows = plan_rows(study.threats, study.attacks)
    with at("estimators"), folder.reading(*files_of(*study.estimators)).entered():
        is_used = any(threat.channel == "estimated" for threat, _, _ in rows)
        require(is_used or not study.estimators, 'no threat estimates its channel. Add "estimated-channel" to threats.')
        for spec in study.estimators:
            _check_estimator(spec)
    with at("surrogate"):
        require_among("model", study.surrogate, study.models)
        is_used = any(threat.model == "surrogate" for threat, _, _ in rows)
        require(is_used or not study.surrogate, 'no threat uses one. Add "surrogate" to threats.')
    return [(threat.name, name, specs.get(name, name)) for threat, name, _ in rows]


def _check_hardening(name: str, model: ModelTable, study: Study, folder: Folder) -> None:
    with at(f"models.{name}.harden"):
        require_among("plain model", model.harden, {own: 0 for own, other in study.models.items() if not other.harden})
    with at(f"models.{name}.channel"), folder.reading(*files_of(model.channel)).entered():
        as_channel(model.channel)
    with at(f"models.{name}.impairments"):
        impairments_named(model.impairments)


def _check_estimator(spec: str) -> None:
    """Of a network only the name and those of its settings, since making one may mean training it."""
    names = {name: name for name in ESTIMATORS}
    if plugins.is_plugin(spec) or look_up("estimator", spec.partition(":")[0], names) not in DENOISERS:
        as_estimator(spec, Link(), torch.device("cpu"))
        return
    for setting in plugins.parse_settings(spec)[1]:
        look_up("setting of a network", setting, dict.fromkeys(("size", "weights")))


def rule_of(study: Study) -> Rule:
    return Rule(study.same, study.reject_below, study.rejection)


def check_classes(study: Study, classes: tuple[str, ...], owner: str) -> None:
    """Check the classes that the study names against a model's, where those are known."""
    named = [("same", name) for group in study.same for name in group] + [("target", study.target or "")]
    for key, name in named if classes else ():
        try:
            match([name] if name else [], classes, owner)
        except InputError:
            raise InputError(f"{key}: {owner} has no class {name!r}. {nearest(name, classes)}") from None
