"""What the cells of a study do: train or harden a model, weigh it, and run one attack on it."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from fadeproof.api.audit import audit
from fadeproof.api.harden import harden
from fadeproof.api.training import train
from fadeproof.api.verbs import as_run
from fadeproof.core.errors import InputError, require
from fadeproof.core.splits import Split, split
from fadeproof.formats.model_file import SUFFIX
from fadeproof.receivers.adapting import adapt, frames_for
from fadeproof.studies.files import Folder
from fadeproof.studies.subjects import Data, Model, saved

_TIMED_FRAMES = 256


def trained(data: Data, **options: Any) -> dict[str, Any]:
    """The `files` of the model that `train` makes with these options, and its `test_accuracy`."""
    result = train(data.load(), **options)
    return {"files": saved(result.save, SUFFIX), "test_accuracy": result.record["test_accuracy"], "notes": []}


def hardened(model: Model, data: Data, folder: Folder, **options: Any) -> dict[str, Any]:
    """The `files` of the model after `harden` with these options, and the `notes` on it."""
    with model.loaded() as receiver, folder.entered():
        result = harden(receiver, data.load(), **options)
        return {"files": saved(result.save, result.suffix), "notes": result.record["notes"]}


def seen_by_any(training: Sequence[Data], models: Sequence[Model]) -> str:
    """The frames that training on these data sets uses, or that one of these models saw, as the text of a `Split`."""
    splits = [split(data.load().audible())[3] for data in training]
    for model in models:
        with model.loaded() as receiver:
            splits += [receiver.split] if receiver.split else []
    return Split.union(splits).seen


def weighed(model: Model, data: Data, device: str) -> dict[str, Any]:
    """A model's cost. Multiply-adds are those of its convolutions and matrix products; None where torch sees none."""
    with model.loaded() as given:
        frames, place = frames_for(given, data.load()), torch.device(device)
        receiver, _ = adapt(given, frames, place)
        samples = frames[torch.linspace(0, len(frames) - 1, _TIMED_FRAMES).long()].samples.to(place)
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            receiver.scores(samples).cpu()
            seconds.append(time.perf_counter() - start)
        copy, counter = receiver.differentiable(), FlopCounterMode(display=False)
        # Fused recurrent layers would go uncounted.
        with suppress(InputError), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), counter:
            copy.on(torch.device("cpu")).scores(samples[:2].cpu())
        weights = copy.module.parameters() if isinstance(copy.module, nn.Module) else ()
        return {
            "parameters": sum(tensor.numel() for tensor in weights) or None,
            "multiply_adds": counter.get_total_flops() // 4 or None,  # two operations each, on two frames
            "seconds_per_frame": min(seconds) / len(samples),
        }


def attacked(
    model: Model, data: Data, folder: Folder, seen: str | None = None, surrogate: Model | None = None, **options: Any
) -> dict[str, Any]:
    """The audit of one threat and one attack, on frames outside `seen`, with its verdicts frame by frame."""
    with ExitStack() as stack:
        receiver = stack.enter_context(model.loaded())
        stand_in = replace(stack.enter_context(surrogate.loaded()), name="the surrogate") if surrogate else None
        stack.enter_context(folder.entered())
        knows_split = receiver.split is not None and receiver.split.is_whole
        if seen:
            receiver = replace(receiver, split=Split.union([Split(seen), *filter(None, [receiver.split])]))
        result = audit(receiver, data.load(), surrogate=stand_in, **options)
    record, run = result.record, as_run(result)
    require(record["curves"], record["notes"][0] if record["notes"] else "")
    (curve,), is_attacked = record["curves"], run.flags("attacked")
    nothing = np.zeros((len(curve["budget_db"]), is_attacked.sum()), bool)
    return {
        **{key: record[key] for key in ("axis", "labelled", "notes", "threats")},
        "knows_split": knows_split,
        "untested_classes": record["scope"]["untested_classes"],
        "samples": record["data"]["samples"],
        "hashes": {key: record["provenance"][key] for key in ("frames_sha256", "model_sha256")},
        "curve": curve,
        **{"index": np.array(run.columns["index"]), "blocks": run.blocks},
        **{"correct": run.flags("correct"), "attacked": is_attacked},
        "least_db": run.least_db(curve)[is_attacked],
        "lost": result.fooled.lost[curve["threat"], curve["attack"]].numpy() if result.fooled else nothing,
    }
