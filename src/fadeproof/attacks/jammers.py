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
    """One frequency, drawn from the signals' mean spectrum without its carrier lines, on which a tone does little."""
    spectrum = view.side.spectrum
    smooth = torch.stack([spectrum.roll(shift) for shift in range(-2, 3)]).median(0).values
    shares = torch.minimum(spectrum, smooth if smooth.any() else spectrum).double().cumsum(0)
    chosen = torch.searchsorted(shares, view.streams.uniform(1) * shares[-1])
    return with_energy(
        rotation(chosen * torch.arange(view.samples, device=chosen.device).double() / view.samples), budgets
    )
