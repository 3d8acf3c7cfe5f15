"""Data and models as the inputs of cells: plain descriptions, from which any worker can load them."""

import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fadeproof.core.errors import require
from fadeproof.core.frames import MAX_FRAMES, Frames
from fadeproof.core.plugins import is_plugin
from fadeproof.core.ranges import steps
from fadeproof.core.runs import sample_evenly
from fadeproof.formats.data import load
from fadeproof.receivers.loading import load_receiver
from fadeproof.receivers.receiver import Receiver
from fadeproof.signals.generator import generate
from fadeproof.studies.cells import Cell
from fadeproof.studies.files import Folder

_STEM = "model"


@dataclass(frozen=True)
class Data:
    """The frames in `paths`, or else so many `generated` ones. The rest are options of `load` and `generate`."""

    paths: tuple[str, ...] = ()
    folder: Folder = field(default_factory=Folder)
    generated: int = 0
    snr_db: tuple[float, float] | None = None
    samples: int | None = None
    seed: int = 0
    dtype: str | None = None
    arrays: tuple[tuple[str, str], ...] = ()
    keep_silence: bool = False
    at_most: int = MAX_FRAMES  # of the frames in `paths`, taken evenly

    def load(self) -> Frames:
        return _loaded(self, self.folder.path)


@functools.lru_cache(maxsize=2)
def _loaded(data: Data, folder: Path) -> Frames:
    """A worker's cells mostly share their data."""
    if not data.paths:
        snr_db = steps("snr", "{}:{}".format(*data.snr_db or (0, 18)))
        return generate(data.generated, snr_db=snr_db, samples=data.samples or 128, seed=data.seed)
    paths = (folder / Path(path).expanduser() for path in data.paths)  # some are read later, from elsewhere
    frames = load(
        *paths, samples=data.samples, dtype=data.dtype, arrays=dict(data.arrays), keep_silence=data.keep_silence
    )
    frames.name = ", ".join(data.paths)
    return sample_evenly(frames.select(snr_db=data.snr_db), data.at_most, seed=0)


@dataclass(frozen=True)
class Model:
    """The arguments of `load_receiver`; with no `file`, the bundled classifier.

    `made` is a cell that trains, and then its value. Its `files` replace the model's, or the weights of a `file.py`.
    `content` is a digest of what loading gives, since a model can keep its weights in files that are named nowhere.
    """

    file: str | None = None
    folder: Folder = field(default_factory=Folder)
    weights: str | None = None
    classes: Sequence[str] = ()
    scale: str | None = None
    layout: str | None = None
    front_end: str | None = None
    trust: bool = False
    made: Cell | dict[str, Any] | None = None
    content: str = ""

    def pinned(self) -> "Model":
        """This model with its `content`, unless that is drawn anew at each load."""
        with self.loaded() as first, self.loaded() as second:
            return replace(self, content=_content(first)) if _content(first) == _content(second) else self

    @contextmanager
    def loaded(self) -> Iterator[Receiver]:
        """The receiver, for use while its files can be imported."""
        with self.folder.entered(), tempfile.TemporaryDirectory() as scratch:
            file, weights = self.file, self.weights
            if isinstance(self.made, dict):
                for ending, content in self.made["files"].items():
                    Path(scratch, _STEM + ending).write_bytes(content)
                made = str(Path(scratch, _STEM + min(self.made["files"], key=len)))
                file, weights = (file, made) if is_plugin(file or "") else (made, None)
            options = {"scale": self.scale, "layout": self.layout, "front_end": self.front_end}
            receiver = load_receiver(file, weights, classes=self.classes, trust=self.trust, **options)
            if self.content and self.made is None:
                is_same = _content(receiver) == self.content
                require(is_same, f"{file}: its weights are not what they were when the run began. Run it again.")
            yield replace(receiver, name="the model")


def _content(receiver: Receiver) -> str:
    return receiver.file_sha256 or receiver.digest()


def saved(save: Callable[[Path], None], suffix: str) -> dict[str, bytes]:
    """The files that `save` writes for a model, by what follows its name."""
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, _STEM + suffix))
        return {path.name.removeprefix(_STEM): path.read_bytes() for path in Path(folder).iterdir()}
