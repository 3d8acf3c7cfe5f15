"""Channels by name."""

import functools
import operator
import re
from collections.abc import Callable
from pathlib import Path

from fadeproof.channels.channel import Channel
from fadeproof.channels.custom import Custom
from fadeproof.channels.fading import Flat, Identity, Multipath, Rayleigh, Rician
from fadeproof.channels.losses import PathLoss, Shadowing
from fadeproof.channels.measured import Measured
from fadeproof.channels.paths import Paths
from fadeproof.channels.tdl import PROFILES, TDL
from fadeproof.channels.timing import CarrierError, CarrierPhase, TimingOffset
from fadeproof.core import plugins
from fadeproof.core.errors import blaming, require
from fadeproof.formats.channel_files import read_channel

_FILE = re.compile(r"(.+?\.np[yz])(:.*)?", re.IGNORECASE)

CHANNELS: dict[str, Callable[..., Channel]] = {
    "none": Identity,
    "flat": Flat,
    "rayleigh": Rayleigh,
    "rician": Rician,
    "multipath": Multipath,
    **{f"tdl-{model.lower()}": functools.partial(TDL, model) for model in PROFILES},
    "path-loss": PathLoss,
    "shadowing": Shadowing,
    "timing-offset": TimingOffset,
    "carrier-phase": CarrierPhase,
    "carrier-error": CarrierError,
}


def as_channel(spec: object) -> Channel:
    """A channel from a `Channel`, a user's own, `None`, a file, or text such as `rician:k_factor=10,shadowing`."""
    if spec is None:
        return Identity()
    if isinstance(spec, Channel):
        return spec
    if isinstance(spec, Path):
        return _from_file(spec, "")
    if not isinstance(spec, str):
        return as_channel(spec()) if isinstance(spec, type) else Custom(spec)
    return functools.reduce(operator.mul, (_part(part.strip()) for part in spec.split(",")))


def _part(spec: str) -> Channel:
    if plugins.is_plugin(spec):
        return as_channel(plugins.load_plugin(spec))
    if file := _FILE.fullmatch(spec):
        return _from_file(Path(file[1]).expanduser(), file[2] or "")
    return plugins.build("channel", spec, CHANNELS)


def _from_file(path: Path, settings_text: str) -> Channel:
    """Measured responses or paths. Settings after the file's name replace those stored in it."""
    with blaming(path, "it cannot be read", "Check that it is a whole NumPy file of numbers."):
        settings = read_channel(path) | plugins.parse_settings(settings_text)[1]
    with blaming(path, "the channel does not take these settings", "Check their names and values."):
        if "columns" in settings:  # 134-159+161-186
            text = str(settings["columns"])
            require(re.fullmatch(r"\d{1,6}-\d{1,6}(\+\d{1,6}-\d{1,6})*", text), "write columns as in 134-159+161-186.")
            ranges = [tuple(map(int, part.split("-"))) for part in text.split("+")]
            settings["columns"] = [column for first, last in ranges for column in range(first, last + 1)]
        return Measured(**settings) if "responses" in settings else Paths(**settings)
