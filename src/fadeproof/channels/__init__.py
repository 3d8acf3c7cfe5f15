"""Linear channels from the adversary to the receiver."""

from fadeproof.channels.catalogue import CHANNELS, as_channel
from fadeproof.channels.channel import Channel
from fadeproof.channels.drawn import Drawn, Gains, Response
from fadeproof.channels.fading import Flat, Identity, Multipath, Rayleigh, Rician
from fadeproof.channels.losses import PathLoss, Shadowing
from fadeproof.channels.measured import Measured
from fadeproof.channels.paths import Paths
from fadeproof.channels.tdl import TDL
from fadeproof.channels.timing import CarrierError, CarrierPhase, TimingOffset

__all__ = [
    "CHANNELS",
    "TDL",
    "CarrierError",
    "CarrierPhase",
    "Channel",
    "Drawn",
    "Flat",
    "Gains",
    "Identity",
    "Measured",
    "Multipath",
    "PathLoss",
    "Paths",
    "Rayleigh",
    "Response",
    "Rician",
    "Shadowing",
    "TimingOffset",
    "as_channel",
]
