"""How much noise to smooth with, when the user does not say."""

import bisect
from dataclasses import replace

import torch

from fadeproof.core.frames import Frames
from fadeproof.core.power import power
from fadeproof.core.seeds import Streams
from fadeproof.defenses.smoothing import Smoothed
from fadeproof.evaluation.stressing import LOSS
from fadeproof.evaluation.victim import Victim

TUNING_FRAMES = 256
_VOTES = 15
_LADDER_DB = range(-46, 7, 2)  # of the noise, over the typical frame


def typical_power(smoothed: Smoothed, frames: Frames) -> float:
    """The median power of these frames where the noise is added."""
    return float(power(smoothed.levelled(frames.samples)).median())


def affordable_sigma(victim: Victim, frames: Frames, seed: int) -> float:
    """The most noise, in steps of 2 dB, whose majority vote costs at most five points of accuracy on these frames."""
    tuning, smoothed = replace(victim, judged=frames), Smoothed(victim.receiver, 1, rule=victim.rule)
    samples, labels = frames.samples.to(victim.device), victim.rule.group(tuning.labels)
    streams, level = Streams.of(seed, "sigma", frames.index.to(victim.device)), typical_power(smoothed, frames)
    sigmas = [float(f"{(level * 10 ** (db / 10) / 2) ** 0.5:.2g}") for db in _LADDER_DB]

    def costs_too_much(sigma: float) -> bool:
        votes = replace(smoothed, sigma=sigma).counts(samples, streams, _VOTES).argmax(1).cpu()
        return bool(tuning.correct.sum() - torch.eq(votes, labels).sum() > LOSS * len(frames))

    return sigmas[max(0, bisect.bisect_left(sigmas, True, key=costs_too_much) - 1)]
