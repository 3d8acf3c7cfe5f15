"""Checks that the audit makes on itself, since an attack that fails for a dull reason makes a model look safe."""

from dataclasses import replace

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.view import Goal
from fadeproof.core.power import inner, norm, scaled, unit
from fadeproof.core.seeds import Streams
from fadeproof.receivers.fast import gradient_copy
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.thinning import thinned

PROBE_FRAMES = 16
_DIRECTIONS = 32  # in all, over the probe frames
_PROBE_PSR_DB = (-45, -30, -60)
_MIN_CORRELATION = 0.85  # a gradient this far off costs 1.4 dB
_MIN_ADVANTAGE = 4  # over a random direction, where 11 is ideal for 128 samples

RANDOM = (
    "The model is random: it gives different scores for the same frame. Attacks average over its noise and spend "
    "their whole budget, and some frames are lost by chance alone."
)
STRAIGHT_THROUGH = (
    "The model's gradients are useless, because it rounds or detaches. Attacks used gradients that pass straight "
    "through those steps; every verdict is the untouched model's."
)
MASKED = (
    "The model's gradients are missing or useless, so it was attacked through its scores. That search is weaker: "
    "an adversary with a differentiable copy of the model may need a few dB less than is reported, and 10 dB less "
    "for a distant target."
)


def checked_model(
    receiver: Receiver, probe: Tensor, precision: str, keeps_odds: bool = False
) -> tuple[Model, list[str]]:
    """The best way to attack this receiver, judged on the `probe` frames, and notes on anything unusual.

    Pass `keeps_odds` where the receiver rejects below a confidence.
    """
    probe = probe.expand(max(2, len(probe)), -1)
    logits = receiver.logits(probe)
    is_random = receiver.is_random_on(probe, logits)
    wanted = Goal().wanted(logits.argmax(1), logits.shape[1])
    # The gap between two fixed classes, so that no maximum adds kinks of its own.
    objective = Objective(wanted, wanted).towards(logits.masked_fill(~wanted, -torch.inf).argmax(1))
    notes = [RANDOM] if is_random else []

    copy = gradient_copy(receiver, probe, precision, keeps_odds=keeps_odds)
    model = Model(receiver, copy, is_random=is_random)
    slope = _slope(model, objective, probe)
    if _is_present(slope) and (is_random or _predicts(model, objective, probe, slope)):
        return replace(model, copy=thinned(copy, probe)) if precision == "auto" else model, notes
    if precision == "auto" and not copy.is_precise:
        precise, unusual = checked_model(receiver, probe, "float32", keeps_odds)
        if not unusual:  # the copy's rounding was to blame, as it can be in a sensitive recurrent network
            return precise, notes
    model = replace(model, copy=gradient_copy(receiver, probe, precision, straight_through=True, keeps_odds=keeps_odds))
    passed = _slope(model, objective, probe)
    is_new = _is_present(passed) and not passed.equal(slope)
    if is_new and (is_random or any(works(model, objective, probe, passed) for works in (_predicts, _ascends))):
        return model, [*notes, STRAIGHT_THROUGH]
    masked = f"{MASKED} The cause: {receiver.no_twin}." if receiver.no_twin else MASKED
    return replace(model, copy=model.copy if passed.any() else None, trusted=False), [*notes, masked]


def _slope(model: Model, objective: Objective, probe: Tensor) -> Tensor:
    try:
        return model.gradients(probe, lambda logits, rows: objective[rows].weights(logits)[None])[1][0]
    except (RuntimeError, IndexError, TypeError):  # a graph that is cut, or an integer that was kept real
        return torch.zeros_like(probe)


def _is_present(slope: Tensor) -> bool:
    return bool((norm(slope) > 0).float().mean() >= 0.75)


def _changes(model: Model, objective: Objective, probe: Tensor, directions: Tensor, psr_db: float) -> Tensor:
    """The objective's slope along unit `directions` (D, B, N), by central differences: (D, B).

    The logits come from the uncast model but from before its softmax, which may be saturated.
    """
    assert model.copy is not None
    length = norm(probe) * 10 ** (psr_db / 20)
    received = probe + torch.stack([scaled(directions, length), -scaled(directions, length)])
    exact = model.copy.exact
    with torch.no_grad():
        logits = torch.cat([exact(batch) for batch in received.flatten(0, 2).split(model.receiver.batch_size)])
    ahead, behind = objective.value(logits.unflatten(0, received.shape[:3]))
    return (ahead - behind) / (2 * length)


def _random_directions(probe: Tensor) -> Tensor:
    count = -(-_DIRECTIONS // len(probe))
    streams = Streams.of(0, "self-check", torch.arange(count * len(probe), device=probe.device))
    return unit(streams.complex_normal(probe.shape[1])).unflatten(0, (count, -1))


def _predicts(model: Model, objective: Objective, probe: Tensor, slope: Tensor) -> bool:
    """Whether the gradient foretells what small random steps do to the model."""
    directions = _random_directions(probe)
    predicted = inner(directions, unit(slope))
    for psr_db in _PROBE_PSR_DB:
        actual = (_changes(model, objective, probe, directions, psr_db) / norm(slope)).nan_to_num(0, 0, 0)
        actual = actual.clamp(-6 * actual.abs().median(), 6 * actual.abs().median())  # one kink is no verdict
        if torch.corrcoef(torch.stack([predicted.flatten(), actual.flatten()]))[0, 1] >= _MIN_CORRELATION:
            return True
    return False


def _ascends(model: Model, objective: Objective, probe: Tensor, slope: Tensor) -> bool:
    """Whether a step along the gradient, long enough to cross the rounding, does far more than a random one."""
    changes = _changes(model, objective, probe, torch.cat([unit(slope)[None], _random_directions(probe)]), -22)
    return bool(changes[0].median() > _MIN_ADVANTAGE * changes[1:].abs().median())
