"""Frames from named arrays, as NumPy, HDF5 and MATLAB files hold them: which array is what, and which axis."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fadeproof.core.classes import MAX_CLASSES, is_modulation, is_noise
from fadeproof.core.errors import InputError, look_up, require
from fadeproof.core.frames import MAX_FRAMES, Frames, Origin, Stored, check_size
from fadeproof.core.layouts import centred, to_complex
from fadeproof.formats.radioml import CLASSES_2018
from fadeproof.formats.source import Part, Recording, Segment, Source, Span

# A NumPy array, or something with `shape`, `dtype` and an `open()` that gives a context in which it can be sliced.
Array = Any

# The usual names for each role, without case or separators. An earlier name wins over a later one.
ROLES = {
    "x": ("x", "iq", "iqdata", "iqsamples", "data", "samples", "frames", "frame", "signals", "signal", "waveform"),
    "i": ("i", "real", "re", "inphase", "idata"),
    "q": ("q", "imag", "im", "imaginary", "quadrature", "qdata"),
    "y": ("y", "labels", "label", "targets", "target", "class", "modulation", "modulations", "mod", "mods"),
    "snr": ("snr", "snrdb", "snrs", "z"),
    "classes": ("classes", "classnames", "labelnames"),
    "noise-power": ("noisepower",),
    "burst": ("burstnumber",),
}
_COLUMNS = ("snr", "noise-power", "burst")
_MAX_COLUMN_VALUES = 2**28
_HOW_TO_NAME = "Say which is which, as --arrays x=NAME,y=NAME,snr=NAME."


def from_arrays(source: Source, arrays: Mapping[str, Array], from_matlab: bool = False) -> list[Part]:
    """The frames or the recording in these arrays; or, if every array is named for a class, those of each."""
    keys = [key for key in arrays if key != "format"]
    named = _roles(keys, source.arrays)
    if not {"x", "i"} & set(named):
        rest = [key for key in keys if key not in named.values()]
        if len(rest) > 1 and all(is_modulation(_leaf(key)) or is_noise(_leaf(key)) for key in rest):
            own = [replace(source, default_class=_leaf(key), named_by_file=False, arrays={}) for key in rest]
            common = {role: arrays[named[role]] for role in _COLUMNS if role in named}
            common = {role: array for role, array in common.items() if math.prod(array.shape) == 1}
            return [_part(s, {"x": arrays[key]} | common, from_matlab, []) for s, key in zip(own, rest, strict=True)]
        large = [key for key in rest if len(rest) == 1 or math.prod(arrays[key].shape) > 1]
        require(len(large) == 1, f"it has no array named X, and holds {keys[:20]}. {_HOW_TO_NAME}")
        named["x"] = large[0]
    unread = [key for key in keys if key not in named.values()]
    notes = [f"No labels were found among the arrays {unread[:20]}. {_HOW_TO_NAME}"] * bool(unread and "y" not in named)
    found = {role: arrays[key] for role, key in named.items()}
    if "y" in named and "classes" not in named and "y" not in map(plain, source.arrays):
        for key in (key for key in unread if plain(key) in ROLES["y"]):
            found |= _naming(found["y"], arrays[key])
    if "x" not in found:
        require("q" in found, f"it has {named['i']} but no array of Q. Say which it is, as --arrays i=NAME,q=NAME.")
        found["x"] = centred(_whole(found["i"])) + 1j * centred(_whole(found["q"]))
    return [_part(source, found, from_matlab, notes)]


def _leaf(key: str) -> str:
    return key.rpartition("/")[2]


def plain(key: str) -> str:
    """An array's name as `ROLES` has it."""
    return re.sub(r"[\s_-]", "", _leaf(key).lower())


def _naming(y: Array, texts: Array) -> dict[str, Array]:
    """The role of a further array of names beside numbered labels: the list of classes, or each frame's own."""
    if y.dtype.kind in "OSU" or texts.dtype.kind not in "OSU":
        return {}
    names = _whole(texts).ravel()
    if len(set(names)) == len(names) > 1:
        return {"classes": names}
    labels = _labels(y, len(names))[0] if len(names) in (math.prod(y.shape), *y.shape) else names[:0]
    pairs = set(zip(labels, names, strict=False))
    return {"y": names} if len(pairs) == len(set(labels)) == len(set(names)) > 1 else {}


def _roles(keys: list[str], given: Mapping[str, str]) -> dict[str, str]:
    named = {}
    for role, key in given.items():
        matches = [k for k in keys if k == key.strip("/")] or [k for k in keys if k.lower() == key.strip("/").lower()]
        require(len(matches) == 1, f"it has no array named {key}, only {keys[:20]}. Correct --arrays.")
        named[look_up("role of an array", role, {name: name for name in ROLES})] = matches[0]
    for role, names in ROLES.items():
        free = [key for key in keys if key not in named.values()]
        for name in () if role in named or (role == "x" and "i" in named) else names:
            if matches := [key for key in free if plain(key) == name]:
                require(len(matches) == 1, f"its arrays {matches[:20]} name one thing twice. {_HOW_TO_NAME}")
                named[role] = matches[0]
                break
    return named


def _opened(array: Array) -> AbstractContextManager[Any]:
    return nullcontext(array) if isinstance(array, np.ndarray) else array.open()


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    """The values, with a record of two fields (as MATLAB and others store a complex number) made complex."""
    if (fields := values.dtype.names) is None:
        return values
    require(len(fields) == 2, f"its samples are records of {fields}. Save them as complex numbers.")
    real, imaginary = fields[::-1] if fields[0].lower().startswith(("im", "q")) else fields
    numbers = values[real].astype(np.result_type(values[real], values[imaginary], np.complex64))
    numbers.imag = values[imaginary]
    return numbers


def _whole(array: Array) -> NDArray[Any]:
    size = math.prod(array.shape)
    require(size <= _MAX_COLUMN_VALUES, f"one array has {size:,} values, over the limit of {_MAX_COLUMN_VALUES:,}.")
    with _opened(array) as held:
        return np.asarray(held[...])


def _labels(array: Array, count: int) -> tuple[NDArray[Any], int]:
    """A label for each frame, and the width of the one-hot rows that they came from, or else 0."""
    if len(array.shape) != 2 or 1 in array.shape:
        return _whole(array).ravel(), 0
    axis = 0 if array.shape[0] == count else 1
    width, found = array.shape[1 - axis], []
    require(width <= MAX_CLASSES, f"its labels have {width:,} columns, over the limit of {MAX_CLASSES:,}.")
    with _opened(array) as held:  # in blocks: the one-hot labels of RadioML 2018 are half a gigabyte
        for start in range(0, count, step := 2**21 // width):
            block = np.moveaxis(held[(slice(None),) * axis + (slice(start, start + step),)], axis, 0) != 0
            require((block.sum(1) == 1).all(), "labels with several columns must be one-hot, with one class a frame.")
            found.append(block.argmax(1))
    return np.concatenate(found), width


def _frame_axis(shape: tuple[int, ...], is_complex: bool, counts: set[int], samples: int | None) -> int | None:
    """The axis along which the frames lie, or None if the array is one long stretch of samples."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    pair = [] if is_complex else [axis for axis in axes if shape[axis] == 2][-1:]
    axes = [axis for axis in axes if axis not in pair]
    if not (is_complex or pair) or len(axes) not in (1, 2):
        raise InputError(
            f"cannot tell frames, samples and I/Q apart in an array of shape {shape}. "
            "Use complex (frames, samples), or real (frames, 2, samples) or (frames, samples, 2)."
        )
    if len(axes) == 1:
        return None
    first, last = (shape[axis] for axis in axes)
    if counts - {1}:
        return axes[first not in counts and last in counts]
    return axes[first == samples != last]


def _part(source: Source, found: Mapping[str, Array], from_matlab: bool, notes: list[str]) -> Part:
    x, y = found["x"], found.get("y")
    shape, is_complex = tuple(x.shape), x.dtype.kind == "c" or x.dtype.names is not None
    require(is_complex or x.dtype.kind in "fiu", f"samples must be numbers, not {x.dtype}.")
    require(math.prod(shape), f"there are no samples: the array has shape {shape}.")
    counts = {size for role in ("y", "snr") if role in found for size in found[role].shape}
    axis = _frame_axis(shape, is_complex, counts, source.samples)
    if from_matlab and axis is not None and not counts - {1} and source.samples not in shape:
        axis, other = (k for k, size in enumerate(shape) if size > 2 - is_complex)
        if shape[axis].bit_count() == 1 != shape[other].bit_count():  # frames are usually a power of two long
            axis, other = other, axis
        notes = [*notes, f"An array of shape {shape} was read as frames of {shape[other]} samples; see --samples."]
    count = 1 if axis is None else shape[axis]
    length = math.prod(shape) // count // (1 if is_complex else 2)
    if axis is not None:
        check_size(count, length)
    for role in ("y", *_COLUMNS):
        sizes = found[role].shape if role in found else ()
        require(
            math.prod(sizes) == 1 or (count in sizes and max(sizes) <= MAX_FRAMES),
            f"there are {count:,} frames, but {role} has shape {tuple(sizes)}. Give one value for each frame.",
        )
    classes: Any = _whole(found["classes"]) if "classes" in found else None
    if y is None:
        require(classes is None or classes.size == 1, "it has `classes` but no labels. Save each frame's class as y.")
        labels, names = np.zeros(1, np.int64), [source.default_class] if classes is None else classes
    else:
        labels, width = _labels(y, count)
        names = CLASSES_2018 if classes is None and width == len(CLASSES_2018) else classes
        if not width and labels.dtype.kind in "iuf" and source.counting.is_from_one(labels, classes, from_matlab):
            labels, notes = labels - 1, [*notes, "The labels were taken to count from 1."]
    snr_db, noise_power, bursts = (_whole(found[role]).squeeze() if role in found else None for role in _COLUMNS)
    is_named_here = y is not None or classes is not None
    frames = Frames(
        Stored(count, min(length, 1) if axis is None else length, lambda rows: _rows(x, axis or 0, rows)),
        np.repeat(labels, count) if labels.size == 1 else labels,
        names,
        snr_db=snr_db,
        noise_power=noise_power,
        bursts=bursts,
        name=str(source.path),
        origin=Origin(tuple(notes), named_by_files=source.named_by_file and not is_named_here),
    )
    if axis is not None:
        return frames
    label = frames.classes[int(frames.labels[0])] if is_named_here and frames.labels is not None else None
    segment = Segment(0, length, label, None if snr_db is None else float(snr_db))
    return Recording(source, length, 1, lambda spans: _stretches(x, spans), [segment], str(x.dtype), None, tuple(notes))


def _along(array: Array, axis: int, spans: Sequence[Span]) -> NDArray[Any]:
    with _opened(array) as held:
        return _numbers(np.concatenate([held[(slice(None),) * axis + (slice(*span),)] for span in spans], axis))


def _rows(array: Array, axis: int, rows: Tensor) -> Tensor:
    """These frames. From a file, each stretch of consecutive ones is one read."""
    if isinstance(array, np.ndarray):
        return _as_frames(_numbers(array.take(rows.numpy(), axis)), axis)
    distinct, inverse = rows.unique(return_inverse=True)
    stretches = np.split(distinct.numpy(), np.flatnonzero(distinct.diff() > 1) + 1)
    found = _as_frames(_along(array, axis, [(run[0], run[-1] + 1) for run in stretches]), axis)
    return found if distinct.equal(rows) else found[inverse]


def _as_frames(values: NDArray[Any], axis: int) -> Tensor:
    return to_complex(np.moveaxis(values, axis, 0))


def _stretches(array: Array, spans: Sequence[Span]) -> NDArray[np.complex64]:
    axis = int(np.argmax(array.shape))
    values = np.moveaxis(_along(array, axis, spans), axis, 0)
    values = values.reshape(len(values), -1)
    return values.astype(np.complex64) if values.shape[1] == 1 else to_complex(values[None]).numpy().T
