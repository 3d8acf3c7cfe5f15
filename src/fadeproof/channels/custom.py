"""A user's own channel, which needs only `apply`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fadeproof.channels.channel import Channel
from fadeproof.channels.drawn import Drawn
from fadeproof.core.errors import blaming, require
from fadeproof.core.power import norm
from fadeproof.core.seeds import Streams, seeded

Apply = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class _Applied(Drawn):
    """The rows `rows` of a function over a batch shaped like `batch`."""

    function: Apply
    batch: Tensor
    rows: Tensor

    def __getitem__(self, rows: Tensor) -> "_Applied":
        return _Applied(self.function, self.batch, self.rows[rows])

    def silence(self) -> Tensor:
        return self.batch[self.rows]

    def apply(self, sent: Tensor) -> Tensor:
        if sent.ndim > 2:
            return torch.stack([self.apply(part) for part in sent])
        # The function takes its whole batch, so rows that repeat go through in separate passes.
        ordered, order = self.rows.sort(stable=True)
        turn = (torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered))[order.argsort()]
        arrived = torch.zeros_like(sent)
        for now in (turn == number for number in turn.unique()):
            passed = self.function(self.batch.index_put((self.rows[now],), sent[now])).to(sent.dtype)
            arrived = arrived.index_put((now,), passed[self.rows[now]])
        return arrived


@dataclass(frozen=True)
class Custom(Channel):
    """Adapts what a user wrote.

    A fixed channel is a linear function of complex (frames, samples), or an object whose `apply` is one. A random
    channel is a function `(streams, samples)`, or an object whose `draw` is one, that returns a fixed channel.
    """

    own: Any

    def __repr__(self) -> str:
        return getattr(self.own, "__name__", type(self.own).__name__)

    def draw(self, streams: Streams, samples: int) -> Drawn:
        with (
            blaming(f"channel {self!r}", "it failed", "It must map complex torch tensors (frames, samples) linearly."),
            seeded(int(streams.keys[0])),
        ):
            own = getattr(self.own, "draw", self.own)
            fixed = own(streams, samples) if _required_arguments(own) == 2 else own
            if isinstance(fixed, Drawn):
                return fixed
            function = fixed if isinstance(fixed, torch.nn.Module) else getattr(fixed, "apply", fixed)
            a, b = (streams.fork("linearity", k).complex_normal(samples) for k in range(2))
            function = _where_it_works(function, a)
            together, apart = function(a + 2j * b), function(a) + 2j * function(b)
            require(together.shape == a.shape, f"it turns shape {tuple(a.shape)} into {tuple(together.shape)}.")
            require(
                (norm(together - apart) <= 1e-3 * norm(together)).all(),
                "it is not linear, or changes from call to call. Add no noise, and draw random gains once, "
                "in a function (streams, samples) that returns the channel.",
            )
        return _Applied(function, torch.zeros_like(a), torch.arange(len(a), device=a.device))


def _where_it_works(function: Apply, probe: Tensor) -> Apply:
    """A function that holds tensors of its own works only on their device, but channels are drawn on both."""
    if not torch.cuda.is_available():
        return function
    try:
        function(probe)
    except RuntimeError:
        return lambda sent: function(sent.cpu() if probe.is_cuda else sent.cuda()).to(sent.device)
    return function


def _required_arguments(function: Any) -> int:
    if not callable(function):
        return 0
    parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    return sum(p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
