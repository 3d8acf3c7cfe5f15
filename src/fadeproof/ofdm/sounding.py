"""What someone learns of a drawn channel by sounding it with one OFDM symbol."""

import math

import torch

from fadeproof.channels import Drawn, Response, as_channel
from fadeproof.core.power import energy
from fadeproof.core.seeds import Streams
from fadeproof.ofdm.estimators import as_estimator
from fadeproof.ofdm.grid import MAX_PILOTS
from fadeproof.ofdm.link import Link, Transmission
from fadeproof.ofdm.media import Truth, is_time_invariant, medium_of, parts_of, response_of

_NMSE_FRAMES = 2048


class _CircularLink(Link):
    """Delay is circular, as in a drawn channel, so a channel may be longer than the frame."""

    _rescales = False  # it meets channels that were drawn elsewhere

    def transmit(self, streams: Streams) -> Transmission:
        return self.meet(self.medium.draw(streams.fork("channel"), self.grid), streams)


def can_sound(channel: object, samples: int) -> bool:
    """Whether pilots can measure the channel: it must not change within a frame of `samples` samples."""
    return is_time_invariant(as_channel(channel), samples)


def sounding_link(channel: object, samples: int) -> Link:
    """QPSK on `samples` subcarriers, with 32 pilots, or the power of two that resolves every tap, or all there are."""
    model = as_channel(channel)
    taps = medium_of(model, samples).window.taps
    pilots = min(max(32, 2 ** math.ceil(math.log2(taps))), samples, MAX_PILOTS)
    return _CircularLink(model, subcarriers=samples, pilots=pilots)


@torch.no_grad()
def sound(channel: object, drawn: Drawn, estimator: object, pilot_snr_db: float, streams: Streams) -> Response:
    """The estimate of `drawn`, which was drawn from `channel`, on the same DFT bins and device. One stream a frame.

    The prefix covers the channel. The pilot SNR is relative to the channel's path loss, so it does not depend on the
    scale; fading and shadowing move each frame's own SNR about it, as they would at a fixed pilot power.
    """
    true = response_of(drawn)
    link = sounding_link(channel, true.shape[1])
    chosen, amplitude = as_estimator(estimator, link, true.device), parts_of(link.channel)[1]
    estimated, size = torch.empty_like(true), link.batch_size(true.device)
    for start in range(0, len(true), size):
        rows = slice(start, start + size)
        truth = Truth(true[rows, link.grid.bins] / amplitude)
        estimated[rows, link.grid.bins] = amplitude * chosen(link.meet(truth, streams[rows]).at(pilot_snr_db), truth)
    return Response(estimated, true.shape[1])


def sounding_nmse(estimator: object, pilot_snr_db: float, channel: object = "multipath", samples: int = 128) -> float:
    """The NMSE of `sound` with this estimator, over a fixed set of draws."""
    streams = Streams.of(0, "sounding", torch.arange(_NMSE_FRAMES))
    drawn = as_channel(channel).draw(streams.fork("channel"), samples)
    true = response_of(drawn).to(torch.complex128)
    return float(
        energy(sound(channel, drawn, estimator, pilot_snr_db, streams).gains - true).sum() / energy(true).sum()
    )
