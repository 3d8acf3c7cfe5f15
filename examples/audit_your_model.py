"""Audit a torch module of your own. Put your model and `fp.load("captures/")` in place of the two stand-ins."""

import torch
from torch import nn

import fadeproof as fp

# A stand-in for your model: a small CNN on (frames, 2, samples), trained here on frames of unit power.
torch.manual_seed(0)
training = fp.generate(5500, snr_db=[14, 18], seed=1)
inputs = torch.view_as_real(training.samples / training.samples.abs().square().mean(1, keepdim=True).sqrt()).mT
layers = [layer for width in (2, 32, 32) for layer in (nn.Conv1d(width, 32, 7, 2), nn.BatchNorm1d(32), nn.ReLU())]
module = nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, len(training.classes)))
optimiser = torch.optim.Adam(module.parameters(), 3e-3)
for rows in (rows for _ in range(10) for rows in torch.randperm(len(inputs)).split(64)):
    optimiser.zero_grad()
    nn.functional.cross_entropy(module(inputs[rows]), training.labels[rows]).backward()
    optimiser.step()

# A stand-in for your captures, which the model has not seen.
frames = fp.generate(512, snr_db=[14, 18], seed=2)

receiver = fp.Receiver(module, classes=training.classes, scale="unit-power")
result = fp.audit(receiver, frames, channel="multipath", threats=["worst-case", "unknown-channel", "jammer"], count=256)
print(result)
result.save("fadeproof-out/your-model")
