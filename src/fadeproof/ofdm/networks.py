"""SDNet and SDRNet, which refine OMP's taps as a two-channel image: real and imaginary."""

import math

import torch
from torch import Tensor, nn

from fadeproof.core.errors import require
from fadeproof.core.power import squared_magnitude

WIDTHS = {"compact": (16, 16, 16), "paper": (64, 128, 256)}
MAX_INPUT_TAPS = 512  # the dense layer grows with its square
_COLUMNS = 8
_LARGEST_INPUT = 8.0  # in noise deviations


def _normalised_layer(width: int) -> list[nn.Module]:
    return [nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]


class _Skip(nn.Sequential):
    """x + sign·layers(x)."""

    sign = 1

    def forward(self, x: Tensor) -> Tensor:
        return x.add(super().forward(x), alpha=self.sign)  # type: ignore[no-untyped-call]


class _Subtracted(_Skip):
    sign = -1


def _sdnet(width: int, rows: int) -> list[nn.Module]:
    """Five conv-BN-ReLU layers whose output is subtracted, then a dense layer."""
    noise = _Subtracted(*(layer for _ in range(5) for layer in _normalised_layer(width)))
    return [noise, nn.Flatten(), nn.Linear(width * rows * _COLUMNS, 2 * rows * _COLUMNS)]


def _sdrnet(width: int, rows: int) -> list[nn.Module]:
    """Three residual blocks of two conv-BN-ReLU layers, then a convolution."""
    blocks = [_Skip(*_normalised_layer(width), *_normalised_layer(width)) for _ in range(3)]
    return [*blocks, nn.Conv2d(width, 2, 3, padding=1)]


DENOISERS = {"sdnet": _sdnet, "sdrnet": _sdrnet}


class Refiner(nn.Module):
    """Three 3×3 convolutions, then a denoiser. It maps OMP's taps (frames, taps) to a correction of the same shape.

    Both are in units of one tap's noise deviation, so the data's scale does not matter. The input saturates, which
    bounds the correction at SNRs above those of training.
    """

    def __init__(self, architecture: str, size: str, taps: int) -> None:
        super().__init__()
        require(
            taps <= MAX_INPUT_TAPS,
            f"this channel has {taps} candidate delays, and a network takes {MAX_INPUT_TAPS}. Use another estimator.",
        )
        self.rows = math.ceil(taps / _COLUMNS)
        widths = (2, *WIDTHS[size])
        features = [layer for k in range(3) for layer in (nn.Conv2d(widths[k], widths[k + 1], 3, padding=1), nn.ReLU())]
        self.layers = nn.Sequential(*features, *DENOISERS[architecture](widths[-1], self.rows))
        for parameter in self.layers[-1].parameters():  # untrained, it leaves OMP's estimate as it is
            nn.init.zeros_(parameter)

    def forward(self, taps: Tensor) -> Tensor:
        bounded = taps * (1 + squared_magnitude(taps) / _LARGEST_INPUT**2).rsqrt()
        padded = nn.functional.pad(torch.view_as_real(bounded), (0, 0, 0, self.rows * _COLUMNS - taps.shape[1]))
        image = padded.unflatten(1, (self.rows, _COLUMNS)).permute(0, 3, 1, 2)
        real, imaginary = self.layers(image).reshape(len(taps), 2, -1)[..., : taps.shape[1]].unbind(1)
        return torch.complex(real, imaginary)
