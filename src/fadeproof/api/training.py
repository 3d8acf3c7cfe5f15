"""`train`: a built-in classifier, on a split that does not leak."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fadeproof.core.devices import choose_device
from fadeproof.core.errors import look_up, require
from fadeproof.core.frames import Frames
from fadeproof.core.provenance import provenance
from fadeproof.core.splits import split
from fadeproof.core.training import best_epoch
from fadeproof.formats import model_file
from fadeproof.receivers.loading import build_network, save_receiver
from fadeproof.receivers.networks import ARCHITECTURES
from fadeproof.receivers.receiver import Receiver, Source
from fadeproof.receivers.training import Examples, train_classifier
from fadeproof.report.notebook import as_html
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Trained:
    """A trained receiver. `record` has each epoch's validation accuracy, the epoch kept and the test accuracy."""

    receiver: Receiver
    architecture: str
    record: dict[str, Any]

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return as_html(self.table(), self.plot())

    def table(self) -> Table:
        """The frames of each part, and the accuracy of the epoch that was kept."""
        record = self.record
        scores = {"validation": max(record["validation_accuracy"]), "test": record["test_accuracy"]}
        rows = [
            (part, f"{count:,}", f"{scores[part]:.1%}" if part in scores else "")
            for part, count in record["frames"].items()
        ]
        return Table((self.architecture, "Frames", "Accuracy"), rows)

    def plot(self) -> "Figure":
        """Validation accuracy against epoch."""
        from fadeproof.report.training_figure import by_epoch

        return by_epoch(self.record["validation_accuracy"], self.record["best_epoch"])

    def save(self, path: str | Path, record_split: bool = True) -> None:
        """Write one safetensors file with the weights, architecture, classes, scaling and split."""
        receiver = self.receiver if record_split else replace(self.receiver, split=None)
        save_receiver(model_file.checked_name(path), receiver, self.architecture, self.record)


def train(
    frames: Frames,
    arch: str = "cnn1d",
    *,
    scale: str = "unit-power",
    epochs: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Trained:
    """Train on 70% of each run, keep the best epoch on another 10%, and test on the last 20%."""
    arch = look_up("architecture", arch, {name: name for name in ARCHITECTURES})
    place = choose_device(device)
    present = [] if frames.labels is None else frames.labels.unique().tolist()
    classes = [frames.classes[label] for label in present]
    require(len(classes) >= 2, f"{frames.name}: training needs two classes or more, and there are {len(classes)}.")
    audible = frames.audible()
    *parts, seen = split(audible)
    module = build_network(arch, len(classes), frames.length, seed).to(place)
    receiver = Receiver(module, classes, scale, layout="2xn", output="logits", name=arch, samples=frames.length)

    def examples(part: Frames) -> Examples:
        return part.samples.to(place), part.labels_among(classes, arch).to(place)

    training, validation, test = map(examples, parts)
    receiver = replace(receiver, split=seen, source=Source(architecture=arch)).batched_for(test[0])
    schedule = ARCHITECTURES[arch].schedule
    schedule = replace(schedule, epochs=schedule.epochs_for(len(parts[0])) if epochs is None else epochs)
    scores = train_classifier(receiver, training, validation, schedule, seed)
    options = {"arch": arch, "scale": receiver.scale, "epochs": schedule.epochs}
    record = {
        "frames": {name: len(part) for name, part in zip(("train", "validation", "test"), parts, strict=True)},
        "silent_frames": len(frames) - len(audible),
        "validation_accuracy": scores,
        "best_epoch": best_epoch(scores),
        "test_accuracy": float((receiver.decide(test[0]) == test[1]).double().mean()),
        "provenance": provenance(seed, place, options, frames_sha256=audible.digest()),
    }
    return Trained(receiver, arch, record)
