"""How much power does an adversary need to fool a neural radio receiver through a real channel?"""

import importlib
from typing import TYPE_CHECKING, Any

from fadeproof.core.errors import InputError as InputError
from fadeproof.core.version import __version__ as __version__

if TYPE_CHECKING:
    from fadeproof import attacks as attacks
    from fadeproof import channels as channels
    from fadeproof import ofdm as ofdm
    from fadeproof import sensing as sensing
    from fadeproof.api.audit import audit as audit
    from fadeproof.api.certify import certify as certify
    from fadeproof.api.check import check as check
    from fadeproof.api.compare import compare as compare
    from fadeproof.api.estimate import estimate as estimate
    from fadeproof.api.estimate import train_estimator as train_estimator
    from fadeproof.api.export import export as export
    from fadeproof.api.harden import harden as harden
    from fadeproof.api.inspecting import inspect as inspect
    from fadeproof.api.stress import stress as stress
    from fadeproof.api.training import train as train
    from fadeproof.core.frames import Frames as Frames
    from fadeproof.defenses.smoothing import Smoothed as Smoothed
    from fadeproof.evaluation.threats import Threat as Threat
    from fadeproof.formats.data import load as load
    from fadeproof.formats.data import save as save
    from fadeproof.receivers.loading import load_receiver as load_receiver
    from fadeproof.receivers.receiver import Receiver as Receiver
    from fadeproof.receivers.rule import Rule as Rule
    from fadeproof.signals.generator import generate as generate
    from fadeproof.studies.verbs import reproduce as reproduce
    from fadeproof.studies.verbs import run_study as run_study

# Loaded on first use, so that `fadeproof --help` does not wait for torch.
_PACKAGES = ("attacks", "channels", "ofdm", "sensing")
_HOMES = {
    "Frames": "core.frames",
    "Receiver": "receivers.receiver",
    "Rule": "receivers.rule",
    "Smoothed": "defenses.smoothing",
    "Threat": "evaluation.threats",
    "audit": "api.audit",
    "certify": "api.certify",
    "export": "api.export",
    "check": "api.check",
    "compare": "api.compare",
    "stress": "api.stress",
    "inspect": "api.inspecting",
    "estimate": "api.estimate",
    "generate": "signals.generator",
    "reproduce": "studies.verbs",
    "run_study": "studies.verbs",
    "load": "formats.data",
    "load_receiver": "receivers.loading",
    "train": "api.training",
    "harden": "api.harden",
    "save": "formats.data",
    "train_estimator": "api.estimate",
}
__all__ = ["InputError", *_PACKAGES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"fadeproof.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"fadeproof.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fadeproof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
