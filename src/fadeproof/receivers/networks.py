"""The built-in classifiers. Each maps real frames (B, 2, N) to logits (B, classes)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fadeproof.core.errors import require
from fadeproof.core.training import Schedule


class ResidualUnit(nn.Module):
    """relu(x + f(x)), where f is two length-3 convolutions with batch norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv1d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Conv1d(width, width, 3, padding=1, bias=False),
            last := nn.BatchNorm1d(width),
        )
        nn.init.constant_(last.weight, 0.2)  # each unit starts near the identity

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.body(x)).relu()


def cnn1d(classes: int, samples: int = 128) -> nn.Module:
    """Six stacks of (1x1 convolution, two residual units, pool by 2) at 32 channels, dense 128."""
    width = 32
    layers: list[nn.Module] = []
    for stack in range(6):
        layers += [nn.Conv1d(width if stack else 2, width, 1), ResidualUnit(width), ResidualUnit(width)]
        if samples > 1:  # frames under 64 samples run out of length to pool
            layers.append(nn.MaxPool1d(2))
            samples //= 2
    head = [nn.Flatten(), nn.Linear(width * samples, 128), nn.ReLU(), nn.Linear(128, classes)]
    return nn.Sequential(*layers, *head)


def cnn2d(classes: int, samples: int = 128) -> nn.Module:
    """VT-CNN2 (O'Shea, Corgan and Clancy, 2016): 256 filters of 1x3, 80 of 2x3, dense 256.

    Only the dense layer has dropout. Training already varies the carrier phase, and with dropout after the
    convolutions too it is slow to learn QPSK from 8PSK.
    """
    network = nn.Sequential(
        nn.Unflatten(1, (1, 2)),
        nn.Conv2d(1, 256, (1, 3), padding=(0, 2)),
        nn.ReLU(),
        nn.Conv2d(256, 80, (2, 3), padding=(0, 2)),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(80 * (samples + 4), 256),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(256, classes),
    )
    for layer in network:  # the initial weights of the published network
        if isinstance(layer, nn.Conv2d | nn.Linear):
            (nn.init.xavier_uniform_ if isinstance(layer, nn.Conv2d) else nn.init.kaiming_normal_)(layer.weight)
            nn.init.zeros_(layer.get_parameter("bias"))
    return network


class MCLDNN(nn.Module):
    """Xu, Luo, Parr and Luo (2020): convolutions over I and Q, apart and together; two LSTMs; two dense layers."""

    def __init__(self, classes: int, samples: int = 128) -> None:
        super().__init__()
        require(samples >= 5, f"mcldnn needs frames of 5 samples or more, not {samples}.")
        self.together = nn.Conv2d(1, 50, (2, 8))
        self.in_phase, self.quadrature = nn.Conv2d(1, 50, (1, 8)), nn.Conv2d(1, 50, (1, 8))
        self.apart = nn.Conv2d(50, 50, (1, 8))
        self.fuse = nn.Conv2d(100, 100, (2, 5))
        self.memory = nn.LSTM(100, 128, num_layers=2)
        dense = [layer for _ in range(2) for layer in (nn.Linear(128, 128), nn.SELU(), nn.Dropout(0.5))]
        self.head = nn.Sequential(*dense, nn.Linear(128, classes))
        _start_as_keras_does(self)

    def forward(self, x: Tensor) -> Tensor:
        x = x.unsqueeze(1)  # (B, 1, 2, N)
        together = self.together(F.pad(x, (3, 4, 0, 1))).relu()
        i, q = F.pad(x, (7, 0)).split(1, 2)  # causal
        rails = torch.cat([self.in_phase(i), self.quadrature(q)], 2).relu()
        apart = self.apart(F.pad(rails, (3, 4))).relu()
        features = self.fuse(torch.cat([together, apart], 1)).relu()  # (B, 100, 1, N - 4)
        return self.head(self.memory(features.squeeze(2).permute(2, 0, 1))[0][-1])


class PETCGDNN(nn.Module):
    """Zhang, Luo, Xu and Luo (2021): a learnt phase is taken out; 75 filters of 2x8, 25 of 1x5; a GRU of 128."""

    def __init__(self, classes: int, samples: int = 128) -> None:
        super().__init__()
        require(samples >= 12, f"pet-cgdnn needs frames of 12 samples or more, not {samples}.")
        self.phase = nn.Linear(2 * samples, 1)
        self.features = nn.Sequential(nn.Conv1d(2, 75, 8), nn.ReLU(), nn.Conv1d(75, 25, 5), nn.ReLU())
        self.memory = nn.GRU(25, 128)
        self.head = nn.Linear(128, classes)
        _start_as_keras_does(self)
        nn.init.zeros_(self.phase.weight)  # on frames of unit power, random weights would start with a random turn

    def forward(self, x: Tensor) -> Tensor:
        phase, i, q = self.phase(x.flatten(1)), x[:, 0], x[:, 1]
        turned = torch.stack([i * phase.cos() + q * phase.sin(), q * phase.cos() - i * phase.sin()], 1)
        return self.head(self.memory(self.features(turned).permute(2, 0, 1))[0][-1])


def _start_as_keras_does(network: nn.Module) -> None:
    """Glorot weights, orthogonal recurrences, and no bias but on an LSTM's forget gate."""
    for layer in network.modules():
        for name, weight in layer.named_parameters(recurse=False):
            start = nn.init.orthogonal_ if name.startswith("weight_hh") else nn.init.xavier_uniform_
            (nn.init.zeros_ if name.startswith("bias") else start)(weight)
            if isinstance(layer, nn.LSTM) and name.startswith("bias_ih"):
                nn.init.ones_(weight.detach().chunk(4)[1])


def imitator(classes: int) -> nn.Module:
    """A small network for any frame length that learns from few examples, for use as a surrogate."""
    layers: list[nn.Module] = []
    for inputs, outputs, size, stride in ((2, 32, 9, 2), (32, 32, 5, 2), (32, 48, 3, 2), (48, 64, 3, 1)):
        layers += [nn.Conv1d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm1d(outputs), nn.SiLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, classes))


@dataclass(frozen=True)
class Architecture:
    """`build(classes, samples)`, and how it is trained by default."""

    build: Callable[[int, int], nn.Module]
    schedule: Schedule


ARCHITECTURES = {
    "cnn1d": Architecture(cnn1d, Schedule(epochs=16)),
    "cnn2d": Architecture(cnn2d, Schedule(epochs=20, learning_rate=2e-3, weight_decay=0.05)),
    "mcldnn": Architecture(MCLDNN, Schedule(epochs=16, batch_size=64, learning_rate=2e-3, max_gradient_norm=1)),
    "pet-cgdnn": Architecture(PETCGDNN, Schedule(epochs=16, learning_rate=5e-3)),
}
