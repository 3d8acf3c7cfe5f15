"""Channels by name."""

import functools
import operator
from collections.abc import Callable

from fadeproof.channels.channel import Channel
from fadeproof.channels.custom import Custom
from fadeproof.channels.fading import Flat, Identity, Multipath, Rayleigh, Rician
from fadeproof.channels.losses import PathLoss, Shadowing
from fadeproof.channels.timing import CarrierError, CarrierPhase, TimingOffset
from fadeproof.core import plugins

CHANNELS: dict[str, Callable[..., Channel]] = {
    "none": Identity,
    "flat": Flat,
    "rayleigh": Rayleigh,
    "rician": Rician,
    "multipath": Multipath,
    "path-loss": PathLoss,
    "shadowing": Shadowing,
    "timing-offset": TimingOffset,
    "carrier-phase": CarrierPhase,
    "carrier-error": CarrierError,
}


def as_channel(spec: object) -> Channel:
    """A channel from a `Channel`, a user's own, `None`, or text such as `rician:k_factor=10,shadowing`."""
    if spec is None:
        return Identity()
    if isinstance(spec, Channel):
        return spec
    if not isinstance(spec, str):
        return as_channel(spec()) if isinstance(spec, type) else Custom(spec)
    parts = [
        as_channel(plugins.load_plugin(part)) if plugins.is_plugin(part) else plugins.build("channel", part, CHANNELS)
        for part in map(str.strip, spec.split(","))
    ]
    return functools.reduce(operator.mul, parts)
