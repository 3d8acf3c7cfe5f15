"""Small receivers and data whose answers are known in closed form."""

import functools

import numpy as np
import torch
from torch import nn

import fadeproof as fp
from fadeproof.attacks.model import Model
from fadeproof.attacks.view import KnownChannel, Side, View
from fadeproof.core.power import energy, mean_spectrum
from fadeproof.core.seeds import Streams, seeded
from fadeproof.receivers.fast import gradient_copy

SAMPLES = 32
CLASSES = ("a", "b", "c", "d", "e")


def noise(frames, samples=SAMPLES, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(frames, samples, dtype=torch.complex64, generator=generator)


def rails(samples):
    return torch.view_as_real(samples).mT.contiguous()


def linear(classes=5, samples=SAMPLES, bias=True):
    """A linear classifier whose classes have weights of very different lengths."""
    with seeded("linear"):
        layer = nn.Linear(2 * samples, classes, bias=bias)
        layer.weight.data *= torch.logspace(0, 0.7, classes)[:, None]
    return nn.Sequential(nn.Flatten(), layer)


def own_labels(module, samples, classes=CLASSES, **columns):
    """Frames labelled with the module's own decisions, so that all are correct."""
    return fp.Frames(samples, module(rails(samples)).argmax(1), classes, **columns)


def least_energy(module, frames, labels, matrices):
    """The closed form for a linear classifier: min over classes k of margin_k² / ||Hᴴ(w_k − w_label)||²."""
    weight = module[1].weight.detach().double().numpy().reshape(-1, 2, frames.shape[1])
    weight, logits = weight[:, 0] + 1j * weight[:, 1], module(rails(frames)).detach().double().numpy()
    least = []
    for row, label, matrix in zip(logits, labels.tolist(), matrices, strict=True):
        others = np.arange(len(row)) != label
        slopes = (weight[others] - weight[label]) @ matrix.conj()
        least.append(((row[label] - row[others]) ** 2 / (abs(slopes) ** 2).sum(1)).min())
    return np.array(least)


def matrices(drawn):
    """Each frame's H as a dense matrix (frames, N, N), from its response to every unit impulse."""
    silence = drawn.silence()
    impulses = torch.eye(silence.shape[1])[:, None] + silence
    return drawn.apply(impulses).permute(1, 2, 0).numpy().astype(complex)


def view_of(receiver, frames, channel="none", is_exact=True):
    """The worst-case view of these complex frames, labelled by the receiver."""
    streams = Streams.of(0, "test", torch.arange(len(frames)))
    drawn = fp.channels.as_channel(channel).draw(streams, frames.shape[1])
    model = Model(receiver, gradient_copy(receiver, frames[:8], "float32"))
    side_frames = tones(64, seed=99).samples if frames.shape[1] == SAMPLES else noise(64, frames.shape[1], seed=99)
    flat = KnownChannel(fp.channels.Gains(torch.ones(64, 1) + 0j, frames.shape[1]))
    own = Streams.of(0, "side", torch.arange(64))
    reference = energy(side_frames)
    side = Side(side_frames, reference, mean_spectrum(side_frames), flat, own, side_frames, reference)
    return View(model, frames, receiver.decide(frames), energy(frames), KnownChannel(drawn), side, streams, is_exact)


def tones(count, seed=0):
    """Five classes of noisy tones with random phase."""
    labels = torch.arange(count) % len(CLASSES)
    phase = noise(count, 1, seed + 1).angle()
    samples = torch.exp(1j * (0.35 * (labels[:, None] - 2) * torch.arange(SAMPLES) + phase)) + 0.4 * noise(
        count, seed=seed
    )
    return fp.Frames(samples, labels, CLASSES, snr_db=8.0)


def small_cnn():
    return nn.Sequential(
        nn.Conv1d(2, 12, 5),
        nn.BatchNorm1d(12),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Dropout(0.1),
        nn.Flatten(),
        nn.Linear(12 * (SAMPLES - 4) // 2, 24),
        nn.ReLU(),
        nn.Linear(24, len(CLASSES)),
    )


@functools.cache
def _trained_weights():
    frames = tones(2000, seed=50)
    inputs = rails(frames.samples / frames.samples.abs().square().mean(1, keepdim=True).sqrt())
    with seeded("toy"):
        module = small_cnn()
        optimiser = torch.optim.Adam(module.parameters(), 1e-2)
        for rows in torch.randint(len(inputs), (150, 64)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(inputs[rows]), frames.labels[rows]).backward()
            optimiser.step()
    return module.state_dict()


def trained_cnn():
    """A fresh copy of a small CNN that tells the `tones` apart at unit power."""
    module = small_cnn()
    module.load_state_dict(_trained_weights())
    return module.eval()


class Wrapped(nn.Module):
    """after(inner(before(x)))."""

    def __init__(self, inner, before=lambda x: x, after=lambda z: z):
        super().__init__()
        self.inner, self.before, self.after = inner, before, after

    def forward(self, x):
        return self.after(self.inner(self.before(x)))


def worst_case(module, frames, classes=CLASSES, scale="unit-power", **options):
    """The audit of min-power alone."""
    return fp.audit(fp.Receiver(module, classes, scale), frames, **{"threats": "worst-case", "device": "cpu"} | options)


def half_db(result, threat="worst-case", attack=None):
    curve = result.curve(threat, attack)
    assert curve["bound"] == "exact"
    return curve["db_at_half"]
