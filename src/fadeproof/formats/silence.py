"""Telling the silence between bursts from the bursts, by the power of consecutive frames."""

import numpy as np
from numpy.typing import NDArray

_FLOOR_QUANTILE = 0.01
_MIN_WIDTH_DB = 3  # of the band of powers that holds the noise floor
_SURE_GAP_DB = 20  # this far below the bursts, a floor is silence whatever it looks like
_NOISE_KURTOSIS = 1.7  # E|x|⁴ / (E|x|²)² is 2 for Gaussian noise, and 1 to 1.4 for PSK, FSK and QAM
_EXAMINED_FRAMES = 256


def silent_frames(frames: NDArray[np.complex64], power: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of these frames (F, N), in time order and of nonzero `power`, hold only the receiver's noise.

    A noise floor is a tight cluster of the lowest powers, with a valley above it and louder frames beyond. A signal
    that fades has no such valley, and a steady one does not look like noise, so both are kept whole.
    """
    nothing = np.zeros(len(frames), bool)
    if len(frames) < 2:
        return nothing
    means = frames.mean(1)
    if all(values.max() < 2 * values.min() for values in (power, power - abs(means) ** 2)):
        return nothing
    # A receiver's DC offset can be far above its noise.
    offset = means[power <= np.quantile(power, 0.1)].mean(dtype=np.complex128)
    power = (power - 2 * (means * offset.conjugate()).real + abs(offset) ** 2).clip(1e-6 * power)
    level_db = 10 * np.log10(power / np.quantile(power, _FLOOR_QUANTILE, method="lower"))
    # The power of N samples of white noise has a deviation of 4.34 / √N dB. Filtered noise varies more.
    narrowest = max(_MIN_WIDTH_DB, 6 * 4.34 / frames.shape[1] ** 0.5)
    for width_db in (narrowest, 2 * narrowest, 3 * narrowest):
        quiet, loud = level_db < width_db, level_db >= 2 * width_db
        if loud.any() and (~quiet & ~loud).sum() < quiet.sum() / 2:
            floor = np.abs(frames[_some(np.flatnonzero(quiet))] - offset) ** 2
            is_noise = np.median((floor**2).mean(1) - _NOISE_KURTOSIS * floor.mean(1) ** 2) >= 0
            is_silence = is_noise or np.median(level_db[loud]) >= _SURE_GAP_DB
            quiet = level_db < _valley_db(level_db, width_db)
            return quiet | _edges(quiet, power) if is_silence else nothing
    return nothing


def _valley_db(level_db: NDArray[np.float64], width_db: float) -> float:
    """Where the floor's upper tail ends: the level, up to twice `width_db`, at which frames stop thinning out."""
    counts, edges = np.histogram(level_db, np.arange(1, 5) * width_db / 2)
    return edges[1 + np.cumprod((counts[1:] > 0) & (counts[1:] < counts[:-1])).sum()]


def _some(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return rows[:: len(rows) // _EXAMINED_FRAMES + 1]


def _edges(quiet: NDArray[np.bool_], power: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The first and last frames of bursts that are more than half silence."""
    edges = np.zeros_like(quiet)
    edges[1:-1] = (quiet[:-2] & (2 * power[1:-1] < power[2:])) | (quiet[2:] & (2 * power[1:-1] < power[:-2]))
    return edges
