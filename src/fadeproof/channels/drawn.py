"""Drawn channels: one linear map H per frame, from what is sent to what arrives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.core.power import divide, energy, inner, norm, scaled, squared_magnitude, unit
from fadeproof.core.seeds import Streams

_ITERATIONS = 64


class Drawn(ABC):
    """H for each of `frames` frames. Waveforms are complex64 (..., frames, samples).

    The methods with a body here hold for any linear map; subclasses replace them with closed forms.
    """

    @abstractmethod
    def apply(self, sent: Tensor) -> Tensor:
        """H·sent."""

    @abstractmethod
    def __getitem__(self, rows: Tensor) -> "Drawn":
        """The channels of the frames at these positions, which may repeat."""

    @abstractmethod
    def silence(self) -> Tensor:
        """Zeros with the shape and device of the waveforms."""

    def adjoint(self, arrived: Tensor) -> Tensor:
        """Hᴴ·arrived."""
        with torch.enable_grad():
            sent = torch.zeros_like(arrived, requires_grad=True)
            return torch.autograd.grad(self.apply(sent), sent, arrived)[0]

    def solve(self, wanted: Tensor, regulariser: Tensor | float) -> Tensor:
        """(HᴴH + λ)⁻¹ Hᴴ·wanted, which minimises ||H·sent − wanted||² + λ||sent||². λ is a number or (frames,)."""
        weight = torch.as_tensor(regulariser, device=wanted.device)
        direction = residual = self.adjoint(wanted)
        sent = torch.zeros_like(residual)
        for _ in range(_ITERATIONS):  # conjugate gradients
            image = self.adjoint(self.apply(direction)) + scaled(direction, weight)
            before = energy(residual)
            step = divide(before, inner(direction, image))
            sent, residual = sent + scaled(direction, step), residual - scaled(image, step)
            direction = residual + scaled(direction, divide(energy(residual), before))
        return sent

    def largest_gain(self) -> Tensor:
        """The largest amplitude gain of each H (its spectral norm): (frames,). Iterated, it comes from below."""
        probe = self._white()
        for _ in range(4 * _ITERATIONS):
            probe = unit(self.adjoint(unit(self.apply(probe))))
        return norm(self.apply(probe))

    def mean_gain(self) -> Tensor:
        """The power gain of each H for one fixed white waveform: (frames,)."""
        return energy(self.apply(self._white()))

    def _white(self) -> Tensor:
        frames, samples = (silence := self.silence()).shape
        return unit(Streams.of(0, "probe", torch.zeros(frames, device=silence.device)).complex_normal(samples))

    def then(self, other: "Drawn") -> "Drawn":
        """This channel followed by `other`, merged into one where the two are diagonal in the same domain."""
        if isinstance(self, Gains) and isinstance(other, Gains):
            if self.is_flat or other.is_flat:
                return type(other if self.is_flat else self)(self.gains * other.gains, self.samples)
            if type(self) is type(other):
                return type(self)(self.gains * other.gains, self.samples)
        return Cascade(self, other)

    def plus(self, other: "Drawn") -> "Drawn":
        """The sum of the two channels."""
        if isinstance(self, Gains) and isinstance(other, Gains) and type(self) is type(other):
            return type(self)(self.gains + other.gains, self.samples)
        return Parallel(self, other)


@dataclass(frozen=True)
class Gains(Drawn):
    """H = diag(gains): one complex gain per sample (frames, samples), or per frame (frames, 1)."""

    gains: Tensor
    samples: int

    @property
    def is_flat(self) -> bool:
        return self.gains.shape[1] == 1

    def _times(self, factors: Tensor, x: Tensor) -> Tensor:
        return factors * x

    def __getitem__(self, rows: Tensor) -> "Gains":
        return type(self)(self.gains[rows], self.samples)

    def silence(self) -> Tensor:
        return self.gains.new_zeros(len(self.gains), self.samples)

    def apply(self, sent: Tensor) -> Tensor:
        return self._times(self.gains, sent)

    def adjoint(self, arrived: Tensor) -> Tensor:
        return self._times(self.gains.conj(), arrived)

    def solve(self, wanted: Tensor, regulariser: Tensor | float) -> Tensor:
        weight = torch.as_tensor(regulariser, device=wanted.device).reshape(-1, 1)
        return self._times(divide(self.gains.conj(), squared_magnitude(self.gains) + weight), wanted)

    def largest_gain(self) -> Tensor:
        return self.gains.abs().amax(1)


class Response(Gains):
    """H = F⁻¹·diag(gains)·F: circular convolution, with one gain per DFT bin (frames, samples)."""

    @classmethod
    def of_paths(cls, gains: Tensor, delay_samples: Tensor, samples: int) -> "Response":
        """Σ gain·exp(−j2π·f·delay) for gains (frames, paths) and delays (paths,) or (frames, paths)."""
        cycles = delay_samples[..., None].double() * torch.fft.fftfreq(samples, dtype=torch.float64).to(gains.device)
        return cls((gains[:, None] @ rotation(-cycles))[:, 0], samples)

    def _times(self, factors: Tensor, x: Tensor) -> Tensor:
        return torch.fft.ifft(factors * torch.fft.fft(x))


@dataclass(frozen=True)
class _Pair(Drawn):
    first: Drawn
    second: Drawn

    def __getitem__(self, rows: Tensor) -> "_Pair":
        return type(self)(self.first[rows], self.second[rows])

    def silence(self) -> Tensor:
        return self.first.silence()


class Cascade(_Pair):
    """H = second·first."""

    def apply(self, sent: Tensor) -> Tensor:
        return self.second.apply(self.first.apply(sent))

    def adjoint(self, arrived: Tensor) -> Tensor:
        return self.first.adjoint(self.second.adjoint(arrived))


class Parallel(_Pair):
    """H = first + second."""

    def apply(self, sent: Tensor) -> Tensor:
        return self.first.apply(sent) + self.second.apply(sent)

    def adjoint(self, arrived: Tensor) -> Tensor:
        return self.first.adjoint(arrived) + self.second.adjoint(arrived)


def rotation(cycles: Tensor) -> Tensor:
    """exp(j2π·cycles), complex64."""
    angle = (2 * torch.pi * cycles.frac()).float()
    return torch.complex(angle.cos(), angle.sin())
