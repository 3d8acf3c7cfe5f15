"""Finding what a user did not say about a model: its layout, kind of output, scaling and class order."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fadeproof.core.classes import canonical, is_modulation, is_noise, numbered
from fadeproof.core.errors import InputError, require
from fadeproof.core.frames import Frames
from fadeproof.core.runs import sample_evenly
from fadeproof.core.seeds import Streams
from fadeproof.formats.radioml import CLASSES_2018
from fadeproof.receivers.front_end import LAYOUTS, SCALES
from fadeproof.receivers.outputs import Network, kind_of, to_logits
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.twins import with_twin
from fadeproof.receivers.wrappers import Declared, TakesNumPy
from fadeproof.signals.generator import CLASSES as CLASSES_2016

_PROBE_FRAMES = 192
_FIT_SHARE = 0.35  # of the way from chance to perfect; a wrongly scaled model gets about 0.1
_SAME_DECISIONS = 0.9


@dataclass(frozen=True)
class _Trial:
    receiver: Receiver
    decisions: Tensor
    correct: Tensor
    accuracy: float  # the mean over classes


def frames_for(receiver: Receiver, frames: Frames) -> Frames:
    """The frames as this receiver is to get them.

    Recordings are cut at its length. Labels that are only the names of files are dropped if none names a class.
    """
    recut = frames.origin.recut
    if recut and receiver.samples not in (None, frames.length) and len(frames) == len(frames.source):
        frames = recut(int(receiver.samples or 0))
    known = set(map(canonical, receiver.classes))

    def is_class(name: str) -> bool:
        is_sensing = not known and len(frames.classes) > 1 and is_noise(name)
        return canonical(name) in known or is_modulation(name) or is_sensing or (name.isdigit() and not recut)

    if frames.origin.named_by_files and not any(map(is_class, frames.classes)):
        return frames.unlabelled()
    return frames


def adapt(receiver: Receiver, frames: Frames, device: torch.device) -> tuple[Receiver, list[str]]:
    """The receiver on `device` with every setting filled in, and a note on each setting that was chosen for it."""
    require(
        receiver.samples in (None, frames.length),
        f"{receiver.name} takes frames of {receiver.samples} samples, but those of {frames.name} have {frames.length}. "
        f"Give it frames of {receiver.samples} samples, or recordings, which are cut to fit.",
    )
    if not (receiver.scale and receiver.layout and receiver.classes) and (snr_db := frames.snr_db) is not None:
        frames = frames[snr_db >= snr_db.median()]  # where a right guess stands out
    probe = sample_evenly(frames, _PROBE_FRAMES, seed=0).audible()
    samples = probe.samples.to(device)
    receiver, notes = _settle(receiver.on(device), probe, samples)
    if _depends_on_its_batch(receiver, samples):
        module, *copies = (Declared(network, (), most=1) for network in (receiver.module, *receiver.candidates))  # type: ignore[arg-type]
        receiver = replace(receiver, module=module, candidates=tuple(copies))
        notes.append(
            "The model's scores for a frame depend on the rest of its batch, so it was run one frame at a time."
        )
    return with_twin(receiver, samples), notes


def _depends_on_its_batch(receiver: Receiver, samples: Tensor) -> bool:
    """Whether company changes a frame's scores by more than rounding, or than the model's own randomness."""
    together = receiver.logits(torch.cat([samples[:1], 2 * samples[:3].flip(0)]))[0]
    alone = receiver.logits(samples[:1])
    gap = (together - alone).abs().max() / alone.clamp(min=-100).abs().max()
    tolerance = 1e-4 if receiver.dtype.itemsize >= 4 else 2e-2
    return bool(gap > tolerance) and not receiver.is_random_on(samples[:1], alone)


def _settle(given: Receiver, probe: Frames, samples: Tensor) -> tuple[Receiver, list[str]]:
    receiver, layouts = _calling(given, samples)
    receiver = replace(receiver, layout=layouts[0], scale=receiver.scale or "unit-power").batched_for(samples)
    if receiver.output is None:
        receiver = replace(receiver, output=kind_of(_varied_scores(receiver, samples[:8])))
    columns = to_logits(receiver.scores(samples[:2]), str(receiver.output)).shape[1]
    orders = _class_orders(given, probe, columns)
    scales = [given.scale] if given.scale else list(SCALES)
    candidates = [replace(receiver, layout=layout, scale=scale) for layout in layouts for scale in scales]
    if probe.labels is None:
        require(
            given.scale,
            f"{given.name}: {probe.name} has no labels, so the model's input scaling cannot be found. "
            f"Pass --scale, one of {', '.join(SCALES)}.",
        )
        require(
            len(layouts) == 1 or layouts[0] in ("2xn", "1x2xn", "2xnx1"),
            f"{given.name}: without labels its layout cannot be found. Pass --layout, one of {', '.join(layouts)}.",
        )
        return replace(candidates[0], classes=orders[0]), []
    is_guessed = not given.classes and orders != [numbered(columns)]
    if len(candidates) == 1 and not is_guessed:
        return replace(candidates[0], classes=orders[0]), []
    best = _best_fit(
        given, _trials(candidates, orders, probe, samples), len(probe.labels_among(orders[0], given.name).unique())
    )
    chosen = {"scale": len(scales) > 1, "layout": best.receiver.layout != layouts[0], "classes": is_guessed}
    found = [f"{key} {_text(getattr(best.receiver, key))}" for key, was_chosen in chosen.items() if was_chosen]
    note = f"The labelled frames were used to choose {' and '.join(found)} ({best.accuracy:.0%} right)."
    return best.receiver, [note] if found else []


def _calling(receiver: Receiver, samples: Tensor) -> tuple[Receiver, list[str]]:
    """The receiver and its layouts. A function may want NumPy arrays, and a traced model one frame at a time."""
    try:
        return receiver, _layouts(receiver, samples)
    except InputError:
        module = receiver.module
        if isinstance(module, nn.Module):
            other: Network = Declared(module, (), most=1)
        else:
            other = TakesNumPy(module)
        with suppress(InputError):
            return (changed := replace(receiver, module=other)), _layouts(changed, samples)
        raise


def _text(setting: str | tuple[str, ...]) -> str:
    return setting if isinstance(setting, str) else ",".join(setting)


def _layouts(receiver: Receiver, samples: Tensor) -> list[str]:
    """The layouts on which the module runs."""
    working, errors = [], []
    for layout in [receiver.layout] if receiver.layout else LAYOUTS:
        try:
            with warnings.catch_warnings(action="ignore"):  # about layouts that the module was never meant to get
                scores = replace(receiver, layout=layout, scale="unit-power").scores(samples[:1].repeat(3, 1))
            if scores.shape[1] in (1, len(receiver.classes) or scores.shape[1]):
                working.append(layout)
            else:
                errors.append(InputError(_count_mismatch(receiver, scores.shape[1])))
        except InputError as error:
            errors.append(error)
    if "complex" in working[1:]:  # a module that also takes real input drops the imaginary part
        working.remove("complex")
    if not working:
        raise next((error for error in errors if "--classes" in str(error)), errors[0])
    return working


def _count_mismatch(receiver: Receiver, columns: int) -> str:
    return (
        f"{receiver.name}: it gives {columns} scores a frame, but {len(receiver.classes)} classes are named. "
        "Pass --classes with a name for each output, in order."
    )


def _varied_scores(receiver: Receiver, samples: Tensor) -> Tensor:
    """Scores of inputs far from the data too, where a lone logit leaves [0, 1] and a probability cannot."""
    noise = Streams.of(0, "varied", torch.arange(len(samples), device=samples.device)).complex_normal(samples.shape[1])
    scores = receiver.scores(samples)
    with suppress(InputError):  # a model may refuse what its gain control would never let through
        wild = torch.cat([noise, -noise, 300 * noise, -300 * noise])
        scores = torch.cat([scores, replace(receiver, scale="none").scores(wild)])
    return scores[~scores.isnan().any(1)] if not scores.isnan().all() else scores


def _class_orders(receiver: Receiver, frames: Frames, columns: int) -> list[tuple[str, ...]]:
    """The lists of classes that the outputs may stand for, the likeliest first."""
    if receiver.classes:
        require(len(receiver.classes) == columns, _count_mismatch(receiver, columns))
        return [tuple(receiver.classes)]
    if all(name.isdigit() for name in frames.classes):
        return [numbered(columns)]
    orders: dict[tuple[str, ...], tuple[str, ...]] = {}
    for order in (frames.classes, tuple(sorted(frames.classes)), CLASSES_2016, CLASSES_2018):
        if len(order) == columns:
            with suppress(InputError):
                frames.labels_among(order, receiver.name)
                orders.setdefault(tuple(map(canonical, order)), order)
    require(
        orders,
        f"{receiver.name}: it has {columns} outputs, and {frames.name} has {len(frames.classes)} classes. "
        "Pass --classes with a name for each output, in order.",
    )
    return list(orders.values())


def _trials(candidates: list[Receiver], orders: list[tuple[str, ...]], probe: Frames, samples: Tensor) -> list[_Trial]:
    trials = []
    for candidate in candidates:
        decisions = to_logits(candidate.scores(samples), str(candidate.output)).argmax(1).cpu()
        for order in orders:
            labels = probe.labels_among(order, candidate.name)
            correct = decisions == labels
            accuracy = torch.stack([correct[labels == label].double().mean() for label in labels.unique()]).mean()
            trials.append(_Trial(replace(candidate, classes=order), decisions, correct, float(accuracy)))
    return trials


def _best_fit(given: Receiver, trials: list[_Trial], classes_present: int) -> _Trial:
    """The first trial that is as good as any, if it clearly fits. Otherwise the run stops and says what to pass."""
    best = max(trials, key=lambda trial: trial.accuracy)

    def is_level_with_best(trial: _Trial) -> bool:  # McNemar's test
        won, lost = int((trial.correct & ~best.correct).sum()), int((best.correct & ~trial.correct).sum())
        return lost - won <= 2 * math.sqrt(won + lost)

    first, *others = [trial for trial in trials if is_level_with_best(trial)]
    chance = 1 / classes_present
    fits = classes_present > 1 and best.accuracy >= chance + _FIT_SHARE * (1 - chance)
    rivals = [t for t in (others if fits else trials) if t.receiver.layout == first.receiver.layout]
    if fits and all((t.decisions == first.decisions).double().mean() >= _SAME_DECISIONS for t in rivals):
        return first
    # Nothing stands out, but there is no doubt to settle if the scalings and orders all give the same answers.
    usual = [trial for trial in trials if trial.receiver.layout == trials[0].receiver.layout]
    are_alike = all(t.decisions.equal(usual[0].decisions) and t.correct.equal(usual[0].correct) for t in usual)
    is_order_sure = given.classes or classes_present == 1 or first.receiver.classes[0].isdigit()
    if are_alike and is_order_sure and (given.scale or len(usual[0].decisions.unique()) >= classes_present):
        return usual[0]
    scored = {trial.receiver.scale: trial.accuracy for trial in sorted(trials, key=lambda trial: trial.accuracy)}
    wanted = " and ".join(
        option for option, value in (("--scale", given.scale), ("--classes", given.classes)) if not value
    )
    raise InputError(
        f"{given.name}: no usual setting clearly fits the labelled frames (accuracy by scale: "
        f"{', '.join(f'{scale} {accuracy:.0%}' for scale, accuracy in scored.items())}). Pass {wanted}"
        f"{', or check --scale' if given.scale else ''}."
    )
