"""From complex frames to a network's input: gain control, then layout. Both work on I/Q pairs (B, N, 2)."""

from collections.abc import Callable

import torch
from torch import Tensor

from fadeproof.core.power import divide


def _rms(pairs: Tensor, dims: tuple[int, ...]) -> Tensor:
    return torch.linalg.vector_norm(pairs, dim=dims, keepdim=True) / pairs.shape[1] ** 0.5


def _magnitudes(pairs: Tensor) -> Tensor:
    return torch.view_as_complex(pairs).abs()[..., None]


SCALES: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda pairs: pairs,
    "unit-power": lambda pairs: divide(pairs, _rms(pairs, (1, 2))),
    "unit-l1": lambda pairs: divide(pairs, _magnitudes(pairs).sum(1, keepdim=True)),
    "unit-peak": lambda pairs: divide(pairs, _magnitudes(pairs).amax(1, keepdim=True)),
    "per-rail": lambda pairs: divide(pairs, _rms(pairs, (1,))),
}

# Named by the shape of one frame. Where a model takes several equally well, the first is used.
LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "2xn": lambda pairs: pairs.mT,
    "nx2": lambda pairs: pairs,
    "1x2xn": lambda pairs: pairs.mT[:, None],
    "2xnx1": lambda pairs: pairs.mT[..., None],
    "1xnx2": lambda pairs: pairs[:, None],
    "2x1xn": lambda pairs: pairs.mT[:, :, None],
    "nx2x1": lambda pairs: pairs[..., None],
    "flat": lambda pairs: pairs.mT.flatten(1),
    "interleaved": lambda pairs: pairs.flatten(1),
    "complex": torch.view_as_complex,
}
