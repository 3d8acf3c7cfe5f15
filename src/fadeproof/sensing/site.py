"""A site: where the emitter and the sensor stand, and what each listener there receives."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fadeproof.channels import Channel, PathLoss, Shadowing, as_channel
from fadeproof.core.errors import blaming, require, whole
from fadeproof.core.frames import Frames
from fadeproof.core.power import power
from fadeproof.core.seeds import Streams
from fadeproof.signals.constellations import psk

CLASSES = NOISE, SIGNAL = "noise", "signal"
JUDGED = "judged"  # the purpose of the frames that give a figure
MAX_SAMPLES = 2**12
MAX_DRAWN_SAMPLES = 2**26
MAX_SNR_DB = 100

Position = Sequence[float]


@dataclass(frozen=True, eq=False)
class Site:
    """An emitter that is on half of the time, and a sensor that must tell when. Positions are (x, y), in any one unit.

        received = (d / d₀)^(−exponent / 2) · shadowing · fading(sent) + noise

    d₀ is the distance from the emitter to the sensor, so `snr_db` is the sensor's SNR at median shadowing, and an
    adversary whose PNR equals it transmits as strongly as the emitter. Each link draws its own shadowing and `fading`
    for each frame. The emitter sends QPSK at one sample a symbol in frames of 16, or frames drawn from `emits`.
    """

    emitter: Position = (0.0, 0.0)
    sensor: Position = (1.0, 0.0)
    _: KW_ONLY
    snr_db: float = 10.0
    exponent: float = 2.7  # of the power
    shadowing_db: float = 8.0
    fading: object = "rayleigh"  # any channel
    noise_power: float = 1.0  # per sample, at the sensor and at the adversary, in the units of the sensor's input
    samples: int | None = None
    emits: Frames | None = None  # clean frames, at any scale

    def __post_init__(self) -> None:
        object.__setattr__(self, "emitter", as_position("emitter", self.emitter))
        object.__setattr__(self, "sensor", as_position("sensor", self.sensor))
        object.__setattr__(self, "fading", as_channel(self.fading))
        require(self.emitter != self.sensor, "the emitter and the sensor stand in the same place. Move one.")
        require(abs(self.snr_db) <= MAX_SNR_DB, f"snr_db must lie within ±{MAX_SNR_DB}, not {self.snr_db}.")
        require(0 <= self.exponent <= 10, f"the exponent of path loss must lie from 0 to 10, not {self.exponent}.")
        require(0 <= self.shadowing_db <= 20, f"shadowing_db must lie from 0 to 20, not {self.shadowing_db}.")
        require(1e-18 <= self.noise_power <= 1e12, f"noise_power must lie from 1e-18 to 1e12, not {self.noise_power}.")
        require(self.emits is None or isinstance(self.emits, Frames), "give `emits` as fp.Frames(samples).")
        if self.emits is not None:
            require(len(self.emits) >= 2, f"{self.emits.name}: give at least two frames for the emitter to send.")
            require(self.samples in (None, self.emits.length), "`emits` has its own length. Leave `samples` out.")
        whole(self.length, "the number of samples in a frame", 1, MAX_SAMPLES)

    @property
    def length(self) -> int:
        """Samples per frame."""
        return self.emits.length if self.emits is not None else 16 if self.samples is None else self.samples

    def loss_db(self, start: Position, end: Position) -> float:
        """The path loss between two places, over that from the emitter to the sensor."""
        distance = math.dist(start, end) / math.dist(self.emitter, self.sensor)
        require(distance > 0, f"the adversary at {tuple(start)} stands on the emitter or the sensor. Move it.")
        return PathLoss(distance=distance, exponent=self.exponent).total_db

    def channel(self, loss_db: float) -> Channel:
        """A link with this path loss. Links that differ only in it draw the same fading and shadowing."""
        return as_channel(self.fading) * Shadowing(self.shadowing_db) * PathLoss(loss_db)

    def frames(self, count: int, seed: int = 0, at: Position | None = None) -> Frames:
        """`count` frames at the sensor, or the same transmissions as heard `at` another place. Half are noise."""
        return self.heard(
            count, seed, JUDGED, None if at is None else self.loss_db(as_position("at", at), self.emitter)
        )

    def heard(self, count: int, seed: int, purpose: str, loss_db: float | None = None) -> Frames:
        """Frames at the sensor, or at an adversary with this path loss from the emitter. Purposes share no draw."""
        index = torch.arange(whole(count, "the number of frames", 2, MAX_DRAWN_SAMPLES // self.length))
        streams, labels = Streams.of(seed, f"sensing {purpose}", index), index % 2
        listener = streams.fork("sensor" if loss_db is None else "adversary")
        received, on = listener.fork("noise").complex_normal(self.length), slice(1, None, 2)
        link = self.channel(loss_db or 0).draw(listener[on].fork("channel"), self.length)
        received[on] += 10 ** (self.snr_db / 20) * link.apply(self._sent(streams[on].fork("sent"), purpose))
        name = "the sensor's frames" if loss_db is None else "the overheard frames"
        return Frames(received * self.noise_power**0.5, labels, CLASSES, noise_power=self.noise_power, name=name)

    @cached_property
    def _waveforms(self) -> Tensor:
        assert self.emits is not None
        samples = self.emits.audible().samples
        require(len(samples) >= 2, f"{self.emits.name}: only one frame is not silent. Give at least two.")
        return samples / power(samples).mean().sqrt()

    def _sent(self, streams: Streams, purpose: str) -> Tensor:
        """Waveforms of unit mean power. Of a user's own, the odd ones are judged and the even ones learnt from."""
        if self.emits is None:
            return psk(4)[streams.integers(4, self.length)]
        pool = self._waveforms[int(purpose == JUDGED) :: 2]
        return pool[streams.integers(len(pool))[:, 0]]

    def describe(self) -> dict[str, Any]:
        """The settings, as plain values."""
        numbers = {name: float(getattr(self, name)) for name in ("snr_db", "exponent", "shadowing_db", "noise_power")}
        emits = "QPSK" if self.emits is None else self.emits.name
        places = {"emitter": list(self.emitter), "sensor": list(self.sensor)}
        return places | numbers | {"fading": repr(self.fading), "samples": self.length, "emits": emits}


def as_position(name: str, given: Any) -> tuple[float, float]:
    with blaming(name, f"{given!r} is not a position", "Give it as (x, y)."):
        x, y = map(float, given)
    require(math.isfinite(x) and math.isfinite(y), f"{name}: {given!r} is not a position. Give finite (x, y).")
    return x, y
