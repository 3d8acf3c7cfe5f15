"""Ordinary impairments of the wanted signal. Each maps (signal, level) to complex64 frames (B, N).

Below, x is a frame as it was recorded, P its power, and θ a phase that is drawn once a frame. Every level of an
impairment meets the same draws.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fadeproof.channels.drawn import rotation
from fadeproof.channels.edges import HALF_WIDTH, extended, interpolated
from fadeproof.core.errors import require
from fadeproof.core.power import energy, power, scaled, unit, with_energy
from fadeproof.core.seeds import Streams

ECHO_DELAY_SAMPLES = 4
CYCLES_PER_SAMPLE = "cycles/sample"
_TAPS_PER_SPREAD = 10  # an exponential profile has e^−10 of its power beyond this
_REACH_STEP = 64


@dataclass
class Signal:
    """A chunk of frames (B, N) to impair. `neighbours` are those of other transmitters."""

    frames: Tensor
    neighbours: Tensor
    streams: Streams
    _extended: Tensor | None = field(default=None, init=False)

    @property
    def time(self) -> Tensor:
        return torch.arange(self.frames.shape[1], dtype=torch.float64)

    def around(self, reach: int) -> Tensor:
        """The frames with `reach` more samples on each side."""
        width = self.frames.shape[1] + 2 * reach
        if self._extended is None or self._extended.shape[1] < width:
            self._extended = extended(self.frames, reach + -reach % _REACH_STEP, self.streams.fork("edges"))
        return self._extended.narrow(1, (self._extended.shape[1] - width) // 2, width)

    def at(self, times: Tensor) -> Tensor:
        """x(t) at rising times (N,), in samples."""
        reach = HALF_WIDTH + math.ceil((times - self.time).abs().max())
        return interpolated(self.around(reach), times + reach)

    def delayed(self, samples: int) -> Tensor:
        return self.around(samples)[:, : self.frames.shape[1]]

    def gain(self, purpose: str, level_db: float) -> Tensor:
        """10^(level / 20)·exp(jθ): (B, 1)."""
        return 10 ** (level_db / 20) * rotation(self.streams.fork(purpose).uniform(1))


def noise(signal: Signal, level_db: float) -> Tensor:
    """x + CN(0, P·10^(level / 10))."""
    x = signal.frames
    white = signal.streams.fork("noise").complex_normal(x.shape[1])
    return x + scaled(white, power(x).sqrt() * 10 ** (level_db / 20))


def gain(signal: Signal, level_db: float) -> Tensor:
    """x·10^(level / 20)."""
    return signal.frames * 10 ** (level_db / 20)


def carrier_offset(signal: Signal, cycles_per_sample: float) -> Tensor:
    """x[n]·exp(j2π·f·n)."""
    return signal.frames * rotation(cycles_per_sample * signal.time).to(signal.frames)


def phase(signal: Signal, degrees: float) -> Tensor:
    """x·exp(jφ)."""
    return signal.frames * rotation(torch.tensor(degrees / 360)).to(signal.frames)


def timing(signal: Signal, delay_samples: float) -> Tensor:
    """x(n − delay)."""
    return signal.at(signal.time - delay_samples)


def sample_rate(signal: Signal, ppm: float) -> Tensor:
    """x(c + (n − c) / (1 + ppm·10⁻⁶)) about the frame's middle c, as a receiver whose clock is fast takes it."""
    middle = signal.time.mean()
    return signal.at(middle + (signal.time - middle) / (1 + ppm * 1e-6))


def echo(signal: Signal, level_db: float) -> Tensor:
    """x[n] + 10^(level / 20)·exp(jθ)·x[n − 4]."""
    return signal.frames + signal.gain("echo", level_db) * signal.delayed(ECHO_DELAY_SAMPLES)


def multipath(signal: Signal, spread_samples: float) -> Tensor:
    """Σ h[k]·x[n − k], with |h[k]|² = (1 − r)·r^k: unit energy, and the RMS delay spread sqrt(r) / (1 − r).

    The taps' phases are drawn, but the first is zero, so that no spread means no change.
    """
    root = 2 * spread_samples / (1 + math.hypot(1, 2 * spread_samples))  # sqrt(r)
    count = 2 + math.ceil(_TAPS_PER_SPREAD * spread_samples)
    cycles = signal.streams.fork("multipath").uniform(count)
    taps = unit(rotation(cycles - cycles[:, :1]) * root ** torch.arange(count, device=cycles.device))
    wide, length = signal.around(count), signal.frames.shape[1]
    return torch.fft.ifft(torch.fft.fft(wide) * torch.fft.fft(taps, wide.shape[1])).narrow(1, count, length)


def dc_offset(signal: Signal, level_db: float) -> Tensor:
    """x + sqrt(P)·10^(level / 20)·exp(jθ)."""
    return signal.frames + scaled(signal.gain("dc", level_db), power(signal.frames).sqrt())


def iq_imbalance(signal: Signal, image_db: float) -> Tensor:
    """(x + ν·conj(x)) / sqrt(1 + |ν|²), with ν = 10^(image / 20)·exp(jθ): any mix of gain and phase error."""
    return (signal.frames + signal.gain("image", image_db) * signal.frames.conj()) / math.sqrt(
        1 + 10 ** (image_db / 10)
    )


def clipping(signal: Signal, headroom_db: float) -> Tensor:
    """I and Q each limited to ±sqrt(P / 2)·10^(headroom / 20)."""
    limit = (power(signal.frames) / 2).sqrt()[:, None, None] * 10 ** (headroom_db / 20)
    return torch.view_as_complex(torch.view_as_real(signal.frames).clamp(-limit, limit))


def quantisation(signal: Signal, bits: float) -> Tensor:
    """I and Q each rounded to the middle of one of 2^bits equal steps, whose full scale is the frame's peak."""
    rails, half = torch.view_as_real(signal.frames), 2 ** (bits - 1)
    step = rails.abs().amax((1, 2), keepdim=True) / half
    return torch.view_as_complex(((rails / step).floor().clamp(-half, half - 1) + 0.5) * step)


def co_channel(signal: Signal, level_db: float) -> Tensor:
    """x + another transmitter's frame at the power P·10^(level / 10) and the phase θ."""
    other = with_energy(signal.neighbours, energy(signal.frames))
    return signal.frames + signal.gain("co-channel", level_db) * other


@dataclass(frozen=True)
class Impairment:
    """`levels` and `limits` are in `unit`. `harsher` is the way in which levels get worse: up, down or both."""

    impair: Callable[[Signal, float], Tensor]
    unit: str
    meaning: str
    levels: tuple[float, ...]
    limits: tuple[float, float]
    harsher: str = "up"
    after_scaling: bool = False  # whether it acts behind the receiver's gain control
    per_unit: float = 1.0  # what `impair` takes for a level of 1

    def apply(self, signal: Signal, level: float) -> Tensor:
        return self.impair(signal, level * self.per_unit)

    def in_hertz(self, sample_rate_hz: float) -> "Impairment":
        """The same impairment, with any frequency in Hz."""
        if self.unit != CYCLES_PER_SAMPLE:
            return self
        levels, nyquist = tuple(level * sample_rate_hz for level in self.levels), sample_rate_hz / 2
        return replace(self, unit="Hz", levels=levels, limits=(-nyquist, nyquist), per_unit=1 / sample_rate_hz)

    def at(self, name: str, levels: Iterable[float] | None) -> "Impairment":
        """With these levels or its own, rising, to six digits, and with both signs where both do harm."""
        chosen, (low, high) = (
            {float(f"{level:g}") for level in (self.levels if levels is None else levels)},
            self.limits,
        )
        for level in chosen:
            require(low <= level <= high, f"{name}: levels run from {low:g} to {high:g} {self.unit}, not {level:g}.")
            require(self.unit != "bits" or level.is_integer(), f"{name}: give whole numbers of bits, not {level:g}.")
        if self.harsher == "both":
            chosen = {sign * level for level in chosen if level for sign in (-1, 1)}
        require(chosen, f"{name}: give at least one level{' other than 0' * (self.harsher == 'both')}.")
        return replace(self, levels=tuple(sorted(chosen)))


_ADDED_DB, _ANY_DB = (-35, -30, -25, -20, -15, -10, -5, 0), (-120, 60)

IMPAIRMENTS = {
    "noise": Impairment(noise, "dB", "added noise over the frame", (-30, -25, -20, -15, -10, -5, 0, 5), _ANY_DB),
    "gain": Impairment(gain, "dB", "gain error after scaling", (0.5, 1, 3, 6), (-60, 60), "both", after_scaling=True),
    "carrier-offset": Impairment(
        carrier_offset, CYCLES_PER_SAMPLE, "further carrier offset", (0.001, 0.0025, 0.01, 0.03), (-0.5, 0.5), "both"
    ),
    "phase": Impairment(phase, "degrees", "carrier phase", (15, 45, 90, 180), (-180, 180), "both"),
    "timing": Impairment(timing, "samples", "delay of the sampling", (0.25, 0.5, 2, 4), (-16, 16), "both"),
    "sample-rate": Impairment(sample_rate, "ppm", "clock error", (100, 3000, 20000, 50000), (-1e5, 1e5), "both"),
    "echo": Impairment(
        echo, "dB", "echo 4 samples late, over the frame", (-30, -25, -20, -15, -10, -6, -3, 0), _ANY_DB
    ),
    "multipath": Impairment(multipath, "samples", "RMS delay spread", (0.05, 0.1, 0.2, 0.35, 0.5, 1, 2, 3), (0, 8)),
    "dc-offset": Impairment(dc_offset, "dB", "DC over the frame", _ADDED_DB, _ANY_DB),
    "iq-imbalance": Impairment(iq_imbalance, "dB", "image over the frame", (-40, *_ADDED_DB[:-1]), (-120, 0)),
    "clipping": Impairment(clipping, "dB", "headroom over the RMS", (-9, -6, -3, 0, 2, 4, 6, 9), (-60, 60), "down"),
    "quantisation": Impairment(quantisation, "bits", "converter resolution", (1, 2, 3, 4, 5, 6, 7, 8), (1, 20), "down"),
    "co-channel": Impairment(co_channel, "dB", "another signal over the frame", _ADDED_DB, _ANY_DB),
}
