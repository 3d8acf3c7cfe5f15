"""The OFDM link: bits, symbols and pilots, IFFT and prefix, the channel, noise, FFT."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fadeproof.channels import Measured, as_channel
from fadeproof.channels.paths import as_numbers
from fadeproof.core.errors import look_up, require, whole
from fadeproof.core.power import from_db, power
from fadeproof.core.seeds import Streams
from fadeproof.ofdm import grid as grids
from fadeproof.ofdm.grid import MAX_PILOTS, MAX_SUBCARRIERS, Grid
from fadeproof.ofdm.media import PathMedium, Truth, measured_medium, medium_of, parts_of, through_paths
from fadeproof.ofdm.modulation import MODULATIONS
from fadeproof.ofdm.statistics import Statistics

MAX_SNR_DB = 80  # beyond this, float32 rounding rivals the noise
_VALUES_AT_ONCE = 2**18


def checked_snr(snr_db: Tensor) -> Tensor:
    require(snr_db.numel() and snr_db.abs().max() <= MAX_SNR_DB, f"give SNRs from -{MAX_SNR_DB} to {MAX_SNR_DB} dB.")
    return snr_db


@dataclass(frozen=True)
class Received:
    """What an estimator is given: `symbols` (frames, used) after the FFT, and their `noise_power` (frames, 1)."""

    symbols: Tensor
    noise_power: Tensor
    link: "Link"

    @property
    def grid(self) -> Grid:
        return self.link.grid

    @cached_property
    def at_pilots(self) -> Tensor:
        """The least-squares estimate at the pilots, received / sent: (frames, pilots)."""
        return self.symbols[:, self.grid.pilots] * (1 / self.grid.pilot_symbols).to(self.symbols.device)

    @property
    def pilot_noise_power(self) -> Tensor:
        """The noise power in `at_pilots`: (frames, 1)."""
        return self.noise_power / float(power(self.grid.pilot_symbols))


@dataclass(frozen=True)
class Transmission:
    """The `bits` (frames, data, 2), the channel, and the `signal` and unit `noise` (frames, used) after the FFT."""

    link: "Link"
    bits: Tensor
    truth: Truth
    signal: Tensor
    noise: Tensor

    def at(self, snr_db: float | Tensor) -> Received:
        """The frames at one Es/N0, or one each (frames, 1). Estimators are told of the interference as noise."""
        snr_db = checked_snr(torch.as_tensor(snr_db, dtype=torch.float32, device=self.noise.device))
        noise_power = from_db(-snr_db).expand(len(self.noise), 1)
        symbols = self.signal + self.noise * noise_power.sqrt()
        return Received(symbols, noise_power + self.link.interference_power, self.link)


class Link:
    """One OFDM symbol per frame through `channel`. Symbols have unit energy, and path loss is left out.

    subcarriers: the FFT size; 256 by default. Measured responses bring their own subcarriers and guards.
    guard: unused subcarriers at each edge, or at the (lower, upper) edge. `null_dc` leaves the middle one out too.
    pilots: how many, or their positions among the used subcarriers. Or give `pilot_interval` for a comb.
    pilot_symbols: what is sent on the pilots, all of one magnitude; by default a fixed QPSK sequence.
    prefix: the cyclic prefix in samples; by default just enough for the channel.
    """

    _rescales = True  # so that the SNR holds at the mean gain of a user's own channel too

    def __init__(
        self,
        channel: object = "multipath",
        *,
        subcarriers: int | None = None,
        guard: int | Sequence[int] = 0,
        null_dc: bool = False,
        pilots: int | Sequence[int] | None = None,
        pilot_interval: int | None = None,
        pilot_symbols: ArrayLike | Tensor | None = None,
        prefix: int | None = None,
        modulation: str = "qpsk",
    ) -> None:
        self.channel = as_channel(channel)
        self.modulation = look_up(
            "modulation", re.sub(r"(?i)^qam-?(\d+)$|^(\d+)qam$", r"\1\2-qam", modulation), MODULATIONS
        )
        parts, _ = parts_of(self.channel)
        if subcarriers is None and len(parts) == 1 and isinstance(measured := parts[0], Measured):
            require(not guard and not null_dc, "measured responses bring their own guards. Leave those settings out.")
            subcarriers, frequencies = measured.fft_size, measured.offsets - measured.span // 2
            whole(subcarriers, "the number of measured subcarriers", 1, MAX_SUBCARRIERS)
            self.medium = measured_medium(measured)
            pilot_interval = 4 if pilots is None and pilot_interval is None else pilot_interval
        else:
            subcarriers = whole(256 if subcarriers is None else subcarriers, "subcarriers", 1, MAX_SUBCARRIERS)
            frequencies = grids.used_frequencies(subcarriers, guard, null_dc)
            self.medium = medium_of(self.channel, subcarriers, self._rescales)
        positions = self._place_pilots(subcarriers, frequencies, pilots, pilot_interval)
        window = self.medium.window
        needed = min(math.ceil(window.last - min(window.first, 0)), subcarriers)
        prefix = needed if prefix is None else whole(prefix, "prefix", 0, subcarriers)
        require(
            prefix >= needed or isinstance(self.medium, PathMedium),
            f"this channel is known only by its response, which does not tell what interference a prefix under "
            f"{needed} samples lets through. Lengthen the prefix, or give the channel as paths.",
        )
        self.grid = Grid(subcarriers, frequencies, positions, _pilot_symbols(pilot_symbols, len(positions)), prefix)
        self.statistics = Statistics(self.grid, self.medium)

    def _place_pilots(
        self, subcarriers: int, frequencies: Tensor, pilots: int | Sequence[int] | None, interval: int | None
    ) -> Tensor:
        used, taps = len(frequencies), min(self.medium.window.taps, subcarriers)
        require(
            pilots is None or interval is None,
            "the number of pilots fixes their interval, and the other way round. Give only one of the two.",
        )
        if interval is not None:
            count = math.ceil(used / whole(interval, "pilot_interval", 1, used, f": {used} subcarriers are used"))
            return grids.even_pilots(used, whole(count, "the number of pilots", 1, MAX_PILOTS), interval)
        given = torch.as_tensor(max(1, min(32, used // 2), used // 8) if pilots is None else pilots)
        if given.ndim:
            require(
                given.ndim == 1 and not given.is_floating_point() and 1 <= len(given) <= MAX_PILOTS,
                f"pilots must be a count, or a list of up to {MAX_PILOTS} whole positions.",
            )
            require(
                given[0] >= 0 and given[-1] < used and (given.diff() > 0).all(),
                f"pilot positions count the used subcarriers from the lowest, and must rise within 0 to {used - 1}.",
            )
            return given.long()
        count = whole(given.item(), "pilots", 1, min(used, MAX_PILOTS), f": {used} subcarriers are used")
        if count * subcarriers < taps * used:  # a comb this sparse would give two taps the same response
            return grids.irregular_pilots(frequencies, subcarriers, count, taps)
        return grids.even_pilots(used, count, used / count)

    def describe(self) -> dict[str, Any]:
        """The settings, as plain values."""
        grid, window = self.grid, self.medium.window
        return {
            "channel": repr(self.channel),
            "modulation": self.modulation.name,
            "subcarriers": grid.subcarriers,
            "used": grid.used,
            "pilots": grid.pilots.tolist(),
            "prefix": grid.prefix,
            "delay_samples": [window.first, window.last],
        }

    def batch_size(self, device: torch.device) -> int:
        """How many frames to work on at once: few enough to bound memory, and on a CPU to stay near its cache."""
        return _VALUES_AT_ONCE * (32 if device.type == "cuda" else 1) // self.grid.subcarriers

    def batches(self, seed: int, purpose: str, frames: int, device: torch.device) -> Iterator[Streams]:
        """The streams of `frames` frames, a batch at a time."""
        step = self.batch_size(device)
        for start in range(0, frames, step):
            yield Streams.of(seed, purpose, torch.arange(start, min(start + step, frames), device=device))

    def transmit(self, streams: Streams) -> Transmission:
        """Send random bits through a fresh channel for each stream."""
        grid, last = self.grid, self.medium.window.last
        require(
            last < grid.subcarriers or not isinstance(self.medium, PathMedium),
            f"the channel's last path is {last:g} samples late, longer than a symbol of {grid.subcarriers}. "
            "Use more subcarriers or a shorter channel.",
        )
        truth = self.medium.draw(streams.fork("channel"), grid)
        if truth.paths is None:
            return self.meet(truth, streams)
        bits, symbols = self._load(streams)
        in_turn = [self._load(streams.fork("symbol before"))[1], symbols] if last > grid.prefix else [symbols]
        signal = grid.from_samples(through_paths(grid, torch.stack(in_turn, 1), truth.paths))
        noise = grid.from_samples(streams.fork("noise").complex_normal(grid.subcarriers))
        return Transmission(self, bits, truth, signal, noise)

    def meet(self, truth: Truth, streams: Streams) -> Transmission:
        """Send random bits through given responses. With a prefix that covers the channel, each is one product."""
        bits, symbols = self._load(streams)
        noise = streams.fork("noise").complex_normal(self.grid.used)
        return Transmission(self, bits, truth, truth.response * symbols, noise)

    def _load(self, streams: Streams) -> tuple[Tensor, Tensor]:
        per_rail = 2**self.modulation.bits_per_rail
        both = streams.fork("bits").integers(per_rail**2, len(self.grid.data)).to(torch.uint8)
        bits = torch.stack([both // per_rail, both % per_rail], -1)
        return bits, self.grid.fill(self.modulation.modulate(bits))

    @cached_property
    def interference_power(self) -> float:
        """The mean power per subcarrier by which a short prefix makes what arrives differ from response × symbol."""
        if self.grid.prefix >= min(self.medium.window.last, self.grid.subcarriers):
            return 0.0
        sent = self.transmit(Streams.of(0, "interference", torch.arange(4 * _VALUES_AT_ONCE // self.grid.subcarriers)))
        return float(
            power(sent.signal - sent.truth.response * self.grid.fill(self.modulation.modulate(sent.bits))).mean()
        )


def _pilot_symbols(given: ArrayLike | Tensor | None, count: int) -> Tensor:
    if given is None:
        return grids.default_pilot_symbols(count)
    symbols = as_numbers(given, "the pilot symbols").to(torch.complex64).flatten()
    require(len(symbols) in (1, count), f"there are {count} pilots but {len(symbols)} pilot symbols. Give one each.")
    size = symbols.abs()
    require(
        size.min() > 0.99 * size.max(),
        "the pilot symbols must share one magnitude above zero, so that every pilot is equally noisy.",
    )
    return symbols.expand(count)
