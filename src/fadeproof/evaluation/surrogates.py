"""The adversary's stand-in for a model that it does not have."""

from dataclasses import replace

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.channels.drawn import rotation
from fadeproof.core.classes import canonical, match
from fadeproof.core.errors import require
from fadeproof.core.power import energy, from_db, mean_spectrum, power, with_energy
from fadeproof.core.seeds import Streams, seeded
from fadeproof.core.training import Schedule
from fadeproof.evaluation.selfcheck import PROBE_FRAMES, checked_model
from fadeproof.evaluation.victim import Victim
from fadeproof.receivers.adapting import adapt
from fadeproof.receivers.networks import imitator
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.training import train_classifier

_SCHEDULE = Schedule(epochs=1, batch_size=64, learning_rate=1e-2, weight_decay=0.05)
_STEPS = 800  # three times as many gave no stronger attack
_PHASE_QUESTIONS = 128
_DISTURBED_SHARE = 0.85
_DISTURBANCE_DB = (-15.0, 3.0)


def given_surrogate(surrogate: Receiver, victim: Victim, precision: str) -> Model:
    """A user's model, with its outputs put in the victim's order by name."""
    surrogate, _ = adapt(surrogate, victim.side if len(victim.side) > PROBE_FRAMES else victim.judged, victim.device)
    probe = victim.judged.samples[:PROBE_FRAMES].to(victim.device)
    model, _ = checked_model(surrogate, probe, precision, victim.rule.rejects)
    classes, known = victim.receiver.classes, {canonical(name): k for k, name in enumerate(surrogate.classes)}
    match([classes[label] for label in victim.labels.unique()], surrogate.classes, surrogate.name)
    return replace(
        model, columns=torch.tensor([known.get(canonical(name), -1) for name in classes], device=victim.device)
    )


def trained_surrogate(victim: Victim, heard: Tensor, decisions: int, precision: str, seed: int) -> Model:
    """A small network trained on this many of the victim's decisions about side frames that the adversary `heard`."""
    require(len(heard), "a surrogate learns from side frames, and there are none. Give more frames than --frames.")
    receiver, device = victim.receiver, victim.device
    index = torch.arange(decisions, device=device)
    rows = index * len(heard) // decisions
    frames = victim.side.samples.to(device)[rows]
    streams = Streams.of(seed, "surrogate", index)
    disturbance = _disturbances(heard, energy(frames), streams)
    examples, asked = heard[rows] + disturbance, frames + disturbance
    # Some questions repeat their neighbour at another carrier phase, to learn whether the victim minds the phase.
    repeats = index[1 :: max(8, decisions // _PHASE_QUESTIONS)]
    phase = rotation(streams[repeats].fork("phase").uniform(1))
    examples[repeats], asked[repeats] = phase * examples[repeats - 1], phase * asked[repeats - 1]
    labels = receiver.decide(asked)
    by_chance = (labels.bincount() / decisions).square().sum()
    ignores_phase = bool((labels[repeats] == labels[repeats - 1]).float().mean() > (1 + by_chance) / 2)

    with seeded(seed, "surrogate"):
        module = imitator(len(receiver.classes)).to(device)
    # Behind no gain control the level is a cue, so the surrogate gets one fixed gain for all frames.
    scale, gain = ("none", power(heard).median().rsqrt()) if receiver.scale == "none" else ("unit-power", 1.0)
    module = torch.nn.Sequential(_Gain(float(gain)), module)
    surrogate = Receiver(module, receiver.classes, scale, layout="2xn", output="logits", name="the surrogate")
    surrogate = surrogate.batched_for(heard)
    order = torch.arange(max(decisions, _STEPS * _SCHEDULE.batch_size), device=device) % decisions
    training = examples[order], labels[order]
    train_classifier(surrogate, training, (examples, labels), _SCHEDULE, seed, "training a surrogate", ignores_phase)
    return checked_model(surrogate, heard[:: max(1, len(heard) // PROBE_FRAMES)], precision)[0]


def _disturbances(heard: Tensor, frame_energy: Tensor, streams: Streams) -> Tensor:
    """What is added to most frames before the victim is asked, to show where it changes its mind.

    Half are other side frames, a quarter shaped noise and a quarter white noise.
    """
    kind, level, is_added = streams.fork("choices").uniform(3).T
    shape = torch.where(kind[:, None] < 0.75, mean_spectrum(heard).sqrt(), 1)
    noise = torch.fft.ifft(streams.fork("noise").complex_normal(heard.shape[1]) * shape)
    added = torch.where(kind[:, None] < 0.5, heard[streams.fork("other").integers(len(heard))[:, 0]], noise)
    level_db = _DISTURBANCE_DB[0] + level * (_DISTURBANCE_DB[1] - _DISTURBANCE_DB[0])
    return with_energy(added, frame_energy * from_db(level_db) * (is_added < _DISTURBED_SHARE))


class _Gain(torch.nn.Module):
    def __init__(self, gain: float) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gain
