"""Every estimator behind one interface, by name or as the user's own function."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from fadeproof.channels.paths import as_numbers
from fadeproof.core import plugins
from fadeproof.core.errors import blaming, require
from fadeproof.core.power import power
from fadeproof.core.seeds import seeded
from fadeproof.ofdm import learned, linear
from fadeproof.ofdm.data_aided import DataAided
from fadeproof.ofdm.grid import Grid
from fadeproof.ofdm.link import Link, Received
from fadeproof.ofdm.media import Truth
from fadeproof.ofdm.omp import Omp

ESTIMATORS = ("ls", "dft", "lmmse", "omp", "sdnet", "sdrnet", "data-aided", "genie", "perfect")


@dataclass(frozen=True)
class Estimator:
    """`function(received)` returns the response at the used subcarriers. Only a bound is also shown the truth."""

    name: str
    function: Callable[..., Tensor]

    @property
    def is_bound(self) -> bool:
        return self.function in (linear.genie, linear.perfect)

    def __call__(self, received: Received, truth: Truth | None = None) -> Tensor:
        if not self.is_bound:
            return self.function(received)
        require(truth, f"{self.name} is a bound: it needs the true channel, which only a simulation has.")
        return self.function(received, truth)


def as_estimator(spec: object, link: Link, device: torch.device) -> Estimator:
    """An estimator for the link, from text such as `omp:sparsity=4` or `file.py:name`, or from a function."""
    if isinstance(spec, Estimator):
        return spec
    if isinstance(spec, learned.Learned):
        return Estimator(spec.description["recipe"]["architecture"], spec)
    if not isinstance(spec, str):
        return _own(getattr(spec, "__name__", type(spec).__name__), spec)
    if plugins.is_plugin(spec):
        return _own(spec, plugins.load_plugin(spec))
    plain = (linear.ls, linear.dft, linear.lmmse, linear.genie, linear.perfect)
    table: dict[str, Callable[..., Any]] = {"omp": Omp, "data-aided": DataAided}
    table |= {function.__name__: _without_settings(function) for function in plain}
    table |= {name: functools.partial(learned.for_link, link, device, name) for name in ("sdnet", "sdrnet")}
    name, colon, settings = spec.partition(":")
    function = plugins.build("estimator", spec, {name: table[name] for name in ESTIMATORS})
    return Estimator(name.strip().lower().replace("_", "-") + colon + settings, function)


def _without_settings(function: Callable[..., Tensor]) -> Callable[[], Callable[..., Tensor]]:
    return lambda: function


def _own(name: str, function: Any) -> Estimator:
    remedy = "An estimator is a function of `received` that returns a complex array (frames, used subcarriers)."
    with blaming(f"estimator {name}", "it cannot be made", remedy):
        require(callable(function), f"it is not a function. {remedy}")
        function = function() if isinstance(function, type) else function
    # A module gets its input where its weights are. Anything else gets it on the CPU, where NumPy can read it.
    device = next(function.parameters() if isinstance(function, nn.Module) else iter(()), torch.empty(0)).device

    def checked(received: Received) -> Tensor:
        wanted = received.symbols
        # A copy, so that changing it in place cannot change what the other estimators see.
        own_copy = Received(wanted.to(device, copy=True), received.noise_power.to(device, copy=True), received.link)
        with blaming(f"estimator {name}", "it failed", remedy), seeded(name, complex(wanted[0, 0])):
            response = torch.as_tensor(function(own_copy)).detach().to(wanted)
            require(
                response.shape == wanted.shape,
                f"it returned shape {tuple(response.shape)}, not {tuple(wanted.shape)}. {remedy}",
            )
            require(response.isfinite().all(), "it returned NaN or infinity. Mend it so that it returns numbers.")
        return response

    return Estimator(name, checked)


def estimate_response(
    received: ArrayLike | Tensor,
    link: Link,
    estimator: object = "lmmse",
    *,
    noise_power: ArrayLike | Tensor,
    gain: float | None = None,
) -> Tensor:
    """Estimate the channel from your own symbols: complex64 (frames, used), in rising frequency, on their device.

    `received` is after the FFT, in rising frequency: (frames, pilots), (frames, used) or (frames, subcarriers), or
    one such row. `data-aided` needs more than the pilots. `noise_power` is per subcarrier, one number or one a frame.
    The link's channel serves as the prior. Its mean power `gain`, which only `lmmse` uses, is by default measured on
    these frames.
    """
    given = received.detach() if isinstance(received, Tensor) else as_numbers(received, "received")
    rows, pilots = _on_grid(given, link.grid), link.grid.pilots
    noise = as_numbers(noise_power, "noise_power").real.reshape(-1, 1).to(rows.device, torch.float32)
    require(
        len(noise) in (1, len(rows)) and (noise > 0).all() and noise.isfinite().all(),
        f"noise_power must be above zero: one number, or one for each of the {len(rows)} frames.",
    )
    noise, chosen = noise.expand(len(rows), 1), as_estimator(estimator, link, rows.device)
    if isinstance(chosen.function, DataAided) and len(link.grid.data):
        require(
            rows[0, link.grid.data].any(),
            f"data-aided reads the data subcarriers too. Give what arrived on all {link.grid.used} used subcarriers.",
        )
    if gain is None:
        excess = (power(rows[:, pilots]).mean() - noise.mean()).maximum(noise.mean() / 100)
        gain = float(excess) / float(power(link.grid.pilot_symbols))
    require(gain > 0, f"gain is a mean power gain above zero, not {gain}.")
    response, size = torch.empty_like(rows), link.batch_size(rows.device)
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        torch.mul(chosen(Received(rows[part] * gain**-0.5, noise[part] / gain, link)), gain**0.5, out=response[part])
    return response if given.ndim == 2 else response[0]


def _on_grid(given: Tensor, grid: Grid) -> Tensor:
    """Symbols at the pilots, the used subcarriers or all subcarriers as (frames, used), with zeros for those absent."""
    require(
        given.ndim in (1, 2) and given.numel() and given.shape[-1] in (len(grid.pilots), grid.used, grid.subcarriers),
        f"received has shape {tuple(given.shape)}, but this link has {len(grid.pilots)} pilots and {grid.used} used of "
        f"{grid.subcarriers} subcarriers. Give (frames, one of those).",
    )
    rows = torch.atleast_2d(given).to(torch.complex64)
    require(rows.sum().isfinite(), "received holds NaN or infinity. Remove those frames.")
    if rows.shape[1] == grid.used:
        return rows
    if rows.shape[1] == grid.subcarriers:
        return rows[:, grid.frequencies + grid.subcarriers // 2]
    return rows.new_zeros(len(rows), grid.used).index_copy_(1, grid.pilots.to(rows.device), rows)
