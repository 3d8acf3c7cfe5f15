"""Randomised smoothing (Cohen, Rosenfeld and Kolter, 2019) behind a gain control, with its certificate as a PSR."""

import math
import secrets
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from fadeproof.core.errors import require
from fadeproof.core.power import norm, unit
from fadeproof.core.seeds import Streams
from fadeproof.defenses.smoothing_screen import Screen, screened_votes
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import REJECTED, Decider

ABSTAINED, ABSTAINED_NAME = -2, "(abstained)"  # the decision when the votes are too close to call
SELECTION_VOTES = 100  # that choose the class to certify
MAX_VOTES = 10**7
_BLOCK_SAMPLES = 2**20  # of noisy copies at once


@dataclass(frozen=True, eq=False)
class Smoothed:
    """decision = the class that `receiver` gives most often for levelled(frame) + noise.

    `levelled` scales a frame to unit power, unless the receiver's scale is "none". The noise is Gaussian, with a
    standard deviation of `sigma` on each of I and Q. The decision is estimated from so many `votes`, and each answer
    holds with the probability `confidence`. Unless `streams` are given, the noise is new and secret at every call, as
    it must be against an adversary.
    """

    receiver: Receiver
    sigma: float
    _: KW_ONLY
    votes: int = 1000
    confidence: float = 0.999
    rule: Decider = field(default_factory=Decider)
    screens: tuple[Screen, ...] = ()

    def __post_init__(self) -> None:
        require(
            isinstance(self.receiver, Receiver) and self.receiver.classes and self.receiver.scale,
            "smoothing needs a Receiver with its classes and scale: fp.Receiver(module, classes, scale).",
        )
        require(  # a lone sigmoid, if taken for a logit, would always vote alike and so look perfectly safe
            self.receiver.output or len(self.receiver.classes) > 2,
            'with two classes, say what the model returns: fp.Receiver(..., output="logits") or "probabilities".',
        )
        require_settings(self.sigma, self.votes, self.confidence)

    def __repr__(self) -> str:
        return f"Smoothed({self.receiver.name}, sigma={self.sigma:g}, votes={self.votes}, confidence={self.confidence})"

    @property
    def has_gain_control(self) -> bool:
        return self.receiver.scale != "none"

    def levelled(self, frames: Tensor) -> Tensor:
        return unit(frames) * frames.shape[1] ** 0.5 if self.has_gain_control else frames

    def noise(self, streams: Streams, samples: int) -> Tensor:
        return streams.complex_normal(samples) * (math.sqrt(2) * self.sigma)

    def counts(self, frames: Tensor, streams: Streams, votes: int) -> Tensor:
        """The votes on complex frames (B, N): (B, classes + 1), with rejections last.

        Classes that count as the same pool their votes in the first of them.
        """
        samples, levelled = frames.shape[1], self.levelled(frames)
        counts = frames.new_zeros(len(frames), len(self.receiver.classes) + 1, dtype=torch.int64)
        block = max(1, _BLOCK_SAMPLES // samples)
        for start in range(0, votes, block):
            copies = min(block, votes - start)
            for rows in torch.arange(len(frames), device=frames.device).split(block // copies):
                noise = self.noise(streams[rows].fork("votes", start).repeat(copies), samples)
                noisy = (noise.unflatten(0, (copies, -1)) + levelled[rows]).flatten(0, 1)
                cast = screened_votes(self.receiver, self.rule, self.screens, noisy)
                counts.index_put_((rows.repeat(copies), cast), torch.ones_like(cast), accumulate=True)
        return counts

    def decide(self, frames: Any, streams: Streams | None = None) -> Tensor:
        """Positions in the receiver's classes for complex frames (B, N); −1 rejects, and −2 abstains."""
        frames, streams = _given(frames, streams)
        return self.winner(self.counts(frames, streams, self.votes))

    def winner(self, counts: Tensor) -> Tensor:
        """The class with most votes, if a two-sided binomial test tells it from the next (Hung and Fithian, 2019)."""
        first, second = counts.topk(2).values.T.numpy(force=True)
        is_clear = torch.as_tensor(2 * special.bdtr(second, first + second, 0.5) <= 1 - self.confidence)
        top = counts.argmax(1)
        return top.masked_fill(top == counts.shape[1] - 1, REJECTED).masked_fill(~is_clear.to(top.device), ABSTAINED)

    def certify(self, frames: Any, streams: Streams | None = None) -> tuple[Tensor, Tensor]:
        """The decisions (B,), and the PSR in dB (B,) under which nothing that *arrives* changes each; −∞ for none.

        With p a lower bound on the chance of the decision's vote, no move of the levelled frame by less than
        R = σ·Φ⁻¹(p) changes it. At unit power that is a turn by θ = 2·asin(R / (2√N)), and whatever is shorter than
        sin θ times the frame turns it by less. The class is chosen and bounded on separate draws.
        """
        frames, streams = _given(frames, streams)
        chosen = self.counts(frames, streams.fork("selection"), SELECTION_VOTES).argmax(1)
        counts = self.counts(frames, streams, self.votes)
        hits = counts.gather(1, chosen[:, None])[:, 0].numpy(force=True)
        low = np.where(hits > 0, special.betaincinv(hits, self.votes - hits + 1, 1 - self.confidence), 0)
        decisions = self.winner(counts)
        # A decision that is not withheld has the most votes, so it is the chosen class wherever low > 1/2.
        radius = torch.as_tensor(self.sigma * special.ndtri(low), device=frames.device).clamp(min=0)
        radius = radius * (decisions != ABSTAINED)
        if self.has_gain_control:
            share = (2 * (radius / (2 * frames.shape[1] ** 0.5)).clamp(max=1).asin()).clamp(max=math.pi / 2).sin()
        else:
            share = radius / norm(frames)
        return decisions, 20 * share.log10()


def require_settings(sigma: float | None, votes: int, confidence: float) -> None:
    require(sigma is None or 0 < sigma < math.inf, f"--sigma must be above zero, not {sigma}.")
    require(0.5 < confidence <= 1 - 1e-12, f"--confidence lies between 0.5 and 1, such as 0.999, not {confidence}.")
    fewest = math.ceil(1 - math.log2(1 - confidence))
    require(
        isinstance(votes, int) and fewest <= votes <= MAX_VOTES,
        f"--votes must be a whole number from {fewest} to {MAX_VOTES:,} at a confidence of {confidence}, not {votes}.",
    )


def _given(frames: Any, streams: Streams | None) -> tuple[Tensor, Streams]:
    frames = torch.as_tensor(getattr(frames, "samples", frames))
    require(
        frames.is_complex() and frames.ndim == 2 and len(frames),
        f"give Frames, or complex samples of shape (frames, samples), not {frames.dtype} of {tuple(frames.shape)}.",
    )
    frames = frames.to(torch.complex64)
    require(frames.isfinite().all() and norm(frames).all(), "some frames are all zero, or hold NaN or infinity.")
    if streams is None:
        streams = Streams.of(secrets.randbits(64), "smoothing", torch.arange(len(frames), device=frames.device))
    return frames, streams
