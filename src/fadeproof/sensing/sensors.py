"""The sensors: a small CNN, the adversary's surrogate for any sensor, and the energy detector."""

import math
from dataclasses import replace

import torch
from scipy import special
from torch import Tensor, nn

from fadeproof.core.classes import is_noise
from fadeproof.core.devices import choose_device
from fadeproof.core.errors import require, whole
from fadeproof.core.frames import Frames
from fadeproof.core.power import energy
from fadeproof.core.seeds import Streams, seeded
from fadeproof.core.training import Schedule
from fadeproof.receivers.adapting import adapt
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.training import train_classifier
from fadeproof.sensing.site import CLASSES, NOISE, SIGNAL, Position, Site, as_position

TRAINING_FRAMES = 2**14
EPOCHS, _MOST_EPOCHS = 6, 384
CALIBRATION_FRAMES = 2**16
MAX_HIDDEN_LAYERS = 16
_FILTERS, _UNITS, _DROPOUT = 16, 64, 0.1

Device = str | torch.device | None


class SensingCnn(nn.Sequential):
    """16 filters of 1×3, `hidden_layers` dense layers of 64 with dropout, and two logits. It takes (B, 2, N).

    Energy is its cue, so there is no gain control: only one fixed gain, which brings the noise to unit power.
    """

    def __init__(self, samples: int, hidden_layers: int, noise_power: float) -> None:
        layers = [nn.Unflatten(1, (1, 2)), nn.Conv2d(1, _FILTERS, (1, 3), padding=(0, 1)), nn.ReLU(), nn.Flatten()]
        for inputs in [_FILTERS * 2 * samples] + [_UNITS] * (hidden_layers - 1):
            layers += [nn.Linear(inputs, _UNITS), nn.ReLU(), nn.Dropout(_DROPOUT)]
        super().__init__(*layers, nn.Linear(_UNITS, len(CLASSES)))
        self.gain = noise_power**-0.5

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x * self.gain)  # type: ignore[no-untyped-call]


class EnergyDetector(nn.Module):
    """`signal` where Σ|r|² is above the threshold. The logits (B, 2) of complex frames are 1 and that ratio."""

    threshold: Tensor

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.register_buffer("threshold", torch.tensor(threshold, dtype=torch.float32))

    def forward(self, received: Tensor) -> Tensor:
        ratio = energy(received) / self.threshold
        return torch.stack([torch.ones_like(ratio), ratio], 1)


def energy_detector(site: Site, false_alarm: float) -> Receiver:
    """The energy detector with this false-alarm rate. Over N samples of noise, Σ|r|² / σ² is Gamma(N, 1)."""
    require(0 < false_alarm < 1, f"false_alarm is a probability above 0 and under 1, not {false_alarm}.")
    module = EnergyDetector(site.noise_power * float(special.gammainccinv(site.length, false_alarm)))
    return Receiver(module, CLASSES, "none", layout="complex", output="logits", name="the energy detector")


def false_alarm_rate(sensor: Receiver, site: Site, seed: int, device: torch.device) -> float:
    """The share of fresh noise frames taken for a signal, with half an alarm added so that it is never zero."""
    alarms = 0
    for index in torch.arange(CALIBRATION_FRAMES, device=device).split(max(1, 2**20 // site.length)):
        noise = Streams.of(seed, "sensing calibration", index).complex_normal(site.length) * site.noise_power**0.5
        alarms += int((sensor.decide(noise) == sensor.classes.index(SIGNAL)).sum())
    return (alarms + 0.5) / (CALIBRATION_FRAMES + 1)


def as_sensor(given: Receiver, site: Site, device: torch.device) -> tuple[Receiver, list[str]]:
    """A user's sensor with its settings filled in and its two classes named noise and signal, and notes on both."""
    require(isinstance(given, Receiver), "the sensor comes first, as fp.Receiver(module, classes=['noise', 'signal']).")
    require(isinstance(site, Site), "the site comes second, as fp.sensing.Site(emitter, sensor).")
    names = [NOISE if is_noise(name) else SIGNAL for name in given.classes]
    require(
        not names or sorted(names) == list(CLASSES),
        f"{given.name}: a sensor has two classes, one of them named noise or idle, not {', '.join(given.classes)}. "
        "Give it classes=['noise', 'signal'], in the order of its outputs.",
    )
    return adapt(replace(given, classes=names, split=None), site.heard(512, 0, "probe"), device)


def train_sensor(
    site: Site,
    *,
    frames: int = TRAINING_FRAMES,
    epochs: int | None = None,
    hidden_layers: int = 1,
    seed: int = 0,
    device: Device = None,
) -> Receiver:
    """The sensing CNN, trained on this many frames of the site with their true labels."""
    heard, where = site.heard(frames, seed, "training"), choose_device(device)
    assert heard.labels is not None
    return _trained("the sensing CNN", site, heard, heard.labels.to(where), epochs, hidden_layers, seed)


def train_surrogate(
    sensor: Receiver,
    site: Site,
    adversary: Position,
    *,
    decisions: int = TRAINING_FRAMES,
    epochs: int | None = None,
    hidden_layers: int = 1,
    seed: int = 0,
    device: Device = None,
) -> Receiver:
    """The same CNN, trained on what the adversary overhears there. Its labels are the sensor's decisions."""
    sensor, _ = as_sensor(sensor, site, where := choose_device(device))
    loss_db = site.loss_db(as_position("adversary", adversary), site.emitter)
    return imitate(sensor, site, loss_db, decisions, seed, where, epochs, hidden_layers)


def imitate(
    sensor: Receiver,
    site: Site,
    loss_db: float,
    decisions: int,
    seed: int,
    device: torch.device,
    epochs: int | None = None,
    hidden_layers: int = 1,
) -> Receiver:
    """The surrogate of an adversary with this path loss from the emitter. It never sees the sensor's own frames."""
    at_sensor, overheard = (site.heard(decisions, seed, "eavesdropping", loss) for loss in (None, loss_db))
    labels = (sensor.decide(at_sensor.samples.to(device)) == sensor.classes.index(SIGNAL)).long()
    return _trained("the surrogate", site, overheard, labels, epochs, hidden_layers, seed)


def _trained(
    name: str, site: Site, heard: Frames, labels: Tensor, epochs: int | None, hidden_layers: int, seed: int
) -> Receiver:
    """A `SensingCnn` on the device of the `labels`. The first eighth of the frames picks the best epoch.

    By default few frames get more epochs, since a surrogate that is barely trained makes a sensor look safe.
    """
    epochs = min(_MOST_EPOCHS, EPOCHS * math.ceil(TRAINING_FRAMES / len(heard))) if epochs is None else epochs
    hidden_layers = whole(hidden_layers, "hidden_layers", 1, MAX_HIDDEN_LAYERS)
    schedule, frames = Schedule(whole(epochs, "epochs", 1, 10_000), 256), heard.samples.to(labels.device)
    with seeded(seed, name):  # so a surrogate never starts from its victim's weights
        module = SensingCnn(site.length, hidden_layers, site.noise_power).to(labels.device)
    receiver = Receiver(module, CLASSES, "none", layout="2xn", output="logits", name=name, samples=site.length)
    receiver, kept = receiver.batched_for(frames), -(-len(frames) // 8)
    training, validation = (frames[kept:], labels[kept:]), (frames[:kept], labels[:kept])
    train_classifier(receiver, training, validation, schedule, seed, f"training {name}")
    return receiver
