"""Spectrum sensing: an emitter, a sensor and an adversary at positions, and attacks that hide the emitter."""

from fadeproof.sensing.assessing import assess, success_map
from fadeproof.sensing.attacks import cancel, gated, iterated, mrpp_least
from fadeproof.sensing.sensors import energy_detector, train_sensor, train_surrogate
from fadeproof.sensing.site import Site
from fadeproof.sensing.trials import ADVERSARIES

__all__ = [
    "ADVERSARIES",
    "Site",
    "assess",
    "cancel",
    "energy_detector",
    "gated",
    "iterated",
    "mrpp_least",
    "success_map",
    "train_sensor",
    "train_surrogate",
]
