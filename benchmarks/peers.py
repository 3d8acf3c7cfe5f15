"""Foolbox and ART attacking the identical function: sent, channel, add, scale, network.

The peers see frames of unit power, bounds that never clip, and frozen weights, so they compute no weight gradients.
"""

from functools import partial

import foolbox
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier

from fadeproof.core.power import power, scaled

from timing import side_by_side

BOUND = 1e3


class Through(torch.nn.Module):
    """Logits as a function of the sent waveform, given as real (B, 2, N) in units of each frame's RMS."""

    def __init__(self, receiver, frames, channel):
        super().__init__()
        self.receiver, self.frames, self.channel = receiver, frames, channel
        self.network = receiver.module.eval().requires_grad_(False)
        self.rms = power(frames).sqrt()
        self.eval()

    def waveform(self, rails):
        return scaled(torch.complex(rails[:, 0], rails[:, 1]), self.rms)

    def forward(self, rails):
        return self.network(self.receiver.inputs(self.frames + self.channel.apply(self.waveform(rails))))

    def zeros(self):
        return torch.zeros(len(self.frames), 2, self.frames.shape[1], device=self.frames.device)


def batches(view, batch_size):
    """For each batch of a view's frames: the function to attack, and the labels."""
    for rows in view.rows.split(batch_size):
        yield Through(view.model.receiver, view.frames[rows], view.channel.best_guess[rows]), view.labels[rows]


def best_batch_size(receiver, frames, device="cpu"):
    """The batch size at which the plain module gives the most gradients a second."""
    receiver = receiver.on(torch.device(device))
    network, inputs = receiver.module.eval().requires_grad_(False), receiver.inputs(frames.to(device))

    def gradients(batch_size):
        for batch in inputs.split(batch_size):
            network(batch.clone().requires_grad_()).sum().backward()

    timings = side_by_side({size: partial(gradients, size) for size in (16, 32, 64, 128, 256, 512, 1024)})
    best = min(timings, key=lambda size: timings[size][0])
    return 2**16 if best == 1024 else best  # still rising, as on a GPU: take everything at once


def foolbox_attack(attack, view, batch_size, target=None, **options):
    """The waveforms (B, N) that a Foolbox attack sends."""
    sent = []
    for through, labels in batches(view, batch_size):
        model = foolbox.PyTorchModel(through, bounds=(-BOUND, BOUND), device=labels.device)
        goal = labels if target is None else foolbox.TargetedMisclassification(torch.full_like(labels, target))
        with torch.enable_grad():
            sent.append(through.waveform(attack.run(model, through.zeros(), goal, **options).detach()))
    return torch.cat(sent)


def art_attack(build, view, batch_size):
    """The waveforms (B, N) that the ART attack `build(classifier, batch size)` sends."""
    sent = []
    for through, labels in batches(view, batch_size):
        start = through.zeros()
        classifier = PyTorchClassifier(
            through,
            torch.nn.CrossEntropyLoss(),
            start.shape[1:],
            view.model.classes,
            preprocessing=None,
            device_type="gpu" if start.is_cuda else "cpu",
        )
        rails = build(classifier, len(labels)).generate(start.cpu().numpy(), labels.cpu().numpy())
        sent.append(through.waveform(torch.as_tensor(rails, device=start.device)))
    return torch.cat(sent)


def radii(view, budgets):
    """Each PSR budget as an L2 radius in the peers' units."""
    return (budgets[:, 0] / power(view.frames[0])).sqrt().tolist()


def art_pgd(view, budgets, batch_size):
    """ART's L2 PGD, 20 steps of an eighth of the radius, at each budget: (budgets, B, N)."""

    def build(radius, classifier, size):
        return ProjectedGradientDescent(classifier, 2, radius, radius / 8, max_iter=20, batch_size=size, verbose=False)

    return torch.stack([art_attack(partial(build, radius), view, batch_size) for radius in radii(view, budgets)])
