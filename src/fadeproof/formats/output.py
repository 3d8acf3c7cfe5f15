"""Writing files so that a failed or interrupted run leaves earlier results as they were."""

import csv
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fadeproof.core.errors import InputError, require

RESULTS = "results.json"
_USUAL_FILES = (RESULTS, "results.csv", "frames.csv", "report.html")
_KEPT_APART = (
    "audit",
    "stress",
    "compare",
    "estimate",
    "certify",
    "harden",
    "sensing",
    "sensing-map",
    "run",
    "reproduce",
)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A temporary folder inside `folder`, from which files can be renamed into place."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot write in this folder ({error.strerror}). Choose another --out.") from error
    try:
        with scratch as name:
            yield Path(name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` if the block succeeds."""
    require(not path.is_dir(), f"{path}: this is a folder. Give --out the name of a file.")
    with scratch_in(path.parent) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


def _run_in(folder: Path) -> tuple[str | None, set[Path]]:
    """The kind and the files of the run that is saved in this folder, if there is one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        results = json.loads((folder / RESULTS).read_bytes())
        if isinstance(results["format"], int):  # and not another program's list of files
            return results.get("kind"), {folder / name for name in [*results["files"], RESULTS]}
    return None, set()


def written_in(folder: Path) -> set[Path]:
    return _run_in(folder)[1]


def _keep_others_files(folder: Path, names: Iterable[str], earlier: set[Path]) -> None:
    for path in (folder / name for name in names):
        require(
            path in earlier or not path.exists(),
            f"{path}: the results would replace it, but fadeproof did not write it. Move it, or choose another --out.",
        )


def keep_other_results(folder: Path, kind: str) -> None:
    """Refuse a folder that holds another verb's results, which a sign-off needs side by side, or another program's."""
    held, earlier = _run_in(folder)
    _keep_others_files(folder, _USUAL_FILES, earlier)
    require(
        held == kind or held not in _KEPT_APART,
        f"{folder}: it holds the results of `{held}`, which `{kind}` would replace. Use --out {folder / kind}.",
    )


@contextmanager
def publishing(folder: Path, results: dict[str, Any]) -> Iterator[Path]:
    """A folder to write a run's files in. If the block succeeds, they and `results.json` move into `folder`.

    `results.json` lists the run's files. Those that an earlier run listed and this one lacks are removed, so that
    no figure outlives its numbers; anything else in the folder is left alone, and never replaced.
    """
    with scratch_in(folder) as scratch:
        yield scratch
        files = sorted(path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file())
        text = json.dumps(results | {"files": files}, indent=1, allow_nan=False, ensure_ascii=False)
        (scratch / RESULTS).write_text(text + "\n", encoding="utf-8")
        files.append(RESULTS)
        _keep_others_files(folder, files, earlier := written_in(folder))
        for name in files:
            (folder / name).parent.mkdir(exist_ok=True)
            (scratch / name).replace(folder / name)
        for path in earlier - {folder / name for name in files}:
            if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
                path.unlink()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, header))
        writer.writerows(map(inert, row) for row in rows)


def link_or_copy(source: str, target: str) -> None:
    """Give a large file a second name, or copy it where that is on another file system."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
