"""Runs (the frames of one class and SNR, in source order): their overlap, and even samples of them."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fadeproof.core.frames import Frames
from fadeproof.core.power import energy, unit
from fadeproof.core.seeds import Streams

_PROBE_SAMPLES = 8  # the shortest overlap that is noticed
_SAME = 1e-6  # the squared distance between two stretches of unit energy
_PROBED_RUNS, _UNSHUFFLED_RUNS, _PROBED_FRAMES = 32, 6, 32
_LEAST_FOLLOWED = 0.2  # the share of a run that has a successor; fewer may by chance
_MOST_HOPS = 16  # to a successor, where those between are missing


def run_numbers(frames: Frames) -> Tensor:
    """The run of each frame, numbered from 0 by class and then SNR: int64 (frames,)."""
    key = torch.zeros(len(frames), dtype=torch.int64)
    for column in (frames.labels, frames.snr_db):
        if column is not None:
            values, inverse = column.unique(return_inverse=True)
            key = key * len(values) + inverse
    return key.unique(return_inverse=True)[1]


def runs(frames: Frames) -> list[Tensor]:
    """The source indices of each run, rising."""
    number, index = run_numbers(frames).numpy(), frames.index.numpy()
    return list(torch.from_numpy(index[np.lexsort((index, number))]).split(np.bincount(number).tolist()))


def overlap_reach(frames: Frames) -> int:
    """How many of the frames that follow a frame in its source share samples with it.

    Looks for the start of a frame inside the one before, up to a gain, since frames are often scaled one by one.
    """
    if frames.length <= _PROBE_SAMPLES or frames.origin.recut:  # frames that were cut here share no sample
        return 0
    long = [run for run in runs(frames) if len(run) > 1]
    probed = [run[(len(run) - 1) * k // 4] for run in long[:: len(long) // _PROBED_RUNS + 1] for k in (1, 2, 3)]
    first = torch.tensor(probed, dtype=torch.int64).unique()
    if not len(first):
        return 0
    windows = unit(frames.at(first).samples[:, 1:].unfold(1, _PROBE_SAMPLES, 1))
    start = unit(frames.at(first + 1).samples[:, None, :_PROBE_SAMPLES])
    same = energy(windows - start) < _SAME
    hops = same[same.sum(1) == 1].int().argmax(1) + 1  # a periodic signal matches at many lags, and proves nothing
    return (frames.length - 1) // int(hops.median()) if len(hops) else 0


def recorded_order(frames: Frames) -> Tensor | None:
    """The source indices with overlapping frames side by side again; None unless most runs are seen to overlap."""
    if frames.length <= _PROBE_SAMPLES or frames.origin.recut:
        return None
    own = runs(frames)
    probed = own[:: len(own) // _UNSHUFFLED_RUNS + 1]
    if np.median([len(_successors(frames.at(run))) / len(run) for run in probed]) < _LEAST_FOLLOWED:
        return None
    order: dict[int, None] = {}
    for run in own:
        successors = _successors(frames.at(run))
        for index in sorted(run.tolist(), key=set(successors.values()).__contains__):  # those that follow none first
            while index not in order:
                order[index], index = None, successors.get(index, index)
    return torch.tensor(list(order))


def _successors(run: Frames) -> dict[int, int]:
    """By source index, the frame that takes up a frame's samples, up to a gain, after the fewest of the usual hops."""
    from scipy.spatial import KDTree

    def points(windows: Tensor) -> NDArray[np.float32]:
        return torch.view_as_real(unit(windows)).flatten(-2).nan_to_num().numpy()

    samples = run.samples
    openings, rows = np.unique(points(samples[:, :_PROBE_SAMPLES]), axis=0, return_index=True)
    find = partial(KDTree(openings).query, distance_upper_bound=_SAME**0.5)
    probed = samples[:: len(run) // _PROBED_FRAMES + 1, 1:].unfold(1, _PROBE_SAMPLES, 1)
    hits = find(points(probed))[1] < len(rows)
    if not hits.any():
        return {}
    usual, successors = int(np.bincount(hits[hits.any(1)].argmax(1)).argmax()) + 1, dict[int, int]()
    is_tone = (unit(samples[:, 1:]) * unit(samples[:, :-1]).conj()).sum(1).abs() > 1 - _SAME  # which follows by chance
    for hop in range(usual, run.length - _PROBE_SAMPLES + 1, usual)[:_MOST_HOPS]:
        found = rows.take(find(points(samples[:, hop : hop + _PROBE_SAMPLES]))[1], mode="clip")
        follows = (energy(unit(samples[:, hop:]) - unit(samples[found, :-hop])) < _SAME) & ~is_tone
        successors = (
            dict(zip(run.index[follows].tolist(), run.index[found][follows].tolist(), strict=True)) | successors
        )
        if usual == hop and len(successors) < _LEAST_FOLLOWED * len(run):
            return {}
    return successors


def without_overlap(frames: Frames, reach: int) -> Frames:
    """As many of the frames as share no sample with each other, in source order."""
    if not reach:
        return frames.at(frames.index.unique())
    kept, free = [], 0
    for index in frames.index.unique().tolist():
        if index >= free:
            kept.append(index)
            free = index + reach + 1
    return frames.at(torch.tensor(kept, dtype=torch.int64))


def apart_from(frames: Frames, others: Frames, reach: int) -> Frames:
    """The frames that share no sample with any of `others`."""
    return frames[~torch.isin(frames.index, others.index[:, None] + torch.arange(-reach, reach + 1))]


def _shares(sizes: list[int], total: int, streams: Streams) -> list[int]:
    """`total` dealt out evenly over groups of these sizes. Chance decides who gets the remainder."""
    shares = [0] * len(sizes)
    luck = streams.uniform(len(sizes))[0].tolist()
    for place, group in enumerate(sorted(range(len(sizes)), key=lambda k: (min(sizes[k], total), luck[k]))):
        shares[group] = min(sizes[group], total // (len(sizes) - place))
        total -= shares[group]
    return shares


def sample_evenly(frames: Frames, count: int, seed: int) -> Frames:
    """`count` frames (or all), spread evenly over the classes, then their SNRs, then each whole run."""
    if count >= len(frames) or not count:
        return frames if count else frames[:0]
    labels = frames.source.labels
    by_class: dict[int, list[Tensor]] = {}
    for run in runs(frames):
        by_class.setdefault(0 if labels is None else int(labels[run[0]]), []).append(run)
    streams = Streams.of(seed, "sample", torch.zeros(1))
    class_shares = _shares([sum(map(len, group)) for group in by_class.values()], count, streams)
    shares, members = [], []
    for (label, group), class_share in zip(by_class.items(), class_shares, strict=True):
        shares += _shares(list(map(len, group)), class_share, streams.fork(label))
        members += group
    # One frame from each of a run's `share` equal stretches.
    share, size = torch.tensor(shares), torch.tensor(list(map(len, members)))
    run = torch.repeat_interleave(share)
    stretch = torch.arange(count) - (share.cumsum(0) - share)[run]
    start, stop = ((size.cumsum(0) - size)[run] + edge * size[run] // share[run] for edge in (stretch, stretch + 1))
    index = torch.cat(members)
    offset = Streams.of(seed, "stretch", index[start]).integers(2**31)[:, 0] % (stop - start)
    return frames.at(index[start + offset].sort().values)
