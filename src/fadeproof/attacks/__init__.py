"""What an adversary sees and wants, and the ways from there to waveforms."""

from fadeproof.attacks.auto import autoattack
from fadeproof.attacks.baselines import bim, fgsm, fta, ftha, inversion, iterate, mi_fgsm, mrpp, pgd
from fadeproof.attacks.catalogue import ATTACKS
from fadeproof.attacks.jammers import noise, shaped_noise, tone
from fadeproof.attacks.one_for_all import pca, universal
from fadeproof.attacks.searches import min_power, query
from fadeproof.attacks.view import Attack, Goal, LeastPower, View

__all__ = [
    "ATTACKS",
    "Attack",
    "Goal",
    "LeastPower",
    "View",
    "autoattack",
    "bim",
    "fgsm",
    "fta",
    "ftha",
    "inversion",
    "iterate",
    "mi_fgsm",
    "min_power",
    "mrpp",
    "noise",
    "pca",
    "pgd",
    "query",
    "shaped_noise",
    "tone",
    "universal",
]
