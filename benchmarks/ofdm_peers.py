"""What the OFDM estimators are checked and timed against: Sionna's LS and LMMSE, and OMP one frame at a time."""

import numpy as np
import torch


def sionna_estimator(link, name):
    """Sionna's `ls` (with linear interpolation) or `lmmse` on the link's grid, as a function of `received`."""
    with torch.random.fork_rng():  # importing Sionna reseeds torch
        from sionna.phy import ofdm

    grid, lower = link.grid, int(link.grid.frequencies[0]) + link.grid.subcarriers // 2
    mask = np.zeros((1, 1, 1, grid.used), np.int32)
    mask[..., grid.pilots] = 1
    resources = ofdm.ResourceGrid(
        num_ofdm_symbols=1,
        fft_size=grid.subcarriers,
        subcarrier_spacing=60e3,
        num_guard_carriers=(lower, grid.subcarriers - grid.used - lower),
        pilot_pattern=ofdm.PilotPattern(mask, grid.pilot_symbols[None, None], device="cpu"),
        device="cpu",
    )
    if name == "ls":
        estimator = ofdm.LSChannelEstimator(resources, interpolation_type="lin", device="cpu")
    else:
        delays, powers = (column.numpy() for column in link.channel.profile())
        steering = np.exp(-2j * np.pi * np.outer(grid.frequencies, delays) / grid.subcarriers)
        in_frequency = torch.from_numpy(steering * powers @ steering.conj().T).to(torch.complex64)
        in_time = torch.ones(1, 1, dtype=torch.complex64)
        estimator = ofdm.LMMSEChannelEstimator(resources, in_time, in_frequency, order="f-t", device="cpu")

    def estimate(received):
        symbols = torch.nn.functional.pad(received.symbols, (lower, grid.subcarriers - grid.used - lower))
        return estimator(symbols[:, None, None, None], received.noise_power[0, 0])[0].reshape(-1, grid.used)

    return estimate


def plain_omp(pilots, dictionary, sparsity, noise_power=None):
    """Textbook OMP for one frame: pilots (P,) ≈ dictionary (P, L) @ taps (L,)."""
    support, residual = [], pilots
    while len(support) < sparsity:
        support.append(int(np.argmax(np.abs(dictionary.conj().T @ residual))))
        gains = np.linalg.lstsq(dictionary[:, support], pilots, rcond=None)[0]
        residual = pilots - dictionary[:, support] @ gains
        if noise_power and np.vdot(residual, residual).real <= (len(pilots) - len(support)) * noise_power:
            break
    taps = np.zeros(dictionary.shape[1], complex)
    taps[support] = gains
    return taps
