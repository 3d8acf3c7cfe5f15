"""Labelled frames: modulate, pass through the sender's own link, add noise."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from fadeproof.channels import CarrierError, CarrierPhase, Response
from fadeproof.core import progress
from fadeproof.core.errors import require
from fadeproof.core.frames import MAX_SAMPLES_IN_MEMORY, Frames, Origin, Stored
from fadeproof.core.power import from_db, scaled, unit
from fadeproof.core.seeds import Streams
from fadeproof.signals.modulators import MODULATORS, SAMPLE_RATE_HZ, SAMPLES_PER_SYMBOL

CLASSES = tuple(MODULATORS)
MAX_CLOCK_ERROR_HZ = 50.0
MAX_CARRIER_ERROR_HZ = 500.0
K_FACTOR = 4.0
PATH_DELAYS_SAMPLES = (0.0, 0.9, 1.7)
PATH_MAGNITUDES = (1.0, 0.8, 0.3)
_GUARD_SAMPLES = 64  # on each side of a frame, where circular filtering wraps round


def generate(
    count: int = 11_000, *, snr_db: Sequence[float] = range(0, 19, 2), samples: int = 128, seed: int = 0
) -> Frames:
    """Independent frames that cycle through the eleven classes and then through the values of `snr_db`.

    Each frame is a signal of exactly unit power plus CN(0, 10^(−snr_db / 10)) noise, so its label is its true SNR.
    Frame k depends only on the seed, k and its SNR.
    """
    require(count >= 1 and samples >= 8, f"ask for 1 frame or more of 8 samples or more, not {count} of {samples}.")
    require(
        count * samples <= MAX_SAMPLES_IN_MEMORY,
        f"{count:,} frames of {samples:,} samples are over the limit of {MAX_SAMPLES_IN_MEMORY:,} samples.",
    )
    levels = torch.tensor(snr_db, dtype=torch.float64).flatten()
    require(len(levels) and levels.abs().max() <= 200, "give one SNR or more, within ±200 dB.")
    index = torch.arange(count)
    labels, frame_snr_db = index % len(CLASSES), levels[index // len(CLASSES) % len(levels)]
    noise_power = from_db(-frame_snr_db)
    frames = torch.empty(count, samples, dtype=torch.complex64)
    for label, name in enumerate(CLASSES[:count]):
        for rows in index[label :: len(CLASSES)].split(max(1, 2**17 // samples)):
            streams = Streams.of(seed, "generate", rows)
            noise = scaled(streams.fork("noise").complex_normal(samples), noise_power[rows].sqrt().float())
            frames[rows] = _received(name, streams, samples) + noise
        progress.report("generating", (label + 1) / len(CLASSES[:count]))
    stored = Stored(count, samples, frames.__getitem__)
    origin = Origin(facts={"sample_rate_hz": SAMPLE_RATE_HZ})
    return Frames(
        stored, labels, CLASSES, snr_db=frame_snr_db, noise_power=noise_power, name="generated frames", origin=origin
    )


def _received(name: str, streams: Streams, samples: int) -> Tensor:
    """One class after multipath and errors of symbol timing, clock and carrier, at unit power: (frames, samples)."""
    length = 2 ** math.ceil(math.log2(samples + 2 * _GUARD_SAMPLES))
    sent = MODULATORS[name](streams.fork("message"), length)
    scattered = streams.fork("paths").complex_normal(len(PATH_MAGNITUDES)) * torch.tensor(PATH_MAGNITUDES)
    scattered[:, 0] += math.sqrt(K_FACTOR) * math.hypot(*PATH_MAGNITUDES)  # the line of sight
    delays = torch.tensor(PATH_DELAYS_SAMPLES) + SAMPLES_PER_SYMBOL * streams.fork("timing").uniform(1)
    faded = Response.of_paths(scattered, delays, length).apply(sent)
    clock_error = MAX_CLOCK_ERROR_HZ / SAMPLE_RATE_HZ * (2 * streams.fork("clock").uniform(1) - 1)
    carrier = CarrierPhase() * CarrierError(MAX_CARRIER_ERROR_HZ / SAMPLE_RATE_HZ)
    frame = _sample_at(faded, _GUARD_SAMPLES + torch.arange(samples) * (1 + clock_error.double()))
    return unit(carrier.draw(streams.fork("carrier"), samples).apply(frame)) * math.sqrt(samples)


def _sample_at(waveform: Tensor, times: Tensor) -> Tensor:
    """Values between samples, from the nearest sample and the band-limited slope there."""
    slope = torch.fft.ifft(torch.fft.fft(waveform) * 2j * math.pi * torch.fft.fftfreq(waveform.shape[1]))
    nearest = times.round().long()
    return waveform.gather(1, nearest) + slope.gather(1, nearest) * (times - nearest).float()
