"""The built-in classifiers. Each maps real frames (B, 2, N) to logits (B, classes)."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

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
}
