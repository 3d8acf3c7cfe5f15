"""Orthogonal matching pursuit, for all frames at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.core.errors import require, whole
from fadeproof.core.power import energy, squared_magnitude
from fadeproof.ofdm.link import Received

_DEPENDENT_BELOW = 1e-3  # the share of an atom's energy that must be new, after those chosen
_VALUES_AT_ONCE = 2**21


def pursue(pilots: Tensor, atoms: Tensor, steps: int, noise_power: Tensor | None = None) -> Tensor:
    """Sparse taps (frames, atoms) such that taps @ atoms ≈ pilots (frames, pilots). The atoms have entries of size 1.

    Each step takes the atom that correlates best with the residual and refits all those taken. It stops after
    `steps`, or with `noise_power` (frames, 1) as soon as the residual is no more than the noise would leave.
    """
    frames, count = pilots.shape
    gram = atoms @ atoms.mH
    correlation = pilots @ atoms.mH  # of the residual with each atom
    left, going = energy(pilots), torch.ones(frames, dtype=torch.bool, device=pilots.device)
    earlier_first = torch.linspace(1, 1 - 1e-4, len(atoms), device=pilots.device)  # of two delays that alias
    # Gram-Schmidt on the Gram matrix: `seen[k]` is how the k-th orthonormal direction correlates with each atom.
    seen = pilots.new_empty(steps, frames, len(atoms))
    taken: list[tuple[Tensor, Tensor, Tensor]] = []
    for step in range(steps):
        if noise_power is not None and step:
            going &= left > (count - step) * noise_power[:, 0]
            if not going.any():
                break
        best = squared_magnitude(correlation).mul_(earlier_first).max(1, keepdim=True).indices
        direction = gram[best[:, 0]]
        overlaps = seen[:step].gather(2, best.expand(step, -1, -1)).conj_physical()
        for overlap, earlier in zip(overlaps, seen, strict=False):
            direction.addcmul_(overlap, earlier, value=-1)
        new = direction.gather(1, best).real
        going &= new[:, 0] > _DEPENDENT_BELOW * count
        scale = torch.where(going[:, None], new.rsqrt(), 0)
        along = correlation.gather(1, best) * scale
        correlation.addcmul_(along, torch.mul(direction, scale, out=seen[step]), value=-1)
        left -= energy(along)
        taken.append((best, along, scale))
    taps = torch.zeros_like(correlation)
    chosen = torch.cat([best for best, _, _ in taken], 1)
    gains = pilots.new_zeros(frames, len(taken))
    for step, (_, along, scale) in reversed(list(enumerate(taken))):  # back substitution
        gains[:, step, None] = (along - (gains * seen[step].gather(1, chosen).conj()).sum(1, keepdim=True)) * scale
    return taps.scatter_add_(1, chosen, gains)


@dataclass(frozen=True)
class Omp:
    """Stops after `sparsity` taps, or on the residual. By default, at the channel's true sparsity where it has one."""

    sparsity: int | None = None
    stop: str | None = None

    def __post_init__(self) -> None:
        require(self.stop in (None, "sparsity", "residual"), f"stop is sparsity or residual, not {self.stop!r}.")

    def taps(self, received: Received) -> Tensor:
        """The gain at each of the link's candidate delays: (frames, atoms)."""
        atoms = received.link.statistics.pilot_atoms.to(received.symbols.device)
        most = min(atoms.shape)
        known = received.link.medium.sparsity
        if self.sparsity is not None:
            known = whole(self.sparsity, "omp's sparsity", 1, most, ": it cannot exceed the pilots or the taps")
        require(known or self.stop != "sparsity", "this channel has no sparsity to stop at. Give omp:sparsity=N.")
        on_residual = self.stop == "residual" or not known
        steps = min(most, (self.sparsity if on_residual else known) or most)
        if received.link.statistics.is_orthogonal and not on_residual:  # no choice affects another: keep the largest
            taps = received.at_pilots @ (atoms.mH / atoms.shape[1])
            largest = squared_magnitude(taps).topk(steps, sorted=False).indices
            return torch.zeros_like(taps).scatter_(1, largest, taps.gather(1, largest))
        size = max(1, _VALUES_AT_ONCE // (steps * len(atoms)))
        pieces = zip(received.at_pilots.split(size), received.pilot_noise_power.split(size), strict=True)
        return torch.cat([pursue(pilots, atoms, steps, noise if on_residual else None) for pilots, noise in pieces])

    def __call__(self, received: Received) -> Tensor:
        return self.taps(received) @ received.link.statistics.atoms.to(received.symbols.device)
