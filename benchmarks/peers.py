"""Foolbox and ART attacking the identical function: sent, channel, add, scale, network.

The peers see frames of unit power, bounds that never clip, and frozen weights, so they compute no weight gradients.
"""

import foolbox
import torch

from fadeproof.core.power import power, scaled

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


def batches(receiver, frames, labels, channel, batch_size):
    for rows in torch.arange(len(frames), device=frames.device).split(batch_size):
        yield Through(receiver, frames[rows], channel[rows]), labels[rows]


def foolbox_attack(attack, receiver, frames, labels, channel, batch_size, **options):
    """The waveforms (B, N) that a Foolbox attack sends."""
    sent = []
    for through, truth in batches(receiver, frames, labels, channel, batch_size):
        model = foolbox.PyTorchModel(through, bounds=(-BOUND, BOUND), device=frames.device)
        sent.append(through.waveform(attack.run(model, through.zeros(), truth, **options)))
    return torch.cat(sent)
