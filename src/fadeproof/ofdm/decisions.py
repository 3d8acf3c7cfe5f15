"""Soft decisions: what a data subcarrier says about its channel when the symbol is unknown."""

import math

import torch
from torch import Tensor

from fadeproof.core.power import squared_magnitude
from fadeproof.ofdm.modulation import Qam

_VALUES_AT_ONCE = 2**18


def evidence(y: Tensor, mean: Tensor, variance: Tensor, noise_power: Tensor, modulation: Qam) -> tuple[Tensor, Tensor]:
    """For y = symbol·H + noise and H ~ CN(mean, variance): the slope g and curvature τ of log p(y) in the mean.

    H's posterior then has mean `mean + variance·g` and variance `variance·(1 − variance·τ)`. `y`, `mean` and the
    results are (frames, subcarriers); `variance` is that or (frames, 1).
    """
    if modulation.bits_per_rail > 1:
        size = max(1, _VALUES_AT_ONCE * (64 if y.is_cuda else 1) // (y.shape[1] * len(modulation.points)))
        pieces = zip(*(part.split(size) for part in (y, mean, variance, noise_power)), strict=True)
        slopes, curvatures = zip(*(_over_all_symbols(modulation, *piece) for piece in pieces), strict=True)
        return torch.cat(slopes), torch.cat(curvatures)
    # QPSK's rails are independent, and each one's soft decision is a tanh.
    precision = 1 / (noise_power + variance)
    rails = torch.view_as_real(y * mean.conj()).mul_(math.sqrt(2) * precision[..., None]).tanh_().mul_(math.sqrt(0.5))
    symbol = torch.view_as_complex(rails)
    doubt = (1 - squared_magnitude(symbol)).mul_(squared_magnitude(y)).mul_(precision)
    return (y * symbol.conj()).sub_(mean).mul_(precision), (1 - doubt).mul_(precision)


def _over_all_symbols(
    modulation: Qam, y: Tensor, mean: Tensor, variance: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    points, levels = modulation.points.to(y), modulation.levels.to(variance)
    energies = squared_magnitude(points)
    precision = (noise[..., None] + variance[..., None] * energies).reciprocal_()  # of y, given each symbol
    # |y − symbol·mean|² is a sum over the two rails once the mean's phase is undone.
    turned, size = y * torch.where(mean == 0, 1, mean.sgn().conj()), mean.abs()[..., None]
    real, imaginary = ((rail[..., None] - size * levels).square_() for rail in (turned.real, turned.imag))
    distance = (real[..., :, None] + imaginary[..., None, :]).flatten(-2).mul_(precision)
    weight = (precision.log() - distance).softmax(-1).mul_(precision)
    along_real, along_imaginary, energy = (weight @ torch.stack([points.real, points.imag, energies], 1)).unbind(-1)
    slope = y * torch.complex(along_real, -along_imaginary) - mean * energy
    return slope, energy - weight.mul_(distance) @ energies + squared_magnitude(slope)
