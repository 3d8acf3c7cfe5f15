"""Frames of baseband samples with their labels."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fadeproof.core import classes as names
from fadeproof.core.errors import InputError, blaming, require
from fadeproof.core.layouts import as_array, to_complex
from fadeproof.core.power import from_db, power

MAX_SAMPLES_IN_MEMORY = 2**30  # 8 GiB of complex64
MAX_FRAMES = 2**24
MAX_FRAME_SAMPLES = 2**20


@dataclass(frozen=True)
class Stored:
    """Samples that are fetched on demand: `read(rows)` gives complex64 (len(rows), length)."""

    count: int
    length: int
    read: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Origin:
    """What reading the files showed, beyond the frames themselves."""

    notes: tuple[str, ...] = ()  # for whoever reads a result
    facts: dict[str, Any] = field(default_factory=dict)  # about recordings, for `inspect`
    named_by_files: bool = False  # the labels are only file names, which may not be classes at all
    recut: "Callable[[int], Frames] | None" = None  # the same recordings in frames of another length


class Frames:
    """Complex64 frames (frames, samples), and what is known about each.

    `samples` may have any usual layout, and `labels` may be integers, one-hot rows or names. `noise_power` is the
    true noise power per sample, where it is known. Frames with the same number in `bursts` are not independent.
    A selection shares its source and remembers each frame's `index` there, which keys every random draw.
    """

    def __init__(
        self,
        samples: ArrayLike | Tensor | Stored,
        labels: ArrayLike | Tensor | None = None,
        classes: ArrayLike | None = None,
        *,
        snr_db: ArrayLike | Tensor | None = None,
        noise_power: ArrayLike | Tensor | None = None,
        bursts: ArrayLike | Tensor | None = None,
        name: str = "the frames",
        origin: Origin | None = None,
    ) -> None:
        if not isinstance(samples, Stored):
            held = to_complex(samples)
            samples = Stored(len(held), held.shape[1], held.__getitem__)
        check_size(samples.count, samples.length)
        self._stored = samples
        self.name = name
        self.origin = origin or Origin()
        self.index = torch.arange(samples.count)
        self.classes: tuple[str, ...] = ()
        self._columns: dict[str, Tensor] = {}
        if labels is not None:
            self._columns["labels"], self.classes = names.encode(labels, classes)
        for key, values in {"snr_db": snr_db, "noise_power": noise_power, "bursts": bursts}.items():
            if values is not None:
                column = torch.from_numpy(as_array(values).astype(np.float64))
                require(column.isfinite().all(), f"{key} holds NaN or infinity. Give a number for every frame.")
                self._columns[key] = column.flatten() if column.ndim else column.expand(samples.count)
        for key, column in self._columns.items():
            require(len(column) == len(self), f"there are {len(self)} frames but {len(column)} values of {key}.")

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Tensor | slice | int | ArrayLike) -> "Frames":
        """The frames at these positions, or where this mask is true."""
        return self.at(self.index[rows if isinstance(rows, slice) else torch.as_tensor(rows)].reshape(-1))

    def __repr__(self) -> str:
        return f"Frames({len(self)} of {self.length} samples, classes={self.classes})"

    def at(self, index: Tensor) -> "Frames":
        """The frames at `index` in the source."""
        chosen = copy.copy(self)
        chosen.index = index
        vars(chosen).pop("samples", None)
        return chosen

    def unlabelled(self) -> "Frames":
        """These frames without their labels."""
        bare = copy.copy(self)
        bare.classes, bare._columns = (), {key: column for key, column in self._columns.items() if key != "labels"}
        return bare

    @property
    def source(self) -> "Frames":
        """Every frame of the data that these were selected from."""
        return self.at(torch.arange(self._stored.count))

    @property
    def length(self) -> int:
        """Samples per frame."""
        return self._stored.length

    @cached_property
    def samples(self) -> Tensor:
        """Complex64 (frames, samples), read on first use."""
        require(
            len(self) * self.length <= MAX_SAMPLES_IN_MEMORY,
            f"{self.name}: {len(self):,} frames of {self.length:,} samples are over the limit of "
            f"{MAX_SAMPLES_IN_MEMORY:,} samples in memory. Select fewer, for example with --snr.",
        )
        with blaming(self.name, "its samples cannot be read", "Check that the file is whole."):
            return self._stored.read(self.index) if len(self) else torch.empty(0, self.length, dtype=torch.complex64)

    def _column(self, key: str) -> Tensor | None:
        return self._columns[key][self.index] if key in self._columns else None

    @property
    def labels(self) -> Tensor | None:
        """Positions in `classes`, int64 (frames,)."""
        return self._column("labels")

    @property
    def snr_db(self) -> Tensor | None:
        """The SNR labels, which need not be the true SNR."""
        return self._column("snr_db")

    @property
    def noise_power(self) -> Tensor | None:
        return self._column("noise_power")

    @property
    def bursts(self) -> Tensor | None:
        return self._column("bursts")

    def noise_floor(self) -> Tensor:
        """Noise power per frame: the true one if known, else the nominal P / (1 + SNR) from the label."""
        if (known := self.noise_power) is not None:
            return known.float()
        if (snr_db := self.snr_db) is None:
            raise InputError(f"{self.name}: PNR needs the noise power, but the frames carry no SNR. Use --psr.")
        return power(self.samples) / (1 + from_db(snr_db.float()))

    def select(
        self, *, snr_db: float | Sequence[float] | None = None, classes: Sequence[str] | None = None
    ) -> "Frames":
        """The frames of these classes whose SNR label lies in (low, high), both ends included."""
        keep = torch.ones(len(self), dtype=torch.bool)
        if snr_db is not None:
            low, high = np.min(snr_db), np.max(snr_db)
            if (labelled := self.snr_db) is None:
                raise InputError(f"{self.name}: the frames carry no SNR to select by. Leave --snr out.")
            keep &= (labelled.float() >= low) & (labelled.float() <= high)  # as labels are often stored
            require(
                keep.any(),
                f"{self.name}: no frame has an SNR label from {low:g} to {high:g} dB. "
                f"Choose a range within {labelled.min():g} to {labelled.max():g}.",
            )
        if classes is not None:
            require(self.classes, f"{self.name}: the frames have no labels to select by.")
            wanted = names.match(names.as_names(classes), self.classes, self.name)
            keep &= torch.isin(self._columns["labels"][self.index], torch.tensor(wanted))
        return self[keep]

    def labels_among(self, classes: Sequence[str], owner: str) -> Tensor:
        """The labels as positions in another list of classes, matched by name."""
        if (labels := self.labels) is None:
            raise InputError(f"{self.name}: the frames have no labels. Give each frame its class.")
        present, inverse = labels.unique(return_inverse=True)
        positions = names.match([self.classes[label] for label in present], classes, f"{self.name}: {owner}")
        return torch.tensor(positions, dtype=torch.int64)[inverse]

    def audible(self) -> "Frames":
        """These frames without the all-zero ones, which have no power to compare with. NaN is an error."""
        broken = int((~self.samples.isfinite().all(1)).sum())
        require(not broken, f"{self.name}: {broken} of {len(self)} frames hold NaN or infinity. Remove them.")
        keep = (self.samples != 0).any(1)
        require(keep.any(), f"{self.name}: all {len(self)} frames are silent (every sample is zero).")
        return self if keep.all() else self[keep]

    def digest(self) -> str:
        """SHA-256 of the samples, labels and SNR labels."""
        digest = hashlib.sha256("\0".join(self.classes).encode())
        for column in (self.samples, self.labels, self.snr_db):
            if column is not None:
                digest.update(column.contiguous().numpy().data)
        return digest.hexdigest()


def check_size(count: int, length: int) -> None:
    """Refuse more frames, or longer ones, than the limits, before anything is allocated for them."""
    require(count <= MAX_FRAMES, f"its {count:,} frames are over the limit of {MAX_FRAMES:,}. Split the data.")
    require(
        length <= MAX_FRAME_SAMPLES,
        f"its frames of {length:,} samples are over the limit of {MAX_FRAME_SAMPLES:,}. Use shorter frames.",
    )


def concatenate(parts: Sequence[Frames], name: str) -> Frames:
    """One source made of several, with classes merged by name. Samples stay where they are."""
    length = parts[0].length
    for part in parts:
        require(
            part.length == length,
            f"{part.name}: its frames have {part.length} samples, but those of {parts[0].name} have {length}. "
            "Give data of one frame length.",
        )
    starts = torch.tensor([0, *map(len, parts)]).cumsum(0)
    check_size(int(starts[-1]), length)

    def read(rows: Tensor) -> Tensor:
        samples = torch.empty(len(rows), length, dtype=torch.complex64)
        owner = torch.bucketize(rows.contiguous(), starts, right=True) - 1
        for number in owner.bincount().nonzero()[:, 0].tolist():
            inside = (owner == number).nonzero()[:, 0]
            found = parts[number][rows[inside] - starts[number]].samples
            if len(inside) == len(rows):
                return found
            samples.numpy()[inside.numpy()] = found.numpy()  # row by row, where torch goes sample by sample
        return samples

    def joined(columns: list[Tensor | None]) -> Tensor | None:
        present = [column for column in columns if column is not None]
        return torch.cat(present) if len(present) == len(parts) else None

    def bursts(part: Frames, start: Tensor) -> Tensor:
        own = part.bursts
        return start + (torch.arange(len(part)) if own is None else own.unique(return_inverse=True)[1])

    _, classes = names.merge([name for part in parts for name in part.classes])
    return Frames(
        Stored(int(starts[-1]), length, read),
        joined([part.labels_among(classes, name) if part.classes else None for part in parts]),
        classes,
        snr_db=joined([part.snr_db for part in parts]),
        noise_power=joined([part.noise_power for part in parts]),
        bursts=joined(list(map(bursts, parts, starts))) if any(part.bursts is not None for part in parts) else None,
        name=name,
        origin=Origin(
            tuple(dict.fromkeys(note for part in parts for note in part.origin.notes)),
            named_by_files=all(part.origin.named_by_files for part in parts),
        ),
    )
