"""Constellations of unit mean energy: complex64 (order,)."""

import math

import torch
from torch import Tensor

from fadeproof.channels.drawn import rotation
from fadeproof.core.power import power


def psk(order: int) -> Tensor:
    """Phase-shift keying, with QPSK on the diagonals."""
    return rotation((torch.arange(order) + (0.5 if order == 4 else 0)) / order)


def pam(order: int) -> Tensor:
    """Equally spaced real levels."""
    levels = torch.arange(1 - order, order, 2).to(torch.complex64)
    return levels / power(levels).sqrt()


def qam(order: int) -> Tensor:
    """A square grid."""
    levels = pam(math.isqrt(order))
    return (levels[:, None] + 1j * levels).flatten() / math.sqrt(2)
