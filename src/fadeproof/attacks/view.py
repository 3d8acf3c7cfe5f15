"""What the adversary knows and wants. An attack gets these and never the scene, so it cannot cheat."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.channels import Drawn
from fadeproof.core.errors import InputError
from fadeproof.core.seeds import Streams

T = TypeVar("T")


@dataclass(frozen=True)
class KnownChannel:
    """The adversary's belief about each frame's channel. `doubt` draws what else it might be; None if it is sure."""

    best_guess: Drawn
    doubt: Callable[[Drawn, Streams], Drawn] | None = None

    def __getitem__(self, rows: Tensor) -> "KnownChannel":
        return replace(self, best_guess=self.best_guess[rows])

    def draw(self, streams: Streams) -> Drawn:
        """One channel a frame that fits what the adversary knows."""
        return self.best_guess if self.doubt is None else self.doubt(self.best_guess, streams)


@dataclass(frozen=True)
class Side:
    """Frames to learn from (S, N), none of which is judged, and the mean spectrum of the band (N,)."""

    frames: Tensor
    spectrum: Tensor
    streams: Streams
    _learnt: dict[object, Any] = field(default_factory=dict)

    def once(self, key: object, learn: Callable[[], T]) -> T:
        """What `learn` returns, computed for the first chunk of frames and kept for the rest."""
        if key not in self._learnt:
            self._learnt[key] = learn()
        return self._learnt[key]


@dataclass(frozen=True)
class View:
    """The adversary's knowledge of a chunk of B frames. Asking for what the threat withholds is an `InputError`."""

    known_model: Model | None
    known_frames: Tensor | None
    known_labels: Tensor | None
    channel: KnownChannel
    side: Side
    streams: Streams  # the adversary's own randomness, one stream a frame
    is_exact: bool = False  # whether a waveform that works on the view is sure to work
    effort: float = 1.0

    def __len__(self) -> int:
        return len(self.streams)

    def __getitem__(self, rows: Tensor) -> "View":
        """The view of the frames at these positions, which may repeat."""
        frames, labels = (None if known is None else known[rows] for known in (self.known_frames, self.known_labels))
        return replace(
            self, known_frames=frames, known_labels=labels, channel=self.channel[rows], streams=self.streams[rows]
        )

    @property
    def model(self) -> Model:
        return _known(self.known_model, "the model")

    @property
    def frames(self) -> Tensor:
        """The adversary's copy of the frames: complex64 (B, N)."""
        return _known(self.known_frames, "the frame")

    @property
    def labels(self) -> Tensor:
        """The true classes if the copy is exact, else what the adversary's model makes of it: (B,)."""
        return self.model.logits(self.frames).argmax(1) if self.known_labels is None else self.known_labels

    @property
    def samples(self) -> int:
        return len(self.side.spectrum)

    @property
    def rows(self) -> Tensor:
        return torch.arange(len(self), device=self.streams.device)

    def forked(self, *purpose: object) -> "View":
        """This view with fresh randomness."""
        return replace(self, streams=self.streams.fork(*purpose))

    def turns(self, usual: int) -> int:
        """A number of steps, scaled by the effort."""
        return max(2, round(usual * self.effort))


def _known(value: T | None, what: str) -> T:
    if value is None:
        raise InputError(f"it needs {what}, which this threat does not know. Choose another --threat or --attack.")
    return value


@dataclass(frozen=True)
class Goal:
    """Which of the receiver's classes to attack (by default all), and the class to be taken for (by default any)."""

    target: int | None = None
    attacked: tuple[int, ...] | None = None

    def covers(self, labels: Tensor) -> Tensor:
        """Whether frames of these classes are attacked: bool (B,)."""
        chosen = labels != (-1 if self.target is None else self.target)
        return chosen if self.attacked is None else chosen & torch.isin(labels, labels.new_tensor(self.attacked))

    def wanted(self, labels: Tensor, classes: int) -> Tensor:
        """The decisions that count as a success for frames of these classes: bool (B, classes)."""
        every = torch.arange(classes, device=labels.device).expand(len(labels), -1)
        return every != labels[:, None] if self.target is None else every == self.target


@dataclass(frozen=True)
class LeastPower:
    """One waveform a frame (B, N), which is sent at every budget that can afford it."""

    sent: Tensor


# (view, goal, energy budgets (budgets, B), rising) to waveforms (budgets, B, N).
Attack = Callable[[View, Goal, Tensor], Tensor | LeastPower]
