"""Energy, power and decibels. Waveforms are complex tensors with samples on the last axis.

Nothing here adds an absolute epsilon, so results do not depend on the scale of the data.
"""

import torch
from torch import Tensor


def squared_magnitude(x: Tensor) -> Tensor:
    """|x|², element by element."""
    return x.real.square() + x.imag.square()


def inner(x: Tensor, y: Tensor) -> Tensor:
    """Re Σ conj(x)·y: (..., N) to (...)."""
    return (torch.view_as_real(x.resolve_conj()) * torch.view_as_real(y.resolve_conj())).sum((-2, -1))


def energy(x: Tensor) -> Tensor:
    """Σ |x|²: (..., N) to (...)."""
    return inner(x, x)


def power(x: Tensor) -> Tensor:
    """Mean of |x|²: (..., N) to (...)."""
    return energy(x) / x.shape[-1]


def norm(x: Tensor) -> Tensor:
    """sqrt(Σ |x|²): (..., N) to (...). Summed in float64, so that tiny gradients do not square to zero."""
    parts = torch.view_as_real(x.resolve_conj())
    return torch.linalg.vector_norm(parts, dim=(-2, -1), dtype=torch.float64).to(parts.dtype)


def divide(x: Tensor, y: Tensor) -> Tensor:
    """x / y, and x itself where the non-negative y is zero."""
    return x / torch.where(y > 0, y, 1)


def scaled(x: Tensor, factor: Tensor) -> Tensor:
    """Each waveform of x (..., N) times its real factor (...)."""
    return torch.view_as_complex(torch.view_as_real(x.resolve_conj()) * factor[..., None, None])


def blend(x: Tensor, y: Tensor, share: float) -> Tensor:
    """x + share·(y − x). On the real parts, where torch is nine times faster."""
    return torch.view_as_complex(torch.view_as_real(x.resolve_conj()).lerp(torch.view_as_real(y.resolve_conj()), share))


def unit(x: Tensor) -> Tensor:
    """x / ||x||; a zero waveform stays zero."""
    length = norm(x)
    return scaled(x, torch.where(length > torch.finfo(length.dtype).tiny, 1 / length, 0))


def with_energy(x: Tensor, target: Tensor) -> Tensor:
    """x (..., N) rescaled to the energy `target` (...)."""
    return scaled(unit(x), target.sqrt())


def within_energy(x: Tensor, limit: Tensor) -> Tensor:
    """x (..., N), scaled back only where its energy is above `limit` (...)."""
    return scaled(x, divide(limit.sqrt(), norm(x)).clamp(max=1))


def to_db(ratio: Tensor) -> Tensor:
    """A power ratio in decibels."""
    return 10 * ratio.log10()


def from_db(db: Tensor) -> Tensor:
    """Decibels as a power ratio."""
    return 10 ** (db / 10)


def mean_spectrum(x: Tensor) -> Tensor:
    """The share of power in each DFT bin, with every frame counting equally: (B, N) to (N,)."""
    return squared_magnitude(torch.fft.fft(unit(x), norm="ortho")).mean(0)
