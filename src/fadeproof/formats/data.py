"""Finding the data files under the paths that a user gives, the reader for each, and writing frames."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from fadeproof.core.classes import is_modulation, is_noise
from fadeproof.core.errors import blaming, require
from fadeproof.core.frames import MAX_FRAME_SAMPLES, Frames, concatenate
from fadeproof.formats import csv_rows, hdf5, matlab, numpy_files, radioml, raw, sigmf_files, tables, wav
from fadeproof.formats.cutting import cut
from fadeproof.formats.output import written_in
from fadeproof.formats.source import Counting, Part, Recording, Source

DEFAULT_SAMPLES = 128
_LONGEST_USUAL_FRAME = 1024

READERS: dict[str, Callable[[Source], Sequence[Part]]] = {
    ".npz": numpy_files.read_npz,
    ".npy": numpy_files.read_npy,
    **dict.fromkeys((".pkl", ".pickle"), radioml.read_pickle),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), hdf5.read_hdf5),
    ".mat": matlab.read_mat,
    **dict.fromkeys(csv_rows.SUFFIXES, tables.read_csv),
    ".wav": wav.read_wav,
    **dict.fromkeys((sigmf_files.META, sigmf_files.DATA), sigmf_files.read_pair),
    **dict.fromkeys(sigmf_files.ARCHIVES, sigmf_files.read_archive),
    **dict.fromkeys(raw.TYPED_SUFFIXES + raw.UNTYPED_SUFFIXES, raw.read_raw),
}
_MODELS = (".onnx", ".safetensors", ".keras", ".pt", ".pth", ".pt2")
_KINDS = "NumPy, RadioML, HDF5, MATLAB, CSV, WAV, SigMF or raw I/Q"
_SNR_FOLDER = re.compile(r"(snr[ _=]?)?[-+]?\d+(\.\d+)?[ _]?(db)?", re.IGNORECASE)
_PICKLED_DICT = re.compile(rb"\(dp\d+\n|\(d\(|(\x80[\x02-\x05](\x95.{8})?)?\}[q\x94]", re.DOTALL)


def load(
    *paths: str | Path,
    samples: int | None = None,
    dtype: str | None = None,
    arrays: Mapping[str, str] | None = None,
    keep_silence: bool = False,
) -> Frames:
    """Read frames from files and folders. docs/data.md describes every format.

    A recording is cut into frames of `samples`; by default 128, or the length of the model that it is audited with.
    `dtype` is the sample type of raw files, and `arrays` says which array is `x`, `y` or `snr`. A file with no labels
    inside is one class: that of the sub-folder that it is in, or else its own name.
    """
    require(paths, "no data was given. Name a file or a folder of frames.")
    require(samples is None or 1 < samples <= MAX_FRAME_SAMPLES, f"--samples must be from 2 to {MAX_FRAME_SAMPLES:,}.")
    found = [source for path in paths for source in _sources(Path(path).expanduser(), len(paths) > 1)]
    sources = _without_datasets({source.path.resolve(): source for source in found})
    files = {file for source in found for file in (source.path, source.path.with_suffix(sigmf_files.DATA))}
    verify = sum(file.stat().st_size for file in files if file.exists()) <= sigmf_files.VERIFIED_BYTES
    how: dict[str, Any] = {"samples": samples, "dtype": dtype, "arrays": arrays or {}, "counting": Counting()}
    sources = [replace(source, verify=verify, **how) for source in sources]
    parts = _parts(sources)
    if how["counting"].has_changed:
        parts.clear()
        parts = _parts(sources)
    name = str(sources[0].path) if len(sources) == 1 else ", ".join(map(str, paths))
    framed = [part for part in parts if isinstance(part, Frames)]
    recordings = [part for part in parts if isinstance(part, Recording)]
    if not recordings:
        return framed[0] if len(framed) == 1 else concatenate(framed, name)

    if framed:
        return _mixed(parts, framed[0].length, keep_silence, name)

    def in_frames_of(length: int) -> Frames:
        frames = cut(recordings, length, keep_silence, name)
        frames.origin = replace(frames.origin, recut=in_frames_of)
        return frames

    return in_frames_of(samples or _usual_length(recordings))


def _parts(sources: list[Source]) -> list[Part]:
    parts: list[Part] = []
    for source in sources:
        with blaming(source.path, "it cannot be read", f"Check that it is a whole {_suffix(source.path)} file."):
            require(source.path.stat().st_size, "it is empty. Copy the file again, or remove it.")
            parts += _reader(source)(source)
    return parts


def files_read(path: Path) -> set[Path]:
    """The files that loading `path` may read: its own, a recording's other half, and the labels beside a table."""
    files = set(_files_under(path, set())) if path.is_dir() else {path}
    files |= {file.with_suffix(sigmf_files.META) for file in files if _suffix(file) == sigmf_files.DATA}
    for meta in [file for file in files if _suffix(file) == sigmf_files.META and file.is_file()]:
        with blaming(meta, "it cannot be read", "Check that it is whole SigMF metadata."):
            files.add(sigmf_files.dataset_of(meta))
    for folder in {file.parent for file in files if _suffix(file) in csv_rows.SUFFIXES}:
        beside = (file for file in folder.iterdir() if _suffix(file) in csv_rows.SUFFIXES)
        files |= {file for file in beside if re.search("label|snr", file.stem.lower())}
    return {file for file in files if file.is_file()}


def _mixed(parts: list[Part], length: int, keep_silence: bool, name: str) -> Frames:
    """Frames, and recordings cut to match them, in the order of their files."""
    groups: list[Frames] = []
    for are_frames, group in itertools.groupby(parts, lambda part: isinstance(part, Frames)):
        members: list[Any] = list(group)
        groups += members if are_frames else [cut(members, length, keep_silence, str(members[0].source.path))]
    frames = concatenate(groups, name)
    total = sum(group.origin.facts.get("samples", len(group) * length) for group in groups)
    frames.origin = replace(frames.origin, facts={"samples": total})
    return frames


def _usual_length(recordings: list[Recording]) -> int:
    """The default length of a frame; but short segments that are all of one length are frames already."""
    sizes = [segment.stop - segment.start for recording in recordings for segment in recording.segments]
    if len(sizes) > 1 and len(set(sizes)) == 1 and sizes[0] <= _LONGEST_USUAL_FRAME:
        return max(2, sizes[0])
    return max(2, min(DEFAULT_SAMPLES, max(sizes, default=0)))


def save(path: str | Path, frames: Frames) -> None:
    """Write frames to an .npz file, a SigMF pair (.sigmf-meta) or a SigMF archive (.sigmf)."""
    path, suffixes = Path(path), (sigmf_files.META, sigmf_files.DATA, sigmf_files.ARCHIVE)
    require(path.suffix.lower() in (".npz", *suffixes), f"{path}: end the name in .npz, .sigmf-meta or .sigmf.")
    (sigmf_files.write_sigmf if path.suffix.lower() in suffixes else numpy_files.write_npz)(path, frames)


def _suffix(path: Path) -> str:
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in READERS else path.suffix.lower()


def _reader(source: Source) -> Callable[[Source], Sequence[Part]]:
    suffix = _suffix(source.path)
    if suffix == ".dat":  # RadioML's pickles share this extension with raw captures
        with source.path.open("rb") as file:
            if _PICKLED_DICT.match(file.read(16)):
                return radioml.read_pickle
    if suffix == sigmf_files.DATA and source.dtype and not source.path.with_suffix(sigmf_files.META).exists():
        return raw.read_raw
    require(source.dtype or suffix not in _MODELS, "this looks like a model, not data. Give it as --model.")
    require(suffix in READERS or source.dtype, f"its extension is not that of a {_KINDS} file. {raw.ASK_FOR_TYPE}")
    return READERS.get(suffix, raw.read_raw)


def _sources(path: Path, is_one_of_several: bool) -> Iterator[Source]:
    """The data files at `path`, each with its default class."""
    require(path.exists(), f"{path}: there is no such file or folder. Check the path.")
    files = sorted(_files_under(path, set())) if path.is_dir() else [path]
    require(files, f"{path}: this folder holds no data files. Give a folder with {_KINDS} files.")
    stems = [file.name[: len(file.name) - len(_suffix(file))] for file in files]
    are_classes = all(map(is_modulation, itertools.filterfalse(is_noise, stems))) and len(set(stems)) > 1
    for file, stem in zip(files, stems, strict=True):
        inside, folder = file.relative_to(path).parts, file.absolute().parent.name
        if len(inside) > 1:  # of several levels of folders, the one named for a modulation, or else the first
            first = stem if are_classes and _SNR_FOLDER.fullmatch(inside[0]) else inside[0]
            yield Source(file, next(filter(is_modulation, inside[:-1]), first))
        elif not is_modulation(stem) and (is_modulation(folder) or (inside and is_noise(folder))):
            yield Source(file, folder)
        elif inside and is_one_of_several and len({f.stem for f in files}) > 1 and not is_modulation(stem):
            yield Source(file, folder, named_by_file=True)
        else:
            yield Source(file, stem, named_by_file=True)


def _files_under(folder: Path, above: set[Path], results: Set[Path] = frozenset()) -> Iterator[Path]:
    """Links to folders are followed, since classes are often gathered that way, but never in a circle.

    The `results` of a run that was saved among the data are passed over.
    """
    results = results | written_in(folder)
    for file in () if folder.resolve() in above else folder.iterdir():
        if file.name.startswith(".") or file.name == "__MACOSX":
            continue
        if file.is_dir():
            yield from _files_under(file, above | {folder.resolve()}, results)
        elif _suffix(file) in READERS and file.is_file() and file not in results:
            with blaming(file, "it cannot be read", "Move it out of the folder."):
                if _suffix(file) not in csv_rows.SUFFIXES or tables.holds_samples(file):
                    yield file


def _without_datasets(sources: dict[Path, Source]) -> list[Source]:
    """The sources, with each SigMF recording only once: as its metadata."""
    for path, source in list(sources.items()):
        if _suffix(source.path) == sigmf_files.META:
            with blaming(source.path, "it cannot be read", "Check that it is whole SigMF metadata."):
                if (dataset := sigmf_files.dataset_of(source.path).resolve()) != path:
                    sources.pop(dataset, None)
    return list(sources.values())
