"""The eleven modulations of RadioML 2016.10a.

A modulator maps (streams, samples) to complex64 (frames, samples) of unit mean power. Filtering is circular, so
the ends of a waveform are not to be used: the generator cuts frames from the middle.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fadeproof.channels.drawn import rotation
from fadeproof.core.seeds import Streams
from fadeproof.signals.constellations import pam, psk, qam

SAMPLE_RATE_HZ = 200e3
SAMPLES_PER_SYMBOL = 8
ROLL_OFF = 0.35
GAUSSIAN_BT = 0.35
AUDIO_BAND_HZ = (300.0, 5e3)
AM_DEPTH = 0.4  # RMS
FM_DEVIATION_HZ = 25e3  # RMS, so that three standard deviations make broadcast FM's 75 kHz


def root_raised_cosine(samples: int) -> Tensor:
    """The pulse's response at each DFT bin, with gain 1 in the pass band: (samples,)."""
    edge = (torch.fft.fftfreq(samples).abs() * SAMPLES_PER_SYMBOL - (1 - ROLL_OFF) / 2) / ROLL_OFF
    return torch.cos(math.pi / 2 * edge.clamp(0, 1))


def draw_symbols(constellation: Tensor, streams: Streams, samples: int) -> Tensor:
    """Equally likely symbols, enough for `samples` samples: (frames, symbols)."""
    return constellation[streams.integers(len(constellation), samples // SAMPLES_PER_SYMBOL)]


def linear(constellation: Tensor, streams: Streams, samples: int) -> Tensor:
    """Σ a[k]·p(n − 8k), with p the root-raised-cosine pulse."""
    spectrum = torch.fft.fft(draw_symbols(constellation, streams, samples)).repeat(1, SAMPLES_PER_SYMBOL)
    return torch.fft.ifft(spectrum * SAMPLES_PER_SYMBOL * root_raised_cosine(samples))


def _frequency_modulate(cycles_per_sample: Tensor) -> Tensor:
    return rotation(cycles_per_sample.double().cumsum(1))


def fsk(index: float, bt: float, streams: Streams, samples: int) -> Tensor:
    """Binary continuous-phase FSK: each bit turns the phase by ±π·index, through a Gaussian filter of this BT."""
    bits = draw_symbols(pam(2), streams, samples).repeat_interleave(SAMPLES_PER_SYMBOL, 1)
    gaussian = torch.exp(-math.log(2) / 2 * (torch.fft.fftfreq(samples) * SAMPLES_PER_SYMBOL / bt) ** 2)
    return _frequency_modulate(torch.fft.ifft(torch.fft.fft(bits) * gaussian).real * index / 2 / SAMPLES_PER_SYMBOL)


def analytic_audio(streams: Streams, samples: int) -> Tensor:
    """m + j·Hilbert(m), of unit mean power, for a message m of Gaussian noise in the audio band."""
    frequency_hz = torch.fft.fftfreq(samples, 1 / SAMPLE_RATE_HZ)
    band = ((frequency_hz >= AUDIO_BAND_HZ[0]) & (frequency_hz <= AUDIO_BAND_HZ[1])).nonzero()[:, 0]
    spectrum = torch.zeros(len(streams), samples, dtype=torch.complex64)
    spectrum[:, band] = streams.complex_normal(len(band)) / math.sqrt(len(band))
    return torch.fft.ifft(spectrum, norm="forward")


def _audio(streams: Streams, samples: int) -> Tensor:
    return analytic_audio(streams, samples).real * math.sqrt(2)


def am_dsb(streams: Streams, samples: int) -> Tensor:
    """Both sidebands and the carrier: 1 + depth·m."""
    return ((1 + AM_DEPTH * _audio(streams, samples)) / math.hypot(1, AM_DEPTH)).to(torch.complex64)


def wbfm(streams: Streams, samples: int) -> Tensor:
    """exp(j2π·deviation·∫m)."""
    return _frequency_modulate(_audio(streams, samples) * FM_DEVIATION_HZ / SAMPLE_RATE_HZ)


MODULATORS: dict[str, Callable[[Streams, int], Tensor]] = {
    "8PSK": partial(linear, psk(8)),
    "AM-DSB": am_dsb,
    "AM-SSB": analytic_audio,
    "BPSK": partial(linear, psk(2)),
    "CPFSK": partial(fsk, 0.5, math.inf),
    "GFSK": partial(fsk, 0.25, GAUSSIAN_BT),
    "PAM4": partial(linear, pam(4)),
    "QAM16": partial(linear, qam(16)),
    "QAM64": partial(linear, qam(64)),
    "QPSK": partial(linear, psk(4)),
    "WBFM": wbfm,
}
