"""The OFDM link and its channel estimators."""

from fadeproof.ofdm.estimators import ESTIMATORS, Estimator, as_estimator, estimate_response
from fadeproof.ofdm.link import Link, Received
from fadeproof.ofdm.sounding import can_sound, sound, sounding_nmse

__all__ = [
    "ESTIMATORS",
    "Estimator",
    "Link",
    "Received",
    "as_estimator",
    "can_sound",
    "estimate_response",
    "sound",
    "sounding_nmse",
]
