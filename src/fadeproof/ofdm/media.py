"""A channel as the OFDM link meets it: how symbols pass through it, and its true statistics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from fadeproof.channels import CarrierPhase, Channel, Drawn, Flat, Identity, Measured, PathLoss, Rician, Shadowing
from fadeproof.channels.channel import Chain
from fadeproof.channels.custom import Custom
from fadeproof.channels.fading import Multipath
from fadeproof.channels.paths import DrawnPaths, PathChannel, Paths
from fadeproof.core.errors import require
from fadeproof.core.power import norm, squared_magnitude
from fadeproof.core.seeds import Streams
from fadeproof.ofdm.grid import Grid

_PROBE_VALUES = 2**21
_COVARIANCE_DRAWS = 2**14
_TAIL = 1e-3  # the share of power that a delay window found from responses may leave out
_HIGHEST_FLOOR = 0.03  # of the mean delay spectrum
_LOBE = 1.0  # how much of a window's edge, in resolution cells, is only the Hann taper's main lobe


@dataclass(frozen=True)
class Truth:
    """The `response` (frames, used) that each frame met, and its `paths` where the channel has any."""

    response: Tensor
    paths: DrawnPaths | None = None


@dataclass(frozen=True)
class Window:
    """The delays, in samples, between which a channel's power arrives."""

    first: float
    last: float
    sample_spaced: bool

    @property
    def taps(self) -> int:
        return math.ceil(self.last - self.first) + 1


class Medium(ABC):
    """Gains are relative to the channel's path loss. `distinct` counts its responses, if they are a finite set."""

    window: Window
    sparsity: int | None = None
    distinct: int | None = None

    @abstractmethod
    def draw(self, streams: Streams, grid: Grid) -> Truth:
        """The channel of each stream's frame."""

    @abstractmethod
    def covariance(self, grid: Grid) -> Tensor:
        """E[conj(H[pilot])·H[subcarrier]]: complex128 (pilots, used)."""


class PathMedium(Medium):
    """At most one channel of paths, times flat factors."""

    def __init__(self, paths: PathChannel | None, factors: list[Channel]) -> None:
        self.paths, self.factors = paths or Multipath(taps=1, active=1), factors
        self.is_flat = paths is None
        delays, _ = self.paths.profile()
        self.window = Window(float(delays.min()), float(delays.max()), not delays.is_floating_point())
        if isinstance(self.paths, Multipath):
            self.sparsity = self.paths.active
        if isinstance(self.paths, Paths):
            self.distinct = len(self.paths.draws.gains)

    def draw(self, streams: Streams, grid: Grid) -> Truth:
        paths = self.paths.draw_paths(streams)
        if self.is_flat:
            paths = replace(paths, gains=torch.ones_like(paths.gains))
        for position, factor in enumerate(self.factors):
            gain = response_of(factor.draw(streams.fork("factor", position), 1))
            powers = paths.mean_powers * (squared_magnitude(gain) if isinstance(factor, Shadowing) else 1)
            paths = replace(paths, gains=paths.gains * gain, mean_powers=powers)
        return Truth(paths.response(grid.subcarriers)[:, grid.bins], paths)

    def covariance(self, grid: Grid) -> Tensor:
        shadows = [part.sigma_db * math.log(10) / 10 for part in self.factors if isinstance(part, Shadowing)]
        mean_gain = math.exp(sum(sigma**2 / 2 for sigma in shadows))
        if isinstance(self.paths, Paths):  # given paths need not be uncorrelated
            draws = self.paths.draws
            return mean_gain * _covariance(
                grid, len(draws.gains), lambda rows: draws[rows].response(grid.subcarriers)[:, grid.bins]
            )
        delays, powers = self.paths.profile()
        steering = grid.steering(delays).to(torch.complex128)
        return mean_gain * (steering[:, grid.pilots].mH * powers) @ steering


class ResponseMedium(Medium):
    """Any channel that is one gain per subcarrier. `band(streams)` draws those from `first_frequency` up."""

    def __init__(
        self, band: Callable[[Streams], Tensor], first_frequency: int, subcarriers: int, distinct: int | None
    ) -> None:
        self.band, self.first_frequency, self.subcarriers, self.distinct = band, first_frequency, subcarriers, distinct

    def draw(self, streams: Streams, grid: Grid) -> Truth:
        return Truth(self.band(streams)[:, grid.frequencies - self.first_frequency])

    def covariance(self, grid: Grid) -> Tensor:
        return _covariance(
            grid, _COVARIANCE_DRAWS, lambda rows: self.draw(Streams.of(0, "covariance", rows), grid).response
        )

    @cached_property
    def window(self) -> Window:  # type: ignore[override]
        """The shortest stretch of the mean delay spectrum that holds nearly all of its power."""
        responses = self.band(Streams.of(0, "window", torch.arange(_PROBE_VALUES // (4 * self.subcarriers))))
        width, bins = responses.shape[1], 4 * self.subcarriers
        taper = torch.hann_window(width + 2, periodic=False)[1:-1]
        spectrum = squared_magnitude(torch.fft.ifft(responses * taper, bins)).double().mean(0)
        floor = (2 * spectrum.quantile(0.25)).minimum(_HIGHEST_FLOOR * spectrum.mean())  # a measurement's own noise
        spectrum = (spectrum - floor).clamp(min=0)
        before = torch.cat([spectrum.new_zeros(1), spectrum.repeat(2).cumsum(0)]) / spectrum.sum()
        lengths = torch.searchsorted(before, before[:bins] + 1 - _TAIL) - 1 - torch.arange(bins)
        start = int(lengths.argmin())
        middle = (
            (start + int(lengths[start]) / 2) / 4 + self.subcarriers / 4
        ) % self.subcarriers - self.subcarriers / 4
        half = max(0.0, int(lengths[start]) / 8 - _LOBE * self.subcarriers / width)
        return Window(middle - half, middle + half, sample_spaced=False)


def _covariance(grid: Grid, count: int, responses_at: Callable[[Tensor], Tensor]) -> Tensor:
    """The covariance over `count` responses, fetched a few at a time."""
    total = torch.zeros(len(grid.pilots), grid.used, dtype=torch.complex128)
    for rows in torch.arange(count).split(_PROBE_VALUES // (8 * grid.subcarriers)):
        responses = responses_at(rows).to(torch.complex128)
        total += responses[:, grid.pilots].mH @ responses
    return total / count


def parts_of(channel: Channel) -> tuple[list[Channel], float]:
    """The parts of a channel other than path loss, and the amplitude gain of its path loss."""
    parts = channel.parts if isinstance(channel, Chain) else (channel,)
    loss_db = sum(part.total_db for part in parts if isinstance(part, PathLoss))
    return [part for part in parts if not isinstance(part, PathLoss | Identity)], 10 ** (-loss_db / 20)


def medium_of(channel: Channel, subcarriers: int, rescales: bool = False) -> Medium:
    """The channel over `subcarriers` DFT bins. If it `rescales`, a user's own parts get a mean gain of 1."""
    parts, _ = parts_of(channel)
    selective = [part for part in parts if not _is_flat(part)]
    paths = [part for part in selective if isinstance(part, PathChannel)]
    if len(paths) == len(selective) <= 1:
        return PathMedium(next(iter(paths), None), [part for part in parts if _is_flat(part)])
    require(
        is_time_invariant(channel, subcarriers),
        f"the channel {channel!r} changes within a frame or is not a circular convolution, so it has no frequency "
        "response to estimate. Choose multipath, flat, rician, tdl-a to tdl-e, or a file of paths or responses.",
    )

    gain, probes = 1.0, Streams.of(0, "mean gain", torch.arange(_PROBE_VALUES // subcarriers))
    for part in (part for part in parts if rescales and isinstance(part, Custom)):
        gain *= float(squared_magnitude(response_of(part.draw(probes, subcarriers))).double().mean())
    require(gain > 0, f"the channel {channel!r} passes nothing.")

    def band(streams: Streams) -> Tensor:
        return torch.fft.fftshift(response_of(Chain(tuple(parts)).draw(streams, subcarriers)), -1) / gain**0.5

    given = [len(part.responses) for part in parts if isinstance(part, Measured)]
    return ResponseMedium(band, -(subcarriers // 2), subcarriers, min(given, default=None))


def measured_medium(channel: Measured) -> Medium:
    """Measured responses on their own subcarriers, with the middle of the block as the carrier."""
    # Nulls are filled only so that the delay window can be found. No grid uses them.
    band = channel.between(torch.arange(len(channel.responses)), torch.arange(channel.span)[None])
    band[:, channel.offsets] = channel.responses
    return ResponseMedium(
        lambda streams: band[channel.packets(streams)].to(streams.device),
        -(channel.span // 2),
        channel.fft_size,
        len(band),
    )


def _is_flat(channel: Channel) -> bool:
    return isinstance(channel, Flat | Shadowing | CarrierPhase) or (
        isinstance(channel, Rician) and not channel.per_sample
    )


def response_of(drawn: Drawn) -> Tensor:
    """The gain of each DFT bin, for a drawn channel that is time-invariant: (frames, samples)."""
    impulse = drawn.silence()
    impulse[:, 0] = 1
    return torch.fft.fft(drawn.apply(impulse))


def is_time_invariant(channel: Channel, samples: int) -> bool:
    """Whether the channel is one gain per DFT bin of a frame, so that pilots can measure it."""
    streams = Streams.of(0, "invariance", torch.arange(4))
    drawn, probe = channel.draw(streams, samples), streams.fork("probe").complex_normal(samples)
    arrived = drawn.apply(probe)
    return bool(
        (norm(arrived - torch.fft.ifft(response_of(drawn) * torch.fft.fft(probe))) <= 1e-4 * norm(arrived)).all()
    )


def through_paths(grid: Grid, symbols: Tensor, paths: DrawnPaths) -> Tensor:
    """The receiver's FFT window, (frames, subcarriers), for the last of `symbols` (frames, 1 or 2, used).

    y[n] = Σ gain·x(n − delay), where x(t) is the continuous-time signal of the symbols and their prefixes. A path
    between samples is x sampled that fraction early, then delayed by whole samples.
    """
    frames = torch.arange(len(symbols), device=symbols.device)
    window = symbols.new_zeros(len(symbols), grid.subcarriers)
    sent = grid.to_samples(symbols).flatten(1)
    for gain, delay in zip(paths.gains.T, paths.delay_samples.T, strict=True):
        if delay.is_floating_point():
            sent = grid.to_samples(symbols * grid.steering(delay - delay.ceil())[:, None]).flatten(1)
        shifts = sent.unfold(1, grid.subcarriers, 1)
        window.addcmul_(gain[:, None], shifts[frames, -1 - delay.ceil().long()])
    return window
