"""95% intervals: Wilson's or the exact one for a proportion, and one paired block bootstrap for the rest."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from fadeproof.core.seeds import key_of

Floats = NDArray[np.float64]

Z_95 = 1.959963984540054
RESAMPLES = 1000
MIN_BLOCKS = 8  # with fewer, resampling gives intervals that are far too narrow


def wilson(share: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    """Wilson's score interval for a `share` observed in `trials` independent trials."""
    p, spread = np.asarray(share, float), Z_95**2 / np.asarray(trials, float)
    centre = (p + spread / 2) / (1 + spread)
    half = np.sqrt(spread * p * (1 - p) + spread**2 / 4) / (1 + spread)
    return np.clip(centre - half, 0, p), np.clip(centre + half, p, 1)


def clopper_pearson(share: Floats, trials: float) -> tuple[Floats, Floats]:
    """The exact interval for each `share` observed in `trials` independent trials, which never covers too little."""
    hits, misses = share * trials, (1 - share) * trials
    low, high = special.betaincinv(hits, misses + 1, 0.025), special.betaincinv(hits + 1, misses, 0.975)
    return np.where(hits > 0, low, 0), np.where(misses > 0, high, 1)


def resample_weights(blocks: NDArray[np.int64], seed: int) -> Iterator[NDArray[np.float32]]:
    """How often each item occurs in each bootstrap resample, in pieces of shape (resamples, items).

    Items with the same number in `blocks` are drawn together. Statistics computed from the same weights are paired.
    """
    distinct, block = np.unique(blocks, return_inverse=True)
    generator = np.random.default_rng(key_of(seed, "bootstrap"))
    count, step = len(distinct), max(1, 2**21 // len(blocks))
    for start in range(0, RESAMPLES, step):
        picks = generator.integers(count, size=(min(step, RESAMPLES - start), count))
        picks += count * np.arange(len(picks))[:, None]
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float32)[:, block]


def percentile_interval(resampled: Floats) -> tuple[Floats, Floats]:
    """The central 95% of the values along axis 0, without interpolating, so that infinities survive."""
    return np.quantile(resampled, 0.025, axis=0, method="lower"), np.quantile(resampled, 0.975, axis=0, method="higher")
