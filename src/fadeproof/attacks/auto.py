"""An adapter for the reference L2 AutoAttack (Croce and Hein, 2020), which is blind to the channel."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.view import Goal, View
from fadeproof.core.errors import require
from fadeproof.core.power import scaled, with_energy
from fadeproof.receivers.rule import Decider

_RADIUS = 1 / 64  # of the ball, in a box of side 1, so that the box never clips
_BASE, _DIGITS = 8, 6  # of a frame's number, whose steps of 1/8 no perturbation can cross


def autoattack(view: View, goal: Goal, budgets: Tensor, *, targets: int = 9, apgd_only: bool = False) -> Tensor:
    """APGD-CE, APGD-T, FAB-T and Square at each budget, from the highest down.

    A frame that withstands one budget is not tried at lower ones, and nothing is sent for it. Fewer `targets`, or
    `apgd_only`, which leaves out FAB-T and Square, make it cheaper and may make it weaker.
    """
    require(isinstance(targets, int) and targets >= 1, f"targets must be 1, 2, 3, ..., not {targets}.")
    require(goal.target is None and not view.others, "AutoAttack is untargeted, and attacks one receiver.")
    require(view.model.copy is not None, "AutoAttack needs gradients, which this model does not give.")
    view = view.blind()
    waveforms, rows = view.frames.new_zeros(*budgets.shape, view.samples), view.rows
    for slot in reversed(range(len(budgets))):
        if len(rows):
            part, budget = view[rows], budgets[slot, rows]
            found = _run(part, goal, budget, targets, apgd_only)
            # FAB returns less than the budget, and a longer waveform does not always fool as well.
            full = with_energy(found, budget)
            fools = (
                Objective.of(part, goal).margin(part.model.logits(part.frames + part.channel.best_guess.apply(full)))
                > 0
            )
            waveforms[slot, rows] = torch.where(fools[:, None], full, found)
            rows = rows[(found != 0).any(1)]
    return waveforms


def _as_argmax(logits: Tensor, objective: Objective, labels: Tensor) -> Tensor:
    """Logits whose argmax leaves the label just where the goal is met, since AutoAttack knows no other rule."""
    best = logits.masked_fill(~objective.wanted, -torch.inf).amax(1)
    shifted = logits + (objective.margin(logits) - best)[:, None]
    never = shifted.detach().amin(1, keepdim=True).clamp(max=0) - 1
    return shifted.where(objective.wanted, never).scatter(1, labels[:, None], 0.0)


def _run(view: View, goal: Goal, budget: Tensor, targets: int, apgd_only: bool) -> Tensor:
    """AutoAttack takes images in [0, 1] and one radius for all, and reorders them as it likes.

    So an image holds the waveform about 0.5, in units of its own budget, and then the number of its frame.
    """
    from pyautoattack import AutoAttack

    assert view.model.copy is not None
    exact = replace(view.model, copy=view.model.copy.exact)
    objective, labels = Objective.of(view, goal), view.labels
    values, device = 2 * view.samples, budget.device
    width = math.isqrt(values)
    height, places = math.ceil((values + _DIGITS) / width), _BASE ** torch.arange(_DIGITS, device=device)

    def decode(images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = images.flatten(1)
        digits = (pixels[:, values : values + _DIGITS].detach() * _BASE).long().clamp(0, _BASE - 1)
        rows = (digits * places).sum(1).clamp(max=len(view) - 1)
        rails = (pixels[:, :values] - 0.5).unflatten(1, (2, -1))
        return rows, scaled(torch.complex(rails[:, 0], rails[:, 1]), budget[rows].sqrt() / _RADIUS)

    def logits(images: Tensor) -> Tensor:
        rows, sent = decode(images)
        scores = exact(view.frames[rows] + view.channel.best_guess[rows].apply(sent))
        return scores if goal.rule == Decider() else _as_argmax(scores, objective[rows], labels[rows])

    silent = torch.full((len(view), height * width), 0.5, device=device)
    silent[:, values : values + _DIGITS] = (view.rows[:, None] // places % _BASE + 0.5) / _BASE
    attack = AutoAttack(logits, norm="L2", eps=_RADIUS, seed=int(view.streams.keys[0]) % 2**31, device=device)
    attack.apgd_targeted.n_target_classes = attack.fab.n_target_classes = min(targets, view.model.classes - 1)
    if apgd_only:
        attack.attacks_to_run = ["apgd-ce", "apgd-t"]
    if view.model.classes < 4:  # the targeted loss of APGD-T ranks four classes
        attack.attacks_to_run.remove("apgd-t")
    images = silent.reshape(-1, 1, height, width)
    return decode(attack.run_standard_evaluation(images, labels, batch_size=view.model.receiver.batch_size)[0])[1]
