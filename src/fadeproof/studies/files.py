"""Files and folders as the inputs of cells, known by their content."""

import ast
import functools
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fadeproof.core.errors import require
from fadeproof.formats.data import files_read

Stamps = tuple[tuple[Path, int, int], ...]


def digest_of(root: Path, files: Iterable[Path]) -> str:
    """SHA-256 of the files' content and of their names under `root`."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
            digest.update(name.encode(errors="replace") + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@functools.cache
def _digest_once(root: Path, stamps: Stamps) -> str:
    return digest_of(root, (path for path, _, _ in stamps))


class File:
    """A file or a folder of data, with everything that is read along with it.

    Its name and its folder's count as content, since either can be the class of its frames.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.stamps = self._stamps()
        self.digest = _digest_once(self.path.parent.parent, self.stamps)

    def _stamps(self) -> Stamps:
        require(self.path.exists(), f"{self.path}: there is no such file or folder. Check the path.")
        files = _with_imports(self.path.resolve()) if self.path.suffix == ".py" else files_read(self.path)
        return tuple((file, (facts := file.stat()).st_size, facts.st_mtime_ns) for file in sorted(files))

    def require_unchanged(self) -> None:
        """A value must never be stored under the key of other content."""
        stamps = self._stamps()
        is_same = stamps == self.stamps or _digest_once(self.path.parent.parent, stamps) == self.digest
        require(is_same, f"{self.path}: it is not what it was when the run began. Run the command again.")


def _with_imports(script: Path) -> set[Path]:
    """A Python file, and those in its folder that it imports, directly or not. A package counts whole."""
    found, waiting = set[Path](), [script]
    while waiting:
        if (file := waiting.pop()) not in found and file.is_file():
            found.add(file)
            for name in _imported(file):
                waiting += [script.parent / f"{name}.py", *(script.parent / name).rglob("*.py")]
    return found


def _imported(file: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # reported when it is run
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.partition(".")[0]
