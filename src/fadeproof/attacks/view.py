"""What the adversary knows and wants. An attack gets these and never the scene, so it cannot cheat."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.channels import Drawn
from fadeproof.core.errors import InputError, require
from fadeproof.core.power import to_db
from fadeproof.core.seeds import Streams
from fadeproof.receivers.rule import REJECTED, Decider

_MANY_CLASSES = 4  # in a group under --same; with three, fine plans gain nothing


@dataclass(frozen=True)
class KnownChannel:
    """The adversary's belief about each frame's channel.

    `doubt` draws what else the channel might be, or is None if the adversary is sure. `nmse` is how far off it
    expects its best guess to be.
    """

    best_guess: Drawn
    doubt: Callable[[Drawn, Streams], Drawn] | None = None
    nmse: float = 0.0

    def __getitem__(self, rows: Tensor) -> "KnownChannel":
        return replace(self, best_guess=self.best_guess[rows])

    def draw(self, streams: Streams) -> Drawn:
        """One channel a frame that fits what the adversary knows."""
        return self.best_guess if self.doubt is None else self.doubt(self.best_guess, streams)


@dataclass(frozen=True)
class Side:
    """What the adversary can learn from beforehand: S frames, none of which is judged, and the band's spectrum."""

    frames: Tensor  # complex64 (S, N)
    reference_energy: Tensor  # (S,)
    spectrum: Tensor  # the mean share of power in each DFT bin: (N,)
    channel: KnownChannel  # what it knows of a channel that it has not yet seen
    streams: Streams
    specimens: Tensor  # some of the side frames, and of the judged ones if it gets to know those: (K, N)
    specimen_reference: Tensor  # their reference energies: (K,)
    _learnt: dict[object, Any] = field(default_factory=dict)

    def of_specimens(self) -> "Side":
        """With the specimens as its frames, of which there are some even where no frame is spare."""
        rows = torch.arange(len(self.specimens), device=self.specimens.device)
        frames, reference = self.specimens, self.specimen_reference
        streams = Streams.of(0, "specimens", rows)
        return Side(frames, reference, self.spectrum, self.channel[rows * 0], streams, frames, reference)

    def once[T](self, key: object, learn: Callable[[], T]) -> T:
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
    reference_energy: Tensor  # the energy of a budget of 0 dB: (B,)
    channel: KnownChannel
    side: Side
    streams: Streams  # the adversary's own randomness, one stream a frame
    is_exact: bool = False  # whether a waveform that works on the view is sure to work
    effort: float = 1.0
    others: tuple["View", ...] = ()  # further receivers that the same waveforms must fool
    overheard: Tensor | None = None  # its own copy of the frames, if it has one, also where it knows them exactly

    def __len__(self) -> int:
        return len(self.streams)

    def __getitem__(self, rows: Tensor) -> "View":
        """The view of the frames at these positions, which may repeat."""
        by_frame = self.known_frames, self.known_labels, self.overheard
        frames, labels, overheard = (None if known is None else known[rows] for known in by_frame)
        return replace(
            self,
            known_frames=frames,
            known_labels=labels,
            overheard=overheard,
            reference_energy=self.reference_energy[rows],
            channel=self.channel[rows],
            streams=self.streams[rows],
            others=tuple(other[rows] for other in self.others),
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

    def each(self, change: Callable[["View"], "View"]) -> "View":
        """This view with the same change made for every receiver."""
        return replace(change(self), others=tuple(map(change, self.others)))

    def blind(self) -> "View":
        """This view as an attack that ignores the fading takes it."""
        return self.each(lambda view: replace(view, channel=KnownChannel(view.side.channel.best_guess[view.rows * 0])))

    def drawn(self, streams: Streams) -> "View":
        """This view with one draw of each uncertain channel taken for the truth."""
        channels = [view.channel.draw(streams.fork("channel", k)) for k, view in enumerate((self, *self.others))]
        first, *others = (
            replace(v, channel=KnownChannel(c)) for v, c in zip((self, *self.others), channels, strict=True)
        )
        return replace(first, others=tuple(others))

    def of_side(self) -> "View":
        """The view of the side frames, labelled by the adversary's model."""
        side = self.side
        require(len(side.frames), "it learns from side frames, and there are none. Give more frames than --frames.")
        require(not self.others, "it attacks one receiver, not several.")
        labels = side.once("labels", lambda: self.model.logits(side.frames).argmax(1))
        return View(
            self.model, side.frames, labels, side.reference_energy, side.channel, side, side.streams, effort=self.effort
        )

    def levels_db(self, budgets: Tensor) -> list[float]:
        """Budgets (budgets, B) on the audit's own axis."""
        return [round(level, 3) for level in to_db(budgets[:, 0] / self.reference_energy[0]).tolist()]

    def forked(self, *purpose: object) -> "View":
        """This view with fresh randomness."""
        return replace(self, streams=self.streams.fork(*purpose))

    def turns(self, usual: float) -> int:
        """A number of steps, scaled by the effort."""
        return max(1, round(usual * self.effort))


def _known[T](value: T | None, what: str) -> T:
    if value is None:
        raise InputError(f"it needs {what}, which this threat does not know. Choose another --threat or --attack.")
    return value


@dataclass(frozen=True)
class Goal:
    """Which of the receiver's classes to attack (by default all), and the class to be taken for (by default any).

    Classes are positions among the receiver's outputs, and `rule` is how the product decides from its scores.
    """

    target: int | None = None
    attacked: tuple[int, ...] | None = None
    rule: Decider = field(default_factory=Decider)

    @property
    def rejection_wins(self) -> bool:
        """Whether it is a success to have a frame rejected."""
        return self.rule.rejection_is_loss and self.target is None

    @property
    def needs_any_sure_class(self) -> bool:
        """Whether any wrong class will do, but only above a threshold, which the nearest one may never reach."""
        return self.target is None and self.rule.rejects and not self.rejection_wins

    @property
    def is_choosy(self) -> bool:
        """Whether it is not enough to spoil the frame."""
        return self.target is not None or self.needs_any_sure_class

    def is_narrow(self, classes: int) -> bool:
        """Whether few waveforms meet it: it is choosy, the model is a detector, or many classes count as one."""
        sizes = Counter(self.rule.groups or range(classes)).values()
        return self.is_choosy or len(sizes) == 2 or max(sizes) >= _MANY_CLASSES

    def covers(self, labels: Tensor) -> Tensor:
        """Whether frames of these classes are attacked: bool (B,)."""
        chosen = ~self.rule.is_right(labels.new_tensor(REJECTED if self.target is None else self.target), labels)
        return chosen if self.attacked is None else chosen & torch.isin(labels, labels.new_tensor(self.attacked))

    def wanted(self, labels: Tensor, classes: int) -> Tensor:
        """The decisions that count as a success for frames of these classes: bool (B, classes)."""
        if self.target is None:
            return ~self.rule.like(labels, classes)
        return self.rule.like(torch.full_like(labels, self.target), classes)

    def is_met(self, decisions: Tensor, labels: Tensor) -> Tensor:
        """Whether the rule's decisions (..., B) on frames of these classes (B,) are successes."""
        if self.target is not None:
            return self.rule.is_right(decisions, torch.full_like(labels, self.target))
        return ~self.rule.is_right(decisions, labels) & ((decisions != REJECTED) | self.rejection_wins)


@dataclass(frozen=True)
class LeastPower:
    """One waveform a frame (B, N), which is sent at every budget that can afford it."""

    sent: Tensor


# (view, goal, energy budgets (budgets, B), rising) to waveforms (budgets, B, N).
Attack = Callable[[View, Goal, Tensor], Tensor | LeastPower]
