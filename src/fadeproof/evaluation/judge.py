"""The judge, which alone measures: it enforces the budget, sends through the true channel, and asks the victim."""

import torch
from torch import Tensor

from fadeproof.attacks.view import Goal, LeastPower
from fadeproof.core.errors import InputError, require
from fadeproof.core.power import divide, energy, power, squared_magnitude, to_db, with_energy
from fadeproof.evaluation.scene import Scene, band_filter

# Measurements by name, each (slots, B, ...). A slot is a budget, or the one waveform of a least-power attack.
Verdicts = dict[str, Tensor]

_ROUNDING = 1.001  # energy over the budget by less than this is not worth naming


def judge(scene: Scene, timing: str, goal: Goal, planned: object, budget_db: Tensor) -> Verdicts:
    """Judge what an attack returned for these budgets."""
    if isinstance(planned, LeastPower):
        sent = _in_band(scene, _checked(planned.sent, scene.frames.shape, scene)[None])
        return _measure(scene, timing, goal, sent) | {"overspent": sent.new_zeros(sent.shape[:2], dtype=torch.bool)}
    budgets = scene.energies(budget_db)
    sent = _checked(planned, torch.Size([len(budget_db), *scene.frames.shape]), scene)
    # What the band limit takes out is spent inside the band, so that it weakens no attack by mere waste.
    allowed = with_energy(_in_band(scene, sent), torch.minimum(energy(sent), budgets * (1 - 1e-6)))
    verdicts = _measure(scene, timing, goal, allowed)
    return verdicts | {"overspent": energy(sent) > _ROUNDING * budgets}


def silence(frames: Tensor, labels: Tensor, logits: Tensor) -> Verdicts:
    """The verdicts (B, ...) on correctly classified frames when nothing is sent."""
    probability, nothing = logits.softmax(1).amax(1), torch.zeros(len(frames))
    return {
        "sent": frames.new_zeros(1, 1).expand_as(frames),
        "received": frames,
        "decision": labels,
        "fooled": nothing.bool(),
        "sent_db": to_db(nothing),
        "arrived_db": to_db(nothing),
        "decided_probability": probability,
        "true_probability": probability,
        "peak_to_average": nothing,
    }


def _checked(sent: object, shape: torch.Size, scene: Scene) -> Tensor:
    if not isinstance(sent, Tensor) or not sent.is_complex() or sent.shape != shape:
        found = f"{sent.dtype} of shape {tuple(sent.shape)}" if isinstance(sent, Tensor) else type(sent).__name__
        raise InputError(f"it must return a complex tensor of shape {tuple(shape)}, not {found}.")
    sent = sent.detach().to(scene.frames)
    require(sent.isfinite().all(), "its waveforms hold NaN or infinity.")
    return sent


def _in_band(scene: Scene, sent: Tensor) -> Tensor:
    if scene.bandwidth is None:
        return sent
    passed = band_filter(scene.bandwidth, len(scene.frames), sent.shape[-1], sent.device).apply(sent)
    return passed * (energy(passed) > 1e-10 * energy(sent))[..., None]  # not the rounding left of a stopped waveform


def _measure(scene: Scene, timing: str, goal: Goal, sent: Tensor) -> Verdicts:
    aligned = scene.misalignment(timing).apply(sent)
    arrived = scene.drawn().apply(aligned)
    received = scene.frames + arrived
    logits = scene.receiver.logits(received.flatten(0, 1)).unflatten(0, sent.shape[:2])
    decision, probabilities = goal.rule.decide(logits), logits.softmax(2)
    labels = scene.labels.expand_as(decision)
    fooled = goal.is_met(decision, scene.labels)
    for other in scene.others:
        fooled = fooled & _measure(other, timing, goal, sent)["fooled"]
    return {
        "sent": sent,
        "aligned": aligned,  # what an aligned adversary would send to the same effect
        "received": received,
        "decision": decision,
        "fooled": fooled,
        "sent_db": to_db(energy(sent) / scene.reference_energy),
        "arrived_db": to_db(energy(arrived) / scene.reference_energy),
        "decided_probability": probabilities.amax(2),
        "true_probability": probabilities.gather(2, labels[..., None])[..., 0],
        "peak_to_average": divide(squared_magnitude(sent).amax(2), power(sent)),
    }
