"""Waveforms that lie past the linearised boundaries of R receivers: ⟨normal, w⟩ >= offset for each unit normal."""

import torch
from torch import Tensor

from fadeproof.core.power import divide, inner, norm, scaled

_RIDGE = 1e-6  # keeps the dual solvable where normals coincide or are opposed
_PIVOTS = 3  # for each receiver
_NEWTON_STEPS = 2


def nearest(normals: Tensor, offsets: Tensor) -> Tensor:
    """The λ >= 0 (R, B) for which Σ λ·normal is the shortest such w, for normals (R, B, N) and offsets (R, B).

    Murty's principal pivoting on the dual. An iterative method would stall where normals are nearly opposed.
    """
    identity = torch.eye(len(normals), dtype=torch.float64, device=normals.device)
    cosines = inner(normals[:, None], normals).movedim(-1, 0).double() + _RIDGE * identity
    needed = offsets.T.double()[..., None]
    binds = needed > 0
    for _ in range(_PIVOTS * len(normals)):
        shares = torch.linalg.solve_ex(cosines.where(binds & binds.mT, identity), needed * binds).result
        is_wrong = torch.where(binds, shares < 0, cosines @ shares < needed)
        binds = binds ^ (is_wrong & (is_wrong.cumsum(1) == 1))
    return shares[..., 0].T.clamp(min=0).to(offsets.dtype)


def deepest(normals: Tensor, offsets: Tensor, length: Tensor) -> Tensor:
    """As `nearest`, but with whatever of `length` (B,) is to spare spent on the same margin past every boundary.

    A receiver that is easily fooled would otherwise get no margin at all, and be left to the errors of the view.
    """
    margin = (length - offsets.amax(0)).clamp(min=0)  # the most that there can be
    for _ in range(_NEWTON_STEPS):
        shares = nearest(normals, offsets + margin)
        reached = norm(scaled(normals, shares).sum(0))
        margin = (margin - (reached - length) * divide(reached, shares.sum(0))).clamp(min=0)
    return nearest(normals, offsets + margin)
