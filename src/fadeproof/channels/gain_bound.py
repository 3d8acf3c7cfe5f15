"""An upper bound on a drawn channel's gain. `Drawn.largest_gain` iterates from below, which no certificate may use."""

import torch
from torch import Tensor

from fadeproof.channels.drawn import Cascade, Drawn, Gains, Response
from fadeproof.core.errors import require

MAX_DENSE_SAMPLES = 2048
_DENSE_VALUES = 2**22  # in the matrices that are held at once
_ROUNDING = 1 + 1e-4  # of float32 in the channel itself


def gain_bound(drawn: Drawn) -> Tensor:
    """A number for each frame that ||H·sent|| / ||sent|| never exceeds: float64 (frames,).

    It is the spectral norm itself, except for a cascade, where it is the product of its parts' norms.
    """
    if type(drawn) in (Gains, Response):
        return drawn.largest_gain().double() * _ROUNDING
    if type(drawn) is Cascade:
        return gain_bound(drawn.first) * gain_bound(drawn.second)
    frames, samples = (silence := drawn.silence()).shape
    require(
        samples <= MAX_DENSE_SAMPLES,
        f"the gain of a channel of your own is found from its whole matrix, for frames of up to {MAX_DENSE_SAMPLES} "
        f"samples, not {samples}. Have it return fp.channels.Gains or fp.channels.Response.",
    )
    impulses, norms = torch.eye(samples, dtype=silence.dtype, device=silence.device)[:, None], []
    for rows in torch.arange(frames, device=silence.device).split(_DENSE_VALUES // samples**2):
        with torch.no_grad():  # only `apply` is asked, so a channel with a wrong gradient cannot mislead
            matrices = drawn[rows].apply(impulses.repeat(1, len(rows), 1)).transpose(0, 1)
        norms.append(torch.linalg.matrix_norm(matrices.to(torch.complex128), 2))
    return torch.cat(norms) * _ROUNDING
