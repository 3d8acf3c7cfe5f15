"""Error and bit error rate against SNR, with every estimator on the same draws."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fadeproof.core import progress
from fadeproof.core.errors import require
from fadeproof.core.intervals import MIN_BLOCKS, Floats, percentile_interval, resample_weights, wilson
from fadeproof.core.power import energy
from fadeproof.ofdm.estimators import Estimator
from fadeproof.ofdm.link import Link

MAX_FRAMES = 10**9
_BLOCKS = 1024  # frames are summed into this many independent blocks, which the bootstrap resamples
_RARE_BURSTS = 64


@dataclass(frozen=True)
class Curve:
    """`nmse` is total error energy over total channel energy. Intervals are 95%, and None with too few frames."""

    estimator: str
    bound: bool
    seconds: float
    snr_db: list[float]
    nmse: list[float]
    nmse_low: list[float] | None
    nmse_high: list[float] | None
    ber: list[float]
    ber_low: list[float] | None
    ber_high: list[float] | None


@torch.no_grad()
def score(
    link: Link, estimators: Sequence[Estimator], snrs_db: Sequence[float], frames: int, seed: int, device: torch.device
) -> list[Curve]:
    """Send `frames` frames once, add their noise at each SNR, and estimate, equalise and decide with each estimator."""
    blocks = min(frames, _BLOCKS)
    data = link.grid.data.to(device)
    # By block: squared error and wrong bits, and what each is a share of: channel energy and bits sent.
    errors = torch.zeros(len(estimators), len(snrs_db), 2, blocks, dtype=torch.float64)
    totals, seconds, done = torch.zeros(2, blocks, dtype=torch.float64), [0.0] * len(estimators), 0
    bits_per_frame = torch.tensor(2 * link.modulation.bits_per_rail * len(data), device=device)
    for streams in link.batches(seed, "test", frames, device):
        sent, block = link.transmit(streams), torch.arange(done, done + len(streams)) % blocks
        _add(totals, block, energy(sent.truth.response), bits_per_frame)
        for level, snr_db in enumerate(snrs_db):
            received = sent.at(snr_db)
            on_data = received.symbols[:, data]
            for which, estimator in enumerate(estimators):
                start = time.perf_counter()
                response = estimator(received, sent.truth)
                if device.type == "cuda":
                    torch.cuda.synchronize(device)
                seconds[which] += time.perf_counter() - start
                decided = link.modulation.demodulate(on_data, response[:, data])
                wrong = link.modulation.bit_errors(sent.bits, decided)
                _add(errors[which, level], block, energy(response - sent.truth.response), wrong)
            progress.report("estimating", (done + len(streams) * (level + 1) / len(snrs_db)) / frames)
        done += len(streams)
    require(totals[0].sum() > 0, "the channel passed nothing in these frames. Use more frames, or another channel.")
    weights = np.concatenate(list(resample_weights(np.arange(blocks), seed))).astype(np.float64)
    curves = []
    for estimator, spent, sums in zip(estimators, seconds, errors, strict=True):
        require(sums.isfinite().all(), f"{estimator.name} gave estimates that are not finite. Check its weights.")
        shares = _shares(sums.numpy(), totals.numpy(), weights, frames)
        curves.append(Curve(estimator.name, estimator.is_bound, spent, list(snrs_db), **shares))
    return curves


def _add(sums: Tensor, block: Tensor, energies: Tensor, bits: Tensor) -> None:
    """Add each frame's two numbers to its block. On the CPU, where the order of the sum is fixed."""
    sums.index_add_(1, block, torch.stack([energies.double(), bits.expand_as(energies).double()]).cpu())


def _shares(errors: Floats, totals: Floats, weights: Floats, frames: int) -> dict[str, Any]:
    """NMSE and BER with their intervals, from `errors` (SNRs, 2, blocks) and `totals` (2, blocks)."""
    columns: dict[str, Any] = {}
    for row, name in enumerate(("nmse", "ber")):
        share = errors[:, row].sum(1) / totals[row].sum()
        resampled = weights @ errors[:, row].T / np.maximum(weights @ totals[row], np.finfo(np.float32).tiny)[:, None]
        low, high = percentile_interval(resampled)
        if name == "ber":
            # Errors come in bursts, and resampling cannot show a burst that has not occurred. So the interval is at
            # least Wilson's for as many trials as would give one error for each block that has any.
            bursts = (errors[:, row] > 0).sum(1)
            trials = np.where(bursts > 0, bursts / np.where(bursts > 0, share, 1), frames)
            rare = bursts < min(_RARE_BURSTS, frames / 2)
            least, most = wilson(share, trials)
            low, high = np.where(rare, np.minimum(low, least), low), np.where(rare, np.maximum(high, most), high)
        ends = (low.tolist(), high.tolist()) if frames >= MIN_BLOCKS else (None, None)
        columns |= {name: share.tolist(), f"{name}_low": ends[0], f"{name}_high": ends[1]}
    return columns
