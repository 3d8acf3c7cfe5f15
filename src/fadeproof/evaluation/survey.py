"""What a set of frames holds, and what in it would flatter a classifier."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.core.classes import is_modulation
from fadeproof.core.frames import Frames
from fadeproof.core.power import mean_spectrum, power, to_db
from fadeproof.core.runs import overlap_reach, sample_evenly

SPECTRUM_BINS = 32
_MEASURED_SAMPLES = 2**21
_SPECTRUM_FLOOR = 1e-10
_MIN_GIVEAWAY = 0.1  # of the way from chance to perfect
_MIN_GIVEAWAY_DB = 1  # between the loudest class and the quietest


def survey(frames: Frames) -> dict[str, Any]:
    """Counts are exact. Power and spectrum are measured on an even sample of a large set."""
    if frames.origin.named_by_files and len(frames.classes) == 1 and not is_modulation(frames.classes[0]):
        frames = frames.unlabelled()
    measured = sample_evenly(frames, max(len(frames.classes), _MEASURED_SAMPLES // frames.length), seed=0)
    powers = power(measured.samples.to(torch.complex128))
    usable, labels, snr_db = powers.isfinite() & (powers > 0), frames.labels, frames.snr_db
    per_class, own_labels = {}, measured.labels
    for label, count in enumerate(() if labels is None else labels.bincount(minlength=len(frames.classes)).tolist()):
        own = powers[usable & (own_labels == label)]
        per_class[frames.classes[label]] = {"frames": count, "median_power": _median(own)}
    facts = {
        "kind": "data",
        "frames": len(frames),
        "frame_samples": frames.length,
        "samples": len(frames) * frames.length,
        "classes": list(frames.classes),
        "snr_db": None if snr_db is None else snr_db.unique().tolist(),
        "true_noise_power": frames.noise_power is not None,
        "overlapping_neighbours": overlap_reach(frames),
        "measured_frames": len(measured),
        "non_finite_frames": int((~powers.isfinite()).sum()),
        "median_power": _median(powers[usable]),
        "accuracy_from_power": _accuracy_from_power(measured[usable], to_db(powers[usable])),
        **frames.origin.facts,
        "silent_frames": int((powers == 0).sum()) + frames.origin.facts.get("silent_frames", 0),
        "spectrum_db": _spectrum_db(measured.samples[usable]) if usable.any() else None,
        "per_class": per_class,
    }
    return facts | {"notes": [*frames.origin.notes, *_warnings(facts)]}


def _median(values: Tensor) -> float | None:
    return float(values.median()) if len(values) else None


def _spectrum_db(samples: Tensor) -> list[float]:
    """The mean spectrum from −1/2 to 1/2 of the sample rate, in dB below its peak."""
    shares = torch.fft.fftshift(mean_spectrum(samples))
    bins = F.adaptive_avg_pool1d(shares[None], min(SPECTRUM_BINS, len(shares)))[0].double()
    return to_db((bins / bins.max()).clamp(min=_SPECTRUM_FLOOR)).round(decimals=1).tolist()


def _accuracy_from_power(frames: Frames, power_db: Tensor) -> float | None:
    """The mean accuracy over classes of guessing the class whose median power is nearest, if it clearly beats chance.

    It is measured on the better half of the SNRs, since at low ones noise sets the power.
    """
    if (labels := frames.labels) is None or not len(frames):
        return None
    if (snr_db := frames.snr_db) is not None:
        labels, power_db = labels[snr_db >= snr_db.median()], power_db[snr_db >= snr_db.median()]
    labels = labels.unique(return_inverse=True)[1]
    counts = labels.bincount()
    medians = torch.stack([power_db[labels == label].median() for label in range(len(counts))])
    ordered, order = medians.sort()
    guesses = order[torch.bucketize(power_db, (ordered[1:] + ordered[:-1]) / 2)]
    accuracy, chance = float((labels.bincount((guesses == labels).double()) / counts).mean()), 1 / len(counts)
    luck = 3 * (chance * (1 - chance) / len(labels)) ** 0.5
    is_clear = accuracy > chance + max(luck, _MIN_GIVEAWAY * (1 - chance))
    return accuracy if is_clear and ordered[-1] - ordered[0] >= _MIN_GIVEAWAY_DB else None


def _warnings(facts: dict[str, Any]) -> Iterator[str]:
    if reach := facts["overlapping_neighbours"]:
        yield (
            f"Consecutive frames overlap: each shares samples with the next {reach}. A random split would leak, so "
            "train and audit split by position and leave gaps."
        )
    if accuracy := facts["accuracy_from_power"]:
        yield (
            f"Power gives the class away: it alone gets {accuracy:.0%} right, among {len(facts['classes'])} classes. "
            "A model that does not scale its input can learn the power instead of the signal."
        )
    if broken := facts["non_finite_frames"]:
        yield f"{broken:,} of the measured frames hold NaN or infinity. Remove them before training or auditing."
