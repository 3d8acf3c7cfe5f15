"""Gray-coded square QAM. A symbol is two rails, and a rail's bits are held as one small integer."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.signals.constellations import pam, qam


@dataclass(frozen=True)
class Qam:
    """Square QAM of unit mean energy."""

    name: str
    bits_per_rail: int

    @property
    def levels(self) -> Tensor:
        """The amplitudes of one rail, rising."""
        return pam(2**self.bits_per_rail).real * 0.5**0.5

    @property
    def points(self) -> Tensor:
        return qam(4**self.bits_per_rail)

    def modulate(self, bits: Tensor) -> Tensor:
        """Bits (..., 2) to complex symbols (...)."""
        by_bits = self.levels[_gray(torch.arange(2**self.bits_per_rail)).argsort()]
        return torch.view_as_complex(by_bits.to(bits.device)[bits.long()])

    def demodulate(self, received: Tensor, response: Tensor) -> Tensor:
        """Zero-forcing equalisation and the nearest symbol's bits: uint8 (..., 2)."""
        matched = torch.view_as_real(received * response.conj())
        if self.bits_per_rail == 1:
            return (matched > 0).view(torch.uint8)
        count, step = 2**self.bits_per_rail, float(self.levels.diff()[0])
        rails = matched / (step * (response * response.conj()).real)[..., None]
        return _gray(rails.nan_to_num_(0).add_(count / 2).clamp_(0, count - 1).to(torch.uint8))

    def bit_errors(self, bits: Tensor, decided: Tensor) -> Tensor:
        """How many bits differ in each frame: (frames, ...) to (frames,)."""
        wrong = (bits ^ decided).flatten(1)
        return torch.stack([(wrong >> k & 1).sum(1, dtype=torch.int32) for k in range(self.bits_per_rail)]).sum(0)


def _gray(position: Tensor) -> Tensor:
    return position ^ (position >> 1)


MODULATIONS = {scheme.name: scheme for scheme in (Qam("qpsk", 1), Qam("16-qam", 2), Qam("64-qam", 3))}
