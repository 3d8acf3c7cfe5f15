"""The data-aided estimator: expectation propagation between soft symbol decisions and a delay profile.

Each data subcarrier contributes a Gaussian message about its channel gain, with precision w and precision × mean b.
A round (1) takes from the posterior of H what that subcarrier itself put in, (2) weighs the symbols against the
rest, which gives its new message, and (3) refits the taps and their prior. Step 1 is what keeps a wrong decision
from confirming itself. Every frame is treated alone, and of the channel only its delay window is known.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.core.errors import whole
from fadeproof.core.power import energy, power, squared_magnitude
from fadeproof.ofdm.decisions import evidence
from fadeproof.ofdm.link import Received
from fadeproof.ofdm.modulation import Qam

Prior = tuple[Tensor, Tensor]  # the share of taps that are active, and their mean power: each (frames, 1)

_STEP = 0.8  # the share of a new message that replaces the old one
_MANY_ATOMS = 48
_ATOM_SPACING = 0.8  # in samples, for many atoms: half samples gain about 0.5 dB and take three times as long
_PILOT_ROUNDS = 2
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class DataAided:
    """`rounds` of soft decisions; by default 4 on orthogonal grids and 5 on others."""

    rounds: int | None = None

    def __post_init__(self) -> None:
        whole(self.rounds or 0, "rounds", 0, 100)

    def __call__(self, received: Received) -> Tensor:
        rounds = self.rounds if len(received.grid.data) else 0
        if received.link.statistics.is_orthogonal:
            return _with_one_variance(received, 4 if rounds is None else rounds)
        window = received.link.medium.window
        delays = received.link.statistics.delays
        if not window.sample_spaced and len(delays) > _MANY_ATOMS:
            first, last = float(delays[0]) - 1, float(delays[-1]) + 1 + _ATOM_SPACING / 2
            delays = torch.arange(first, last, _ATOM_SPACING, dtype=torch.float64)
        size = max(1, _VALUES_AT_ONCE * (64 if received.symbols.is_cuda else 1) // len(delays) ** 2)
        pieces = zip(received.symbols.split(size), received.noise_power.split(size), strict=True)
        parts = (Received(symbols, noise, received.link) for symbols, noise in pieces)
        return torch.cat([_with_full_covariance(part, delays, 5 if rounds is None else rounds) for part in parts])


def _without_own_message(mean: Tensor, variance: Tensor, w: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    variance = variance / (1 - variance * w).clamp(min=0.02)
    return (mean * w).sub_(b).mul_(variance).add_(mean), variance


def _message(
    mean: Tensor, variance: Tensor, slope: Tensor, curvature: Tensor, noise: Tensor, modulation: Qam
) -> tuple[Tensor, Tensor]:
    """The (w, b) that turn CN(mean, variance) into the posterior. It is never surer than a known symbol would be."""
    surest = 1 / (noise / float(squared_magnitude(modulation.points).max()) + variance)
    curvature = curvature.clamp(min=0).minimum(surest)
    gain = 1 / (1 - variance * curvature).clamp(min=1e-6)
    return curvature * gain, (mean * curvature).add_(slope).mul_(gain)


def _with_one_variance(received: Received, rounds: int) -> Tensor:
    """With orthogonal atoms and one precision for all data subcarriers, the taps decouple: nothing is inverted."""
    grid, noise, modulation = received.grid, received.noise_power, received.link.modulation
    atoms = received.link.statistics.atoms.to(noise.device)
    y, data_atoms = received.symbols[:, grid.data], atoms[:, grid.data]
    pilot_precision = len(grid.pilots) / received.pilot_noise_power
    pilot_taps = received.at_pilots @ atoms[:, grid.pilots].mH / len(grid.pilots)
    signal = (energy(pilot_taps)[:, None] - len(atoms) / pilot_precision).maximum(8 / pilot_precision)
    factor, variance, prior = _sparse_posterior(pilot_taps, 1 / pilot_precision, _first_prior(signal, len(atoms)), 3)
    taps = pilot_taps * factor
    w, b = torch.zeros_like(noise), torch.zeros_like(y)
    for turn in range(rounds):
        mean, variance = _without_own_message(taps @ data_atoms, variance, w, b)
        slope, curvature = evidence(y, mean, variance, noise, modulation)
        # Both have the Fisher information as their mean. The larger gives the more cautious step.
        curvature = curvature.mean(1, keepdim=True).maximum(power(slope)[:, None])
        new_w, new_b = _message(mean, variance, slope, curvature, noise, modulation)
        w, b = (w.lerp(new_w, _STEP), b.lerp(new_b, _STEP)) if turn else (new_w, new_b)
        precision = pilot_precision + w * y.shape[1]
        seen = (pilot_taps * pilot_precision + b @ data_atoms.mH) * precision.reciprocal()
        factor, variance, prior = _sparse_posterior(seen, 1 / precision, prior, 2)
        taps = seen * factor
    return taps @ atoms


def _sparse_posterior(seen: Tensor, noise: Tensor, prior: Prior, steps: int) -> tuple[Tensor, Tensor, Prior]:
    """Taps (frames, taps) seen in noise, under a Bernoulli-Gaussian prior that `steps` of EM fit to each frame.

    Returns the factor that turns each into its posterior mean, the sum of the posterior variances, and the new prior.
    """
    (share, strength), size = prior, squared_magnitude(seen)
    for _ in range(steps):
        shrink = strength / (strength + noise)
        active = (size * (shrink / noise) + (share.logit() - (strength / noise).log1p())).sigmoid_()
        count, kept, spread = active.sum(1, keepdim=True), active * size * shrink.square(), active * (shrink * noise)
        share, strength = (count + 1) / (seen.shape[1] + 4), (kept + spread).sum(1, keepdim=True) / (count + 1e-3)
    return active * shrink, (spread + kept * (1 - active)).sum(1, keepdim=True), (share, strength)


def _first_prior(signal: Tensor, taps: int) -> Prior:
    share = torch.full_like(signal, 0.25)
    return share, signal / (share * taps)


def _with_full_covariance(received: Received, delays: Tensor, rounds: int) -> Tensor:
    """Any grid and delays: the taps' exact Gaussian posterior, with a power per delay from sparse Bayesian learning."""
    grid, modulation, device = received.grid, received.link.modulation, received.symbols.device
    count, data, pilots = len(delays), grid.data.to(device), grid.pilots.to(device)
    # The atoms are evenly spaced, so their weighted Gram matrix is Toeplitz: one value for each lag.
    radians = -2j * torch.pi * grid.frequencies.to(device).double() / grid.subcarriers
    steps = torch.arange(1 - count, count, device=device)
    atoms, lags = (
        (delays.to(device)[:, None] * radians).exp(),
        (steps[:, None] * radians * delays[:2].diff().sum()).exp(),
    )
    lag = steps[count - 1 :, None] - steps[count - 1 :] + count - 1
    y, at_pilots = received.symbols[:, data].to(torch.complex128), received.at_pilots.to(torch.complex128)
    given, boost = received.noise_power.double(), (received.noise_power / received.pilot_noise_power).double()
    level = power(at_pilots)[:, None] + given
    noise = given.maximum(1e-3 * level)  # at first the prior is too rough to trust the pilots further
    profile = (level / count).expand(-1, count)
    w, b = (torch.zeros(received.symbols.shape, dtype=part.dtype, device=device) for part in (noise, y))
    for turn in range(-_PILOT_ROUNDS, rounds + 1):
        w[:, pilots], b[:, pilots] = boost / noise, at_pilots * (boost / noise)
        precision = (w.to(y.dtype) @ lags.T)[:, lag]
        precision.diagonal(dim1=1, dim2=2).add_(1 / profile)
        covariance = torch.cholesky_inverse(torch.linalg.cholesky(precision))
        taps = ((b @ atoms.mH)[:, None] @ covariance)[:, 0]
        if turn == rounds:
            break
        if turn >= 0:
            by_lag = y.new_zeros(len(y), len(lags)).index_add_(1, lag.T.flatten(), covariance.flatten(1))
            variance = (by_lag @ lags[:, data]).real.clamp(min=0)
            mean, variance = _without_own_message(taps @ atoms[:, data], variance, w[:, data], b[:, data])
            # What the nearest symbols leave unexplained, such as paths outside the window, counts as noise.
            misfit = power(y - mean * modulation.modulate(modulation.demodulate(y, mean)))[:, None]
            noise = given.maximum(misfit / 2).maximum(1e-8 * level)
            new_w, new_b = _message(mean, variance, *evidence(y, mean, variance, noise, modulation), noise, modulation)
            step = _STEP if turn else 1
            w[:, data], b[:, data] = w[:, data].lerp(new_w, step), b[:, data].lerp(new_b, step)
        doubt = covariance.diagonal(dim1=1, dim2=2).real
        determined = (1 - doubt / profile).clamp(min=1e-9)
        if not received.link.medium.window.sample_spaced:  # MacKay's update, pooled since a path spreads over atoms
            profile = _pooled(squared_magnitude(taps)) / _pooled(determined)
        elif turn < rounds - 2:
            profile = squared_magnitude(taps) / determined
        else:  # each tap as the data alone see it, then the power that shrinks it as the sparse prior does
            spread = doubt / determined
            factor, _, _ = _sparse_posterior(taps / determined, spread, _first_prior(level, count), 4)
            profile = spread * factor / (1 - factor).clamp(min=1e-12)
        profile = (profile + 0.02 / w.sum(1, keepdim=True)).minimum(4 * level)
    return (taps @ atoms).to(torch.complex64)


def _pooled(x: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(x, (1, 1))
    return x + (padded[:, 2:] + padded[:, :-2]) / 2
