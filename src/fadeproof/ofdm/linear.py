"""The linear estimators and the two bounds. Each returns the response at the used subcarriers: (frames, used)."""

from dataclasses import replace

import torch
from torch import Tensor

from fadeproof.channels.paths import DrawnPaths
from fadeproof.core.errors import require
from fadeproof.ofdm.grid import Grid
from fadeproof.ofdm.link import Received
from fadeproof.ofdm.media import Truth

_VALUES_AT_ONCE = 2**22


def ls(received: Received) -> Tensor:
    """Least squares: received / sent at the pilots, joined by straight lines in frequency."""
    pilots = received.at_pilots
    weights = received.link.statistics.linear_interpolation.to(pilots.device)
    return torch.complex(pilots.real @ weights, pilots.imag @ weights)


def dft(received: Received) -> Tensor:
    """Least squares at the pilots, interpolated in delay: to taps, cut to the channel's length, and back."""
    pilots = received.at_pilots
    return pilots @ received.link.statistics.delay_interpolation.to(pilots.device)


def lmmse(received: Received) -> Tensor:
    """Ĥ = R_hp·(R_pp + σ²I)⁻¹·Ĥ_ls, with the channel's true covariance R and the true noise power."""
    modes, powers, spread = (matrix.to(received.symbols.device) for matrix in received.link.statistics.eigenmodes)
    return (received.at_pilots @ modes * (powers + received.pilot_noise_power).reciprocal()) @ spread


def genie(received: Received, truth: Truth) -> Tensor:
    """LMMSE from the pilots for one who knows each frame's path delays and their mean powers."""
    require(truth.paths, "genie needs the channel's paths, and only its responses are known here. Leave genie out.")
    assert truth.paths is not None
    grid, paths, noise = received.grid, truth.paths, received.pilot_noise_power
    size = max(1, _VALUES_AT_ONCE // (paths.gains.shape[1] * len(grid.pilots)))
    pieces = (slice(start, start + size) for start in range(0, len(noise), size))
    gains = torch.cat([_path_gains(grid, paths[rows], received.at_pilots[rows], noise[rows]) for rows in pieces])
    return replace(paths, gains=gains).response(grid.subcarriers)[:, grid.bins]


def _path_gains(grid: Grid, paths: DrawnPaths, pilots: Tensor, noise: Tensor) -> Tensor:
    deviation = paths.mean_powers.sqrt()
    atoms = (grid.steering(paths.delay_samples, grid.pilots) * deviation[..., None]).to(torch.complex128)
    in_paths = atoms.shape[1] <= atoms.shape[2]  # (frames or 1, paths, pilots): solve in the smaller space
    gram = atoms @ atoms.mH if in_paths else atoms.mH @ atoms
    noise = noise[:1] if (noise == noise[0]).all() else noise
    inverse = torch.linalg.inv(gram + noise[..., None] * torch.eye(gram.shape[1], device=gram.device))
    weights = atoms.mH @ inverse if in_paths else inverse @ atoms.mH
    return (pilots[:, None].to(weights) @ weights.squeeze(0))[:, 0].to(pilots) * deviation


def perfect(received: Received, truth: Truth) -> Tensor:
    """The true response."""
    return truth.response
