"""Cutting recordings into frames that do not overlap, without their silence and without reading all of a huge one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fadeproof.core import classes, progress
from fadeproof.core.errors import blaming, require
from fadeproof.core.frames import Frames, Origin, Stored
from fadeproof.formats.silence import silent_frames
from fadeproof.formats.source import Recording, Segment, Span

SAMPLES_A_CLASS = 2**24  # past this, evenly spaced stretches stand for the whole
_STRETCH_SAMPLES = 2**15
_STRETCHES_A_READ = 32
_STEADY_BLOCKS = 16  # a class that is on the air throughout counts as this many bursts


@dataclass
class _Cut:
    """One segment, and the first samples of its frames."""

    number: int  # of its recording
    segment: Segment
    label: str
    starts: NDArray[np.int64]
    block_frames: int  # the longest burst, if it has no silence


def cut(recordings: Sequence[Recording], length: int, keep_silence: bool, name: str) -> Frames:
    """Frames of `length` samples. The channels of one moment stay together, so that a split by position holds."""
    cuts = _planned(recordings, length)
    require(
        cuts,
        f"{name}: it has no stretch of {length:,} samples to cut a frame from. Give a longer recording, or a "
        "smaller --samples.",
    )
    tables, tally, firsts = [], Counter[str](), dict[tuple[int, int], int]()
    for done, part in enumerate(cuts):
        progress.report("reading", done / len(cuts))
        recording = recordings[part.number]
        with blaming(recording.source.path, "its samples cannot be read", "Check that the file is whole."):
            kept = _audible(recording, part, length, keep_silence or classes.is_noise(part.label))
        moment, channel = kept.nonzero()
        is_on = kept.any(1)
        steady = is_on.all() and part.segment.label is None
        burst = moment // part.block_frames if steady else (~is_on).cumsum()[moment]
        stated = part.segment.burst  # which joins this segment to the first that has the same
        burst += (done if stated is None else firsts.setdefault((part.number, stated), done)) << 32
        tables.append(np.stack([np.full(len(moment), done), part.starts[moment], channel, burst]))
        tally.update(scanned=kept.size, kept=len(moment))
    require(
        tally["kept"],
        f"{name}: all {tally['scanned']:,} frames that were read are silent (every sample is zero). Check the capture.",
    )
    owner, start, channel, burst = np.concatenate(tables, 1)
    number = np.array([part.number for part in cuts])[owner]

    def read(rows: Tensor) -> Tensor:
        samples, wanted = np.empty((len(rows), length), np.complex64), rows.numpy()
        order = number[wanted].argsort(kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(number[wanted[order]])) + 1):
            own = wanted[places]
            starts, inverse = np.unique(start[own], return_inverse=True)
            samples[places] = _frames_at(recordings[number[own[0]]], starts, length)[inverse, :, channel[own]]
        return torch.from_numpy(samples)

    used = np.unique(owner)
    positions, names = classes.merge([cuts[k].label for k in used])
    snr_db, noise_power = zip(*((part.segment.snr_db, part.segment.noise_power) for part in cuts), strict=True)
    return Frames(
        Stored(len(owner), length, read),
        positions[used.searchsorted(owner)],
        names,
        snr_db=None if None in snr_db else np.array(snr_db, float)[owner],
        noise_power=None if None in noise_power else np.array(noise_power, float)[owner],
        bursts=np.unique(burst, return_inverse=True)[1],
        name=name,
        origin=_origin(recordings, length, tally["scanned"], tally["kept"]),
    )


def _planned(recordings: Sequence[Recording], length: int) -> list[_Cut]:
    """The frames to look at: all of them, or stretches spread evenly over everything that a class has."""
    cuts, by_class = [], dict[str, list[tuple[_Cut, int]]]()
    for number, recording in enumerate(recordings):
        for segment in recording.segments:
            if count := (segment.stop - segment.start) // length:
                label = segment.label or recording.source.default_class
                cuts.append(_Cut(number, segment, label, np.empty(0, np.int64), 1))
                by_class.setdefault(classes.canonical(label), []).append((cuts[-1], count))
    for group in by_class.values():
        channels = max(recordings[part.number].channels for part, _ in group)
        ends = np.cumsum([count for _, count in group])
        total, stretch = int(ends[-1]), max(1, _STRETCH_SAMPLES // (length * channels))
        stretches = max(1, SAMPLES_A_CLASS // (stretch * length * channels))
        if total <= stretch * stretches:
            chosen = np.arange(total)
        else:
            firsts = np.arange(stretches) * (total - stretch) // max(1, stretches - 1)
            chosen = (firsts[:, None] + np.arange(stretch)).ravel()
        for (part, count), end, own in zip(group, ends, np.split(chosen, chosen.searchsorted(ends[:-1])), strict=True):
            part.starts = part.segment.start + (own - end + count) * length
            part.block_frames = -(-len(chosen) // _STEADY_BLOCKS)
    return [part for part in cuts if len(part.starts)]


def _spans(starts: NDArray[np.int64], length: int) -> Iterator[Span]:
    breaks = np.flatnonzero(np.diff(starts) != length)
    firsts, lasts = starts[np.insert(breaks + 1, 0, 0)], starts[np.append(breaks, -1)]
    return zip(firsts.tolist(), (lasts + length).tolist(), strict=True)


def _frames_at(recording: Recording, starts: NDArray[np.int64], length: int) -> NDArray[np.complex64]:
    """The frames at these rising samples: (frames, length, channels)."""
    step = max(1, _STRETCHES_A_READ * _STRETCH_SAMPLES // length)
    frames = np.empty((len(starts), length, recording.channels), np.complex64)
    for first in range(0, len(starts), step):
        spans = list(_spans(starts[first : first + step], length))
        with np.errstate(all="ignore"):  # values that float32 cannot hold are counted later
            frames[first : first + step] = recording.read(spans).reshape(-1, length, recording.channels)
    return frames


def _audible(recording: Recording, part: _Cut, length: int, keep_silence: bool) -> NDArray[np.bool_]:
    """Which frames to keep: (frames, channels). A frame of zeros has no power to compare with, so it never is."""
    frames = _frames_at(recording, part.starts, length)
    pairs = frames.view(np.float32).reshape(*frames.shape, 2)
    with np.errstate(all="ignore"):
        power = np.einsum("fnck,fnck->fc", pairs, pairs).astype(np.float64) / length
    broken = int((~np.isfinite(power)).sum())
    require(
        not broken,
        f"{broken:,} of {power.size:,} frames hold NaN, infinity or absurdly large values. Remove them, or check "
        f"that the samples really are {recording.sample_type}.",
    )
    kept = power > 0
    for channel in range(0 if keep_silence else recording.channels):
        rows = slice(None) if kept[:, channel].all() else kept[:, channel].copy()
        kept[rows, channel] = ~silent_frames(frames[rows, :, channel], power[rows, channel])
    return kept


def _origin(recordings: Sequence[Recording], length: int, scanned: int, kept: int) -> Origin:
    sizes = [(s.stop - s.start, recording.channels) for recording in recordings for s in recording.segments]
    whole, short = sum(size // length * channels for size, channels in sizes), sum(size < length for size, _ in sizes)
    rates = {recording.sample_rate_hz for recording in recordings}
    notes = [note for recording in recordings for note in recording.notes]
    if scanned < whole:
        notes.append(f"Frames come from evenly spaced stretches: {scanned:,} of the {whole:,} that were recorded.")
    if kept < scanned:
        notes.append(f"{scanned - kept:,} of {scanned:,} frames were left out as silence.")
    if short:
        notes.append(f"{short:,} recordings or annotations were left out for being shorter than a frame.")
    if len(rates - {None}) > 1:
        notes.append("The recordings have different sample rates. None was resampled.")
    facts = {
        "recordings": len(recordings),
        "samples": sum(recording.count * recording.channels for recording in recordings),
        "channels": max(recording.channels for recording in recordings),
        "sample_type": ", ".join(sorted({recording.sample_type for recording in recordings})),
        "sample_rate_hz": rates.pop() if len(rates) == 1 else None,
        "silent_frames": scanned - kept,
    }
    named_by_files = all(r.source.named_by_file and all(s.label is None for s in r.segments) for r in recordings)
    return Origin(tuple(dict.fromkeys(notes)), facts, named_by_files)
