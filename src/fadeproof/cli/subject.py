"""The options of every verb that judges a model on data, written once."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import typer

import fadeproof as fp
from fadeproof.cli import options


@dataclass(frozen=True)
class Subject:
    """A model, its decision rule and its data, as the command line gives them."""

    data: options.Data = None
    model: options.Model = None
    weights: options.Weights = None
    trust: options.Trust = False
    classes: options.Classes = None
    scale: options.Scale = None
    layout: options.Layout = None
    front_end: options.FrontEnd = None
    same: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="Classes that count as the same. Repeat it for each group."),
    ] = None
    reject_below: Annotated[
        float | None, typer.Option(metavar="P", help="The receiver rejects a frame below this probability.")
    ] = None
    rejection: Annotated[
        str, typer.Option(metavar="NAME", help="lost: an adversary wins by causing one. safe: it needs a wrong class.")
    ] = "lost"
    samples: options.Samples = None
    dtype: options.DType = None
    arrays: options.Arrays = None
    keep_silence: options.KeepSilence = False
    snr: options.SnrSelection = None
    seed: options.Seed = 0
    device: options.Device = None

    def load(self, generated: int) -> tuple["fp.Receiver", "fp.Frames", dict[str, Any]]:
        """The receiver, the frames (with no DATA, so many `generated` ones), and the options that each verb takes."""
        rule = fp.Rule(self.same or (), self.reject_below, self.rejection)
        receiver = fp.load_receiver(
            self.model,
            self.weights,
            classes=self.classes.split(",") if self.classes else (),
            scale=self.scale,
            layout=self.layout,
            front_end=self.front_end,
            trust=self.trust,
        )
        samples = receiver.samples if self.samples is None else self.samples
        how = options.reading(samples, self.dtype, self.arrays, self.keep_silence)
        frames = options.frames_from(self.data, self.snr, generated, "10:18", self.seed, **how)
        return receiver, frames, {"rule": rule, "seed": self.seed, "device": self.device}

    def other(self, model: str) -> "fp.Receiver":
        """A further model. It takes --classes and --scale where its file carries none."""
        receiver = fp.load_receiver(model, trust=self.trust)
        classes = receiver.classes or (self.classes.split(",") if self.classes else ())
        return replace(receiver, classes=classes, scale=receiver.scale or self.scale)


with_subject = options.grouped("subject", Subject)
