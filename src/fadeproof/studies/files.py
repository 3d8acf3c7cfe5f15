"""Files and folders as the inputs of cells, known by their content."""

import ast
import functools
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from fadeproof.core.errors import require
from fadeproof.formats.data import files_read

Stamps = tuple[tuple[Path, int, int], ...]

_READ = re.compile(r"[^\0\n]{1,200}\.(pt[2h]?|ckpt|safetensors|onnx|keras|h5|np[yz]|mat|pkl|json|ya?ml|toml)")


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
        self.path, self._start = Path(path).expanduser().absolute(), Path.cwd()
        self.stamps = self._stamps()
        self.digest = _digest_once(self.path.parent.parent, self.stamps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def _stamps(self) -> Stamps:
        require(self.path.exists(), f"{self.path}: there is no such file or folder. Check the path.")
        files = _with_imports(self.path.resolve(), self._start) if self.path.suffix == ".py" else files_read(self.path)
        return tuple((file, (facts := file.stat()).st_size, facts.st_mtime_ns) for file in sorted(files))

    def require_unchanged(self) -> None:
        """A value must never be stored under the key of other content."""
        stamps = self._stamps()
        is_same = stamps == self.stamps or _digest_once(self.path.parent.parent, stamps) == self.digest
        require(is_same, f"{self.path}: it is not what it was when the run began. Run the command again.")


def _with_imports(script: Path, start: Path) -> set[Path]:
    """A Python file, those in its folder that it imports, directly or not, and the weights or settings that they name.

    A package counts whole.
    """
    found, named, waiting = set[Path](), set[Path](), [script]
    while waiting:
        if (file := waiting.pop()) in found or not file.is_file():
            continue
        found.add(file)
        with suppress(SyntaxError, ValueError):  # reported when it is run
            for node in ast.walk(ast.parse(file.read_bytes())):
                for name in _imported(node) - {"fadeproof"}:
                    waiting += [script.parent / f"{name}.py", *(script.parent / name).rglob("*.py")]
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and _READ.fullmatch(node.value):
                    named |= {folder / Path(node.value).expanduser() for folder in (file.parent, start)}
    return found | {file for file in named if file.is_file()}


def _imported(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Import):
        return {alias.name.partition(".")[0] for alias in node.names}
    return {node.module.partition(".")[0]} if isinstance(node, ast.ImportFrom) and node.module else set()


@dataclass(frozen=True)
class Folder:
    """The folder that paths in a study start from, and the files there that one cell reads."""

    path: Path = field(default_factory=Path.cwd, compare=False)
    files: tuple[File, ...] = ()

    def reading(self, *names: str | Path | None) -> "Folder":
        """This folder with further files."""
        with chdir(self.path):
            return Folder(self.path, (*self.files, *(File(name) for name in names if name)))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Work in the folder, and import its files afresh: a worker may hold what they were in an earlier run."""
        scripts = {str(path) for file in self.files for path, _, _ in file.stamps if path.suffix == ".py"}

        def forgotten() -> dict[str, ModuleType]:
            loaded = list(sys.modules.items()) if scripts else []
            names = [name for name, module in loaded if getattr(module, "__dict__", {}).get("__file__") in scripts]
            return {name: sys.modules.pop(name) for name in names if name != "__main__"}

        earlier, search_path = forgotten(), list(sys.path)
        try:
            with chdir(self.path) if self.files else nullcontext():  # a worker needs the folder only for its files
                yield
        finally:
            forgotten()
            sys.modules.update(earlier)
            sys.path[:] = search_path
