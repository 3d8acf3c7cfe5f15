"""SigMF recordings: pairs of files and archives.

The sigmf package reads and writes the metadata and names the sample types. The samples are mapped here, since the
package takes header bytes for samples and mixes up the recordings of an archive that holds several.
"""

import bisect
import hashlib
import itertools
import json
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from fadeproof.core.errors import InputError, require
from fadeproof.core.frames import Frames
from fadeproof.core.version import __version__
from fadeproof.formats.output import scratch_in
from fadeproof.formats.samples import SampleType, as_bytes, reader
from fadeproof.formats.source import Recording, Segment, Source

META, DATA, ARCHIVE = ".sigmf-meta", ".sigmf-data", ".sigmf"
ARCHIVES = (ARCHIVE, ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
MAX_METADATA_BYTES = 2**27
MAX_UNPACKED_BYTES = 2**29  # of a compressed archive, which cannot be mapped
VERIFIED_BYTES = 2**27  # checksums are verified if the data is no larger
FORMAT = "1.1.0"  # of the fields in our own namespace
_COLUMNS = ("fadeproof:snr_db", "fadeproof:noise_power", "fadeproof:burst")  # in the order of a `Segment`


class _Dataset(NamedTuple):
    holder: Path | bytes
    offset: int
    size: int


def read_pair(source: Source) -> list[Recording]:
    """Read a recording from its metadata file, or the data file beside that."""
    meta = source.path.with_suffix(META) if source.path.suffix.lower() == DATA else source.path
    require(meta.is_file(), f"its metadata, {meta.name}, is not beside it. Put it there, or pass --dtype.")
    _check_metadata_size(meta.stat().st_size)

    def dataset(name: str) -> _Dataset:
        path = meta.with_name(name)
        require(path.is_file(), f"its samples, {name}, are not beside it. Put them there.")
        return _Dataset(path, 0, path.stat().st_size)

    return [_recording(source, meta.read_bytes(), meta.stem, dataset)]


def dataset_of(meta: Path) -> Path:
    """The file of samples that belongs to a metadata file."""
    _check_metadata_size(meta.stat().st_size)
    return meta.with_name(_dataset_name(_parsed(meta.read_bytes()), meta.stem))


def read_archive(source: Source) -> list[Recording]:
    """Read every recording in an archive. Nothing is extracted to disk."""
    with ExitStack() as stack:
        members = dict(_members(source.path, stack))

        def dataset(meta: PurePosixPath, name: str) -> _Dataset:
            require(meta.with_name(name) in members, f"it holds {meta.name} but not its samples, {name}.")
            return members[meta.with_name(name)][1](False)

        metas = sorted(name for name in members if name.suffix == META and not name.name.startswith("."))
        require(metas, f"it holds no {META} file. Check that it is a SigMF archive.")
        recordings = []
        for meta in metas:
            _check_metadata_size(members[meta][0])
            text = members[meta][1](True).holder
            assert isinstance(text, bytes)
            own = replace(source, default_class=meta.stem) if source.named_by_file and len(metas) > 1 else source
            recordings.append(_recording(own, text, meta.stem, partial(dataset, meta)))
    return recordings


def _members(path: Path, stack: ExitStack) -> Iterator[tuple[PurePosixPath, tuple[int, Callable[[bool], _Dataset]]]]:
    """Each file's name and size, and a function that finds it: in memory if asked, or if it is compressed."""
    is_plain, total = path.suffix.lower() == ARCHIVE, 0

    def counted(size: int) -> int:
        nonlocal total
        total += size
        require(
            is_plain or total <= MAX_UNPACKED_BYTES,
            f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes, the limit for a compressed archive. Unpack it first.",
        )
        return size

    if path.suffix.lower() == ".zip":
        zipped = stack.enter_context(zipfile.ZipFile(path))

        def unzip(item: zipfile.ZipInfo, _: bool) -> _Dataset:
            return _Dataset(zipped.read(item), 0, item.file_size)

        for item in zipped.infolist():
            yield PurePosixPath(item.filename), (counted(item.file_size), partial(unzip, item))
        return
    tar = stack.enter_context(tarfile.open(path, "r:" if is_plain else "r:*"))  # noqa: SIM115

    def untar(member: tarfile.TarInfo, in_memory: bool) -> _Dataset:
        if is_plain and not in_memory:
            require(not member.issparse(), f"it stores {member.name} as a sparse file. Unpack it first.")
            return _Dataset(path, member.offset_data, member.size)
        file = tar.extractfile(member)
        assert file is not None
        return _Dataset(file.read(), 0, member.size)

    for member in tar:
        if member.isfile():
            yield PurePosixPath(member.name), (counted(member.size), partial(untar, member))


def _check_metadata_size(size: int) -> None:
    require(size <= MAX_METADATA_BYTES, f"its metadata is over the limit of {MAX_METADATA_BYTES:,} bytes. Split it.")


def _parsed(text: bytes) -> Any:
    from sigmf import SigMFFile

    return SigMFFile(metadata=text)


def _dataset_name(meta: Any, stem: str) -> str:
    name = meta.get_global_field("core:dataset") or stem + DATA
    require(Path(name).name == name, f"its core:dataset, {name!r}, must name a file in the same folder.")
    return name


def _whole(fields: Mapping[str, Any], key: str, default: int | None = None) -> int:
    value = fields.get(key, default)
    if not isinstance(value, int | float) or value < 0 or value % 1:
        raise InputError(f"its {key} is {value!r}, not a whole number. Correct the metadata.")
    return int(value)


def _sample_type(fields: Mapping[str, Any]) -> SampleType:
    from sigmf import schema, sigmffile

    name = fields.get("core:datatype")
    pattern = schema.get_schema()["properties"]["global"]["properties"]["core:datatype"]["pattern"]
    require(
        isinstance(name, str) and re.fullmatch(pattern, name),
        f"its core:datatype is {name!r}. Correct it to a SigMF type, such as cf32_le or ci16_le.",
    )
    info, channels = sigmffile.dtype_info(name), _whole(fields, "core:num_channels")
    dtype, is_real = info["component_dtype"], not info["is_complex"]
    zero = 2 ** (8 * dtype.itemsize - 1) if info["is_unsigned"] else 0
    return SampleType(dtype, channels if is_real else 2 * channels, is_real and channels != 2, zero)


def _recording(source: Source, text: bytes, stem: str, find: Callable[[str], _Dataset]) -> Recording:
    meta = _parsed(text)
    fields, captures, annotations = meta.get_global_info(), meta.get_captures(), meta.get_annotations()
    kind, data = _sample_type(fields), find(_dataset_name(meta, stem))
    captures = captures or [{"core:sample_start": 0}]
    starts = [_whole(capture, "core:sample_start", 0) for capture in captures]
    require(starts == sorted(starts), "its captures are out of order. Sort them by core:sample_start.")
    # Indices count from core:offset, though some writers count from the start of the file.
    origin = offset if (offset := _whole(fields, "core:offset")) <= starts[0] else 0
    headers = [_whole(capture, "core:header_bytes", 0) for capture in captures]
    count = kind.ticks_in(data.size - sum(headers) - _whole(fields, "core:trailing_bytes", 0))
    edges = [0, *(start - origin for start in starts), count]
    _check_within(edges[-2], count)
    skipped = itertools.accumulate([0, *headers])
    pieces = [
        (data.offset + skip + start * kind.tick_bytes, stop - start)
        for skip, (start, stop) in zip(skipped, itertools.pairwise(edges), strict=True)
    ]
    if source.verify and 0 < data.size <= VERIFIED_BYTES and (expected := fields.get("core:sha512")):
        found = hashlib.sha512(as_bytes(data.holder)[data.offset : data.offset + data.size].data)
        require(found.hexdigest() == expected.lower(), "its samples do not match their core:sha512. Copy it again.")
    segments, notes = _segments(annotations, sorted(set(edges)), origin)
    if kind.is_real:
        notes.append("The recording is real, not I/Q: it was read with Q = 0.")
    elif fields["core:datatype"].startswith("r"):
        notes.append("The recording's two real channels were read as I and Q.")
    rate_hz = fields.get("core:sample_rate")
    read, rate_hz = reader(data.holder, kind, pieces), None if rate_hz is None else float(rate_hz)
    return Recording(source, count, kind.channels, read, segments, fields["core:datatype"], rate_hz, tuple(notes))


def _check_within(sample: int, count: int) -> None:
    require(
        0 <= sample <= count,
        f"its metadata refers to sample {sample:,}, but it has {count:,}, so it is truncated. Copy it again.",
    )


def _segments(
    annotations: Sequence[Mapping[str, Any]], edges: list[int], origin: int
) -> tuple[list[Segment], list[str]]:
    """The stretches that have exactly one label, or the captures if none has. No stretch crosses a capture's edge."""
    changes: dict[int, list[tuple[tuple[Any, ...], int]]] = {edge: [] for edge in edges}
    for annotation in annotations:
        start = _whole(annotation, "core:sample_start") - origin
        capture_end = edges[min(bisect.bisect_right(edges, start), len(edges) - 1)]
        stop = start + _whole(annotation, "core:sample_count", max(0, capture_end - start))
        _check_within(start, edges[-1])
        _check_within(stop, edges[-1])
        key = str(annotation.get("core:label", "")).strip() or None, *map(annotation.get, _COLUMNS)
        if any(value is not None for value in key):
            changes.setdefault(start, []).append((key, 1))
            changes.setdefault(stop, []).append((key, -1))
    if not any(changes.values()):
        return [Segment(*span) for span in itertools.pairwise(edges)], []
    segments, unused = [], Counter[str]()
    active = Counter[tuple[Any, ...]]()
    for start, stop in itertools.pairwise(sorted(changes)):
        for key, change in changes[start]:
            active[key] += change
        active = +active
        if len(active) == 1:
            segments.append(Segment(start, stop, *next(iter(active))))
        else:
            unused["have several labels at once" if active else "lie outside the labelled annotations"] += 1
    return segments, [f"Samples that {reason} were left out." for reason in unused]


def write_sigmf(
    path: Path, frames: Frames, description: str = "", columns: Mapping[str, Sequence[Any]] | None = None
) -> None:
    """Write frames as one cf32_le recording, with a capture and an annotation for each.

    A path that ends in .sigmf gets an archive, and any other a pair of files. `columns` become `fadeproof:` fields.
    """
    from sigmf import SigMFFile

    require(len(frames), f"{path}: there are no frames to write.")
    fields = {"fadeproof:index": frames.index.tolist()} | {f"fadeproof:{k}": v for k, v in (columns or {}).items()}
    if (labels := frames.labels) is not None:
        fields["core:label"] = [frames.classes[label] for label in labels.tolist()]
    known = frames.snr_db, frames.noise_power, None if frames.bursts is None else frames.bursts.long()
    fields |= {key: column.tolist() for key, column in zip(_COLUMNS, known, strict=True) if column is not None}
    samples = frames.samples.contiguous().numpy().astype("<c8", copy=False)
    starts = range(0, samples.size, frames.length)
    about = {
        "core:datatype": "cf32_le",
        "core:description": description or f"Frames of {frames.length} samples.",
        "core:recorder": f"fadeproof {__version__}",
        "core:sha512": hashlib.sha512(samples.data).hexdigest(),
        "core:extensions": [{"name": "fadeproof", "version": FORMAT, "optional": True}],
    }
    if rate_hz := frames.origin.facts.get("sample_rate_hz"):
        about["core:sample_rate"] = rate_hz
    annotations = [
        {"core:sample_start": start, "core:sample_count": frames.length} | dict(zip(fields, values, strict=True))
        for start, *values in zip(starts, *fields.values(), strict=True)
    ]
    captures = [{"core:sample_start": start} for start in starts]
    meta = SigMFFile(metadata=json.dumps({"global": about, "captures": captures, "annotations": annotations}))
    with scratch_in(path.parent) as scratch:
        written = [scratch / (path.stem + suffix) for suffix in (DATA, META)]
        samples.tofile(written[0])
        written[1].write_text(meta.dumps() + "\n", encoding="utf-8")
        if path.suffix.lower() == ARCHIVE:
            with tarfile.open(scratch / path.name, "w", format=tarfile.PAX_FORMAT) as tar:
                for file in written:
                    tar.add(file, f"{path.stem}/{file.name}")
            written = [scratch / path.name]
        for file in written:
            file.replace(path.with_name(file.name))
