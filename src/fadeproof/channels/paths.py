"""Channels made of discrete paths, whose delays may fall between samples."""

import hashlib
import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fadeproof.channels.channel import Channel
from fadeproof.channels.drawn import Drawn, Response
from fadeproof.core.errors import blaming, require
from fadeproof.core.power import squared_magnitude
from fadeproof.core.seeds import Streams

MAX_DELAY_SAMPLES = 2**16
_PATHS_AT_ONCE = 8


@dataclass(frozen=True)
class DrawnPaths:
    """Complex `gains` (frames, paths). Their `delay_samples` and `mean_powers` are (frames, paths) or (1, paths)."""

    gains: Tensor
    delay_samples: Tensor
    mean_powers: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "DrawnPaths":
        delays, powers = (part[rows] if len(part) > 1 else part for part in (self.delay_samples, self.mean_powers))
        return DrawnPaths(self.gains[rows], delays, powers)

    def to(self, device: torch.device) -> "DrawnPaths":
        return DrawnPaths(self.gains.to(device), self.delay_samples.to(device), self.mean_powers.to(device))

    def response(self, samples: int) -> Tensor:
        """H[k] = Σ gain·exp(−j2π·k·delay / samples), in FFT order: (frames, samples)."""
        gains, delays = self.gains, self.delay_samples
        if not delays.is_floating_point():
            taps = gains.new_zeros(len(gains), samples).scatter_add(1, (delays % samples).expand_as(gains), gains)
            return torch.fft.fft(taps)
        pieces = zip(gains.split(_PATHS_AT_ONCE, 1), delays.split(_PATHS_AT_ONCE, 1), strict=True)
        response = gains.new_zeros(len(gains), samples)
        for some_gains, some_delays in pieces:
            response += Response.of_paths(some_gains, some_delays.squeeze(0), samples).gains
        return response


class PathChannel(Channel):
    """A channel that is drawn as paths, with a mean total power of 1. Delays of an integer type are sample-spaced."""

    @abstractmethod
    def draw_paths(self, streams: Streams) -> DrawnPaths:
        """The paths of each stream's frame."""

    @abstractmethod
    def profile(self) -> tuple[Tensor, Tensor]:
        """The power-delay profile: every delay that can occur, in samples, and the mean power at it."""

    def draw(self, streams: Streams, samples: int) -> Drawn:
        return Response(self.draw_paths(streams).response(samples), samples)


class Paths(PathChannel):
    """The user's own path gains and delays. Each frame meets one of the given draws.

    `gains` is (paths,) or (draws, paths), and the delays have that shape or are (paths,). Give `delay_samples`, or
    `delays_s` with `sample_rate_hz`. Sionna's `a` and `tau` can be passed as they are: each pair of antennas is a
    draw, at its first time step. The gains are scaled to a mean total power of 1; `loss_db` is what that took out.
    """

    def __init__(
        self,
        gains: ArrayLike | Tensor,
        delays_s: ArrayLike | Tensor | None = None,
        sample_rate_hz: float | None = None,
        *,
        delay_samples: ArrayLike | Tensor | None = None,
    ) -> None:
        require((delays_s is None) != (delay_samples is None), "give the paths either delays_s or delay_samples.")
        values = as_numbers(gains, "the path gains")
        delays = as_numbers(delay_samples if delays_s is None else delays_s, "the path delays").real
        if delays_s is not None:
            delays = delays * positive(sample_rate_hz, "sample_rate_hz", "15.36e6")
        values, delays = _by_draw(values, delays)
        require(values.isfinite().all() and delays.isfinite().all(), "the paths hold NaN or infinity. Remove those.")
        power = float(squared_magnitude(values).sum(1).mean())
        require(power > 0, "every path gain is zero. Give at least one path that arrives.")
        arrives = values != 0
        delays = delays.where(arrives.any(0) if len(delays) == 1 else arrives, 0)  # ray tracers pad with delay −1
        require(
            delays.min() >= 0 and delays.max() <= MAX_DELAY_SAMPLES,
            f"the path delays run from {delays.min():g} to {delays.max():g} samples, but must lie from 0 to "
            f"{MAX_DELAY_SAMPLES}. Check their unit and the sample rate.",
        )
        self.loss_db = -10 * math.log10(power)
        values = (values / math.sqrt(power)).to(torch.complex64)
        delays = delays.round().long() if (delays - delays.round()).abs().max() < 1e-5 else delays
        self.draws = DrawnPaths(values, delays, squared_magnitude(values))

    def __repr__(self) -> str:
        gains, delays = self.draws.gains, self.draws.delay_samples
        return f"Paths(draws={len(gains)}, paths={gains.shape[1]}, digest={digest(gains, delays)!r})"

    def draw_paths(self, streams: Streams) -> DrawnPaths:
        return self.draws[streams.integers(len(self.draws.gains))[:, 0].cpu()].to(streams.device)

    def profile(self) -> tuple[Tensor, Tensor]:
        arrives = self.draws.gains != 0
        return self.draws.delay_samples.expand_as(arrives)[arrives], self.draws.mean_powers[arrives] / len(arrives)


def _by_draw(gains: Tensor, delays: Tensor) -> tuple[Tensor, Tensor]:
    """Gains as (draws, paths) and delays as that or (1, paths)."""
    shapes = f"gains of shape {tuple(gains.shape)} and delays of shape {tuple(delays.shape)}"
    with blaming(shapes, "they do not fit", "Give both as (draws, paths), or Sionna's a and tau."):
        if gains.ndim >= 6:  # Sionna: ([batch,] rx, rx antenna, tx, tx antenna, path, time) and ([batch,] rx, tx, path)
            gains = gains[..., 0]
            delays = delays if delays.ndim == gains.ndim else delays[..., None, :, None, :]
        else:
            require(gains.ndim in (1, 2) and gains.numel(), "give the gains as (paths,) or (draws, paths).")
        require(delays.shape[-1] == gains.shape[-1], "give each path one delay.")
        gains, delays = gains.flatten(0, -2) if gains.ndim > 1 else gains[None], delays.expand_as(gains)
    delays = delays.reshape_as(gains)
    return gains, delays[:1] if (delays == delays[0]).all() else delays


def as_numbers(values: object, name: str) -> Tensor:
    """Any array of numbers as complex128, on the CPU."""
    with blaming(name, "they are not an array of numbers", "Pass a NumPy array or a tensor."):
        array = values.numpy(force=True) if isinstance(values, Tensor) else values
        return torch.from_numpy(np.array(array, np.complex128, order="C"))


def positive(value: object, name: str, example: str) -> float:
    """The value of a setting that has no default."""
    require(value is not None, f"it needs {name}. Add that setting, for example :{name}={example}")
    require(isinstance(value, int | float | np.number) and 0 < value < math.inf, f"{name} must be a positive number.")
    return float(value)  # type: ignore[arg-type]


def digest(*tensors: Tensor) -> str:
    """A short name for the contents of CPU tensors."""
    return hashlib.blake2b(b"".join(tensor.numpy().tobytes() for tensor in tensors), digest_size=6).hexdigest()
