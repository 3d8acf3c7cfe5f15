"""Counting votes quickly: faster copies of the model cast those that are far from a tie, and the model the rest."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fadeproof.attacks.objectives import Objective, Thresholded
from fadeproof.attacks.view import Goal
from fadeproof.receivers.fast import GradientCopy, gradient_copy
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Decider
from fadeproof.receivers.wrappers import filled

SAFETY = 3  # times the largest error that a copy was seen to make
_PROBE_FRAMES = 16
_PADDING = 16  # oneDNN compiles its kernels again for every new batch size


@dataclass(frozen=True)
class Screen:
    """A copy whose vote stands where its class leads by more than `doubt`, in logits."""

    copy: GradientCopy
    doubt: float


def screens_for(receiver: Receiver, rule: Decider, noisy: Tensor) -> tuple[Screen, ...]:
    """The copies that settle most of these noisy frames, the fastest first.

    A model with a runtime of its own gets none, and nor does one whose answers vary.
    """
    probe = filled(noisy[:_PROBE_FRAMES], _PROBE_FRAMES)
    if receiver.twin is not None or receiver.is_random_on(probe, receiver.logits(probe)):
        return ()
    made = (gradient_copy(receiver, probe, precision, keeps_odds=rule.rejects) for precision in ("auto", "float32"))
    copies = {copy.description: copy for copy in made}
    screens, truth = [], receiver.logits(noisy)
    for copy in (copy for copy in copies.values() if copy.rewrite is not None):
        logits = _logits(copy, noisy)
        top = logits.argmax(1)
        lead = _lead(rule, logits, top)
        doubt = SAFETY * (lead - _lead(rule, truth, top)).abs().max()
        if (lead > doubt).float().mean() > 0.5:
            screens.append(Screen(copy, float(doubt)))
    return tuple(screens)


def screened_votes(receiver: Receiver, rule: Decider, screens: tuple[Screen, ...], noisy: Tensor) -> Tensor:
    """The group of the rule's decision on each frame, or `REJECTED`: (B,)."""
    if not screens:
        return rule.group(rule.decide(receiver.logits(noisy)))
    logits = _logits(screens[0].copy, noisy)
    top = logits.argmax(1)
    votes, is_close = rule.group(top), ~(_lead(rule, logits, top) > screens[0].doubt)  # as NaN is
    if count := int(is_close.sum()):
        votes[is_close] = screened_votes(receiver, rule, screens[1:], filled(noisy[is_close], _PADDING))[:count]
    return votes


def _logits(copy: GradientCopy, noisy: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([copy(batch) for batch in filled(noisy, _PADDING).split(copy.batch_size)])[: len(noisy)]


def _lead(rule: Decider, logits: Tensor, classes: Tensor) -> Tensor:
    """How far these classes are from being overtaken or rejected: (B,)."""
    others, goal = ~rule.like(classes, logits.shape[1]), Goal(rule=replace(rule, rejection_is_loss=True))
    objective = Thresholded(others, others, goal=goal) if rule.rejects else Objective(others, others)
    return -objective.margin(logits)
