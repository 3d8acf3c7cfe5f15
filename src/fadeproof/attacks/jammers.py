"""Jammers, which know only the mean spectrum of the band. They are the yardstick for every other attack."""

import torch
from torch import Tensor

from fadeproof.attacks.view import Goal, View
from fadeproof.channels.drawn import rotation
from fadeproof.core.power import with_energy


def noise(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """White Gaussian noise."""
    return with_energy(view.streams.complex_normal(view.samples), budgets)


def shaped_noise(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """Gaussian noise with the mean spectrum of the signals."""
    return with_energy(torch.fft.ifft(view.streams.complex_normal(view.samples) * view.side.spectrum.sqrt()), budgets)


def tone(view: View, goal: Goal, budgets: Tensor) -> Tensor:
    """One frequency, at the peak of the signals' mean spectrum."""
    cycles = view.side.spectrum.argmax() * torch.arange(view.samples, device=budgets.device).double() / view.samples
    return with_energy(rotation(cycles), budgets)
