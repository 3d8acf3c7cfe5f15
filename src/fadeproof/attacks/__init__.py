"""What an adversary sees and wants, and the ways from there to waveforms."""

from fadeproof.attacks.catalogue import ATTACKS
from fadeproof.attacks.jammers import noise, shaped_noise, tone
from fadeproof.attacks.view import Attack, Goal, LeastPower, View
from fadeproof.attacks.white_box import min_power, mrpp, pgd

__all__ = [
    "ATTACKS",
    "Attack",
    "Goal",
    "LeastPower",
    "View",
    "min_power",
    "mrpp",
    "noise",
    "pgd",
    "shaped_noise",
    "tone",
]
