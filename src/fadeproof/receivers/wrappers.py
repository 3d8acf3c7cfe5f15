"""Modules that give a deployed model the calling convention of a `Receiver`: any batch, in one tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fadeproof.core.errors import InputError, require
from fadeproof.receivers.outputs import LastSquash, first_of


@dataclass(frozen=True)
class Port:
    """An input or output as the model declares it. None stands for a free size, or an unknown shape."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: str

    def __str__(self) -> str:
        sizes = "" if self.shape is None else f" ({', '.join(str(size or 'any') for size in self.shape)})"
        return f"{self.name} {self.dtype}{sizes}"

    def takes(self, x: Tensor) -> bool:
        if x.is_complex() != ("complex" in self.dtype) or self.shape is None:
            return x.is_complex() == ("complex" in self.dtype)
        sizes = zip(self.shape[1:], x.shape[1:], strict=False)
        return x.ndim == len(self.shape) and all(size in (None, given) for size, given in sizes)

    @property
    def samples(self) -> int | None:
        """The frame length, if this is an input of I/Q with a fixed shape."""
        if self.shape is None or None in self.shape[1:]:
            return None
        sizes = sorted(size for size in self.shape[1:] if size and size > 1)
        if len(sizes) == 1:
            return sizes[0] if "complex" in self.dtype else sizes[0] // 2
        return sizes[1] if len(sizes) == 2 and sizes[0] == 2 else None


def filled(x: Tensor, size: int) -> Tensor:
    """x with its last frame repeated up to a multiple of `size`."""
    return torch.cat([x, x[-1:].expand(-len(x) % size, *x.shape[1:])]) if len(x) % size else x


class Declared(nn.Module):
    """Holds a network to its declared inputs, and feeds it batches of the size that it fixes, or of up to `most`."""

    def __init__(self, network: nn.Module, inputs: Sequence[Port], most: int | None = None) -> None:
        super().__init__()
        self.network, self.inputs, self.most = network, inputs, most
        self.fixed = inputs[0].shape[0] if inputs and inputs[0].shape else None

    def forward(self, *inputs: Tensor) -> Any:
        if self.inputs and (len(inputs) != len(self.inputs) or not all(map(Port.takes, self.inputs, inputs))):
            given = " and ".join(str(tuple(x.shape)) for x in inputs)
            raise InputError(
                f"it takes {' and '.join(map(str, self.inputs))}, not {given}. If that is not plain I/Q, pass "
                "--front-end file.py:name with a function that makes it from complex frames."
            )
        count, size = len(inputs[0]), self.fixed or self.most or len(inputs[0])
        if count == size:
            return self.network(*inputs)
        batches = zip(*(filled(x, self.fixed or 1).split(size) for x in inputs), strict=True)
        rows = [first_of(self.network(*batch)) for batch in batches]
        rows = [row.reshape(1, -1) for row in rows] if size == 1 else rows
        return (torch.cat(rows) if isinstance(rows[0], Tensor) else np.concatenate(rows))[:count]


class FrameByFrame(nn.Module):
    """Runs a network whose batch is fixed at `size` on any batch at once, through `torch.vmap`."""

    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.network, self.size = network, size

    def forward(self, *inputs: Tensor) -> Tensor:
        groups = [filled(x, self.size).unflatten(0, (-1, self.size)) for x in inputs]
        found = torch.vmap(self._one)(*groups, last=(last := LastSquash()))
        scores, logits = (rows.reshape(len(rows) * self.size, -1)[: len(inputs[0])] for rows in found)
        logits.sigmoid() if last.is_sigmoid else logits.softmax(1)  # for `unsquashed`, which cannot see inside vmap
        return scores

    def _one(self, *batch: Tensor, last: LastSquash) -> tuple[Tensor, Tensor]:
        with last:
            scores = first_of(self.network(*batch))
        return scores, last.argument if last.argument is not None and last.argument.shape == scores.shape else scores


class Twin(nn.Module):
    """A torch copy of a model: squash(network(inputs)).

    The copy of a quantised model leaves the rounding out, so it cannot agree closely. `proof` is the same with it.
    """

    def __init__(self, network: nn.Module, squash: nn.Module | None = None, proof: nn.Module | None = None) -> None:
        super().__init__()
        self.network, self.squash, self.proof = network, squash or nn.Identity(), proof

    def forward(self, *inputs: Tensor) -> Any:
        return self.squash(self.network(*inputs))


class WithFrontEnd(nn.Module):
    """network(front_end(frames)), for complex frames (B, N). A front end returns a tensor, or one for each input."""

    def __init__(self, front_end: Callable[[Tensor], Any], network: Any, names: Sequence[str] = ()) -> None:
        super().__init__()
        self.front_end, self.network, self.names = front_end, network, names

    def forward(self, frames: Tensor) -> Any:
        made = self.front_end(frames)
        if isinstance(made, Mapping):
            if not self.names:
                return self.network(**made)
            require(set(made) == set(self.names), f"its inputs are {list(self.names)}, not {list(made)}.")
            made = [made[name] for name in self.names]
        return self.network(*map(torch.as_tensor, made if isinstance(made, tuple | list) else [made]))


@dataclass(frozen=True)
class TakesNumPy:
    """A function that wants NumPy arrays."""

    function: Callable[[Any], Any]

    def __call__(self, inputs: Tensor) -> Any:
        return self.function(inputs.numpy(force=True))


@dataclass(frozen=True)
class Imported:
    """A model from another framework's file."""

    network: nn.Module
    inputs: Sequence[Port]
    output: Port | None
    facts: dict[str, Any]
    content: bytes = b""  # what identifies it, where its weights are not torch's
    twins: tuple[Twin, ...] = ()  # copies that gradients may come from, once checked
    no_twin: str = ""  # why it needs one and has none
    settings: dict[str, Any] = field(default_factory=dict)  # of its `Receiver`, where the file carries them
