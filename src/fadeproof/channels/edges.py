"""A frame's values between and beyond its samples, for impairments that delay or stretch it.

Wrapping round or padding with zeros would put a step at the frame's edge, which no radio sees and a model would be
blamed for. So each frame is continued by linear prediction, with its own spectrum and power.
"""

import math

import torch
from torch import Tensor

from fadeproof.core.power import divide, energy, power, scaled
from fadeproof.core.seeds import Streams

HALF_WIDTH = 24  # of the interpolating filter, in samples
_KAISER_BETA = 7.0
_ORDER = 16
_FITTED_SAMPLES = 256  # the nearest to each edge
_BLOCK = 256  # of times that are interpolated by one matrix


def burg(x: Tensor, order: int) -> tuple[Tensor, Tensor]:
    """Burg's stable fit of x[n] + Σ a[k]·x[n − 1 − k] = e[n] to frames (B, N): a (B, order) and e's power (B,)."""
    ahead, behind, a, error = x[:, 1:], x[:, :-1], x[:, :0], power(x)
    for _ in range(order):
        reflection = -2 * divide(torch.linalg.vecdot(behind, ahead), energy(ahead) + energy(behind))[:, None]
        a = torch.cat([a + reflection * a.flip(1).conj(), reflection], 1)
        ahead, behind = (ahead + reflection * behind)[:, 1:], (behind + reflection.conj() * ahead)[:, :-1]
        error = error * (1 - energy(reflection)).clamp(min=0)
    return a, error


def _continuation(frames: Tensor, count: int, streams: Streams) -> Tensor:
    """`count` further samples of each frame, drawn from the autoregressive process that fits its end."""
    order = min(_ORDER, max(1, frames.shape[1] // 4))
    known = frames[:, -_FITTED_SAMPLES:].to(torch.complex128)
    a, error = burg(known, order)
    x, taps = torch.cat([known[:, -order:], scaled(streams.complex_normal(count), error.sqrt())], 1), a.flip(1)
    for n in range(count):
        x[:, order + n] -= (taps * x[:, n : order + n]).sum(1)
    return x[:, order:].to(frames.dtype)


def extended(frames: Tensor, reach: int, streams: Streams) -> Tensor:
    """Frames (B, N) with `reach` more samples on each side. A longer reach only adds to a shorter one."""
    before = _continuation(frames.flip(1), reach, streams.fork("before")).flip(1)
    return torch.cat([before, frames, _continuation(frames, reach, streams.fork("after"))], 1)


def interpolated(x: Tensor, times: Tensor) -> Tensor:
    """Σ x[k]·sinc(t − k) under a Kaiser window, for x (B, L) at rising `times` (N,) well inside it: (B, N)."""
    parts = []
    for block in times.split(_BLOCK):
        first, last = math.floor(block[0]) - HALF_WIDTH + 1, math.floor(block[-1]) + HALF_WIDTH
        lag = block - torch.arange(first, last + 1)[:, None]
        inside = (1 - (lag / HALF_WIDTH) ** 2).clamp(min=0)
        window = torch.i0(_KAISER_BETA * inside.sqrt()) / torch.i0(torch.tensor(_KAISER_BETA)) * (inside > 0)
        parts.append(x[:, first : last + 1] @ (lag.sinc() * window).to(x))
    return torch.cat(parts, 1)
