"""Noise, and signals of kinds that a modulation classifier has seldom been taught.

Each maps (streams, samples) to complex64 (frames, samples) of about unit power.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fadeproof.channels.drawn import rotation
from fadeproof.core.seeds import Streams
from fadeproof.signals.constellations import psk

_SUBCARRIERS, _PREFIX_SAMPLES = 64, 16
_PULSE_SAMPLES, _PERIOD_SAMPLES = 4, 32


def _noise(streams: Streams, samples: int) -> Tensor:
    return streams.complex_normal(samples)


def _tone(streams: Streams, samples: int) -> Tensor:
    """A carrier anywhere in the middle half of the band."""
    frequency, start = streams.fork("carrier").uniform(2).double().split(1, 1)
    return rotation(start + (frequency - 0.5) / 2 * torch.arange(samples))


def _chirp(streams: Streams, samples: int) -> Tensor:
    """A tone that sweeps up or down by an eighth to a half of the band in one frame."""
    width, way = streams.fork("sweep").uniform(2).double().split(1, 1)
    rate = (1 + 3 * width) / 8 * (way - 0.5).sign() / samples
    return _tone(streams, samples) * rotation(rate / 2 * (torch.arange(samples) - samples / 2) ** 2)


def _ofdm(streams: Streams, samples: int) -> Tensor:
    """QPSK on the middle half of 64 subcarriers, with a cyclic prefix of 16 samples and a random start."""
    period = _SUBCARRIERS + _PREFIX_SAMPLES
    grid = psk(4)[streams.integers(4, (samples // period + 2) * _SUBCARRIERS)].unflatten(1, (-1, _SUBCARRIERS))
    symbols = torch.fft.ifft(grid * (torch.fft.fftfreq(_SUBCARRIERS).abs() < 0.25), norm="ortho") * math.sqrt(2)
    stream = torch.cat([symbols[..., -_PREFIX_SAMPLES:], symbols], 2).flatten(1)
    return stream.gather(1, streams.fork("start").integers(period) + torch.arange(samples))


def _pulses(streams: Streams, samples: int) -> Tensor:
    """A tone that is on for 4 samples in 32, as from a radar."""
    is_on = (streams.fork("start").integers(_PERIOD_SAMPLES) + torch.arange(samples)) % _PERIOD_SAMPLES < _PULSE_SAMPLES
    return _tone(streams, samples) * is_on * math.sqrt(_PERIOD_SAMPLES / _PULSE_SAMPLES)


STRANGERS: dict[str, Callable[[Streams, int], Tensor]] = {
    "noise": _noise,
    "tone": _tone,
    "chirp": _chirp,
    "ofdm": _ofdm,
    "pulses": _pulses,
}
