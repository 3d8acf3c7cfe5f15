"""Finding the data files under the paths that a user gives, and the reader for each."""

from collections.abc import Callable
from pathlib import Path

from fadeproof.core.errors import blaming, require
from fadeproof.core.frames import Frames, concatenate
from fadeproof.formats import numpy_files, radioml

# A reader takes the file and the class to use if the file has no labels inside.
READERS: dict[str, Callable[[Path, str], Frames]] = {
    ".npz": numpy_files.read_npz,
    ".npy": numpy_files.read_npy,
    ".pkl": radioml.read_pickle,
    ".pickle": radioml.read_pickle,
    ".dat": radioml.read_pickle,
    ".h5": radioml.read_hdf5,
    ".hdf5": radioml.read_hdf5,
}


def load(*paths: str | Path) -> Frames:
    """Read frames from files and folders.

    A file with no labels inside is one class: that of the sub-folder that it is in, or else its own name.
    """
    require(paths, "no data was given. Name a file or a folder of frames.")
    files = {file.resolve(): (file, name) for path in paths for file, name in _files(Path(path).expanduser())}
    parts = []
    for file, default_class in files.values():
        with blaming(file, "it cannot be read", f"Check that it is a whole {file.suffix} file of frames."):
            parts.append(READERS[file.suffix.lower()](file, default_class))
    return parts[0] if len(parts) == 1 else concatenate(parts, ", ".join(map(str, paths)))


def _files(path: Path) -> list[tuple[Path, str]]:
    """The data files at `path`, each with its default class."""
    require(path.exists(), f"{path}: there is no such file or folder. Check the path.")
    kinds = ", ".join(READERS)
    if not path.is_dir():
        require(path.suffix.lower() in READERS, f"{path}: this is not a known kind of data file. Use one of {kinds}.")
        return [(path, path.stem)]
    found = []
    for file in sorted(path.rglob("*")):
        inside = file.relative_to(path).parts
        hidden = any(part.startswith(".") or part == "__MACOSX" for part in inside)
        if file.suffix.lower() in READERS and file.is_file() and not hidden:
            found.append((file, inside[0] if len(inside) > 1 else file.stem))
    require(found, f"{path}: this folder holds no data files. Give a folder with {kinds} files.")
    return found
