"""What the estimators may know of a link before any frame arrives. Each matrix is worked out once, on the CPU."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fadeproof.core.errors import require
from fadeproof.core.power import inner
from fadeproof.ofdm.grid import Grid
from fadeproof.ofdm.media import Medium

MAX_TAPS = 1024
_ATOMS_PER_SAMPLE = 2
_CUTOFFS = (0.2, 0.05, 0.01)  # of the largest singular value: `dft` leaves out what the pilots barely see
_DESIGN_NOISE_POWER = 0.01


@dataclass(frozen=True, eq=False)
class Statistics:
    grid: Grid
    medium: Medium

    @cached_property
    def delays(self) -> Tensor:
        """The delays at which estimators look for paths, in samples: (atoms,).

        For a channel of sample-spaced taps, those taps. Otherwise half samples, from just before it to just after.
        """
        window, period = self.medium.window, self.grid.subcarriers
        require(
            min(window.taps, period) <= MAX_TAPS,
            f"the channel spans {window.taps} samples, over the limit of {MAX_TAPS}. Check its delays.",
        )
        if window.sample_spaced:
            return window.first + torch.arange(min(window.taps, period), dtype=torch.float64)
        first, last = math.floor(window.first * _ATOMS_PER_SAMPLE) - 1, math.ceil(window.last * _ATOMS_PER_SAMPLE) + 1
        return torch.arange(first, last + 1, dtype=torch.float64)[: period * _ATOMS_PER_SAMPLE] / _ATOMS_PER_SAMPLE

    @cached_property
    def atoms(self) -> Tensor:
        """The response of a unit path at each of `delays`: (atoms, used). Taps @ atoms is their response."""
        return self.grid.steering(self.delays)

    @cached_property
    def pilot_atoms(self) -> Tensor:
        """`atoms` at the pilots: (atoms, pilots)."""
        return self.atoms[:, self.grid.pilots]

    @cached_property
    def is_orthogonal(self) -> bool:
        """Whether the atoms are orthogonal both over the pilots and over all used subcarriers."""
        identity = torch.eye(len(self.delays))
        return all((a @ a.mH / a.shape[1] - identity).abs().max() < 1e-4 for a in (self.pilot_atoms, self.atoms))

    @cached_property
    def linear_interpolation(self) -> Tensor:
        """Straight lines between neighbouring pilots, continued past the outer ones: real (pilots, used)."""
        at, known = self.grid.frequencies, self.grid.frequencies[self.grid.pilots]
        if len(known) == 1:
            return torch.ones(1, len(at))
        upper = torch.searchsorted(known, at).clamp(1, len(known) - 1)[None]
        share = (at - known[upper - 1]) / (known[upper] - known[upper - 1])
        return torch.zeros(len(known), len(at)).scatter(0, upper, share).scatter(0, upper - 1, 1 - share)

    @cached_property
    def delay_interpolation(self) -> Tensor:
        """The least-norm taps that explain the pilots, as a response: (pilots, used).

        On an orthogonal grid that is the inverse DFT. Elsewhere the fit needs a cutoff, and may do better without the
        taps that the pilots cannot resolve: of those choices, this is the one that errs least at 20 dB.
        """
        if self.is_orthogonal:
            return self.pilot_atoms.mH @ self.atoms / len(self.grid.pilots)
        grid, covariance = self.grid, self.covariance.to(torch.complex64)
        resolved = self.delays - self.delays[0] < len(grid.pilots) * grid.subcarriers / grid.used
        options = [
            torch.linalg.pinv(self.pilot_atoms[kept], rtol=cutoff) @ self.atoms[kept]
            for kept in ([resolved] if resolved.all() else [resolved, torch.ones_like(resolved)])
            for cutoff in _CUTOFFS
        ]

        def error(weights: Tensor) -> float:  # up to a constant
            seen = covariance[:, grid.pilots] @ weights + _DESIGN_NOISE_POWER * weights
            return float(inner(weights, seen - 2 * covariance).sum())

        return min(options, key=error)

    @cached_property
    def covariance(self) -> Tensor:
        """The channel's true E[conj(H[pilot])·H[subcarrier]]: complex128 (pilots, used)."""
        return self.medium.covariance(self.grid)

    @cached_property
    def eigenmodes(self) -> tuple[Tensor, Tensor, Tensor]:
        """With the true covariance at the pilots as U·diag(λ)·Uᴴ: U (pilots, modes), λ, and Uᴴ·R (modes, used)."""
        covariance = self.covariance
        powers, modes = torch.linalg.eigh(covariance[:, self.grid.pilots])
        kept = powers > 1e-12 * powers[-1]
        return (
            modes[:, kept].to(torch.complex64),
            powers[kept].float(),
            (modes[:, kept].mH @ covariance).to(torch.complex64),
        )
