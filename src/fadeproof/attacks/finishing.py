"""What a least-power search found, made to work on the untouched model."""

import torch
from torch import Tensor

from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.view import View
from fadeproof.core.power import divide, norm, scaled

_OVERSHOOTS = (0.001, 0.005, 0.02, 0.06, 0.2, 0.5, 1.0)
_LEAP = 2e-3  # of the frame's length
_SAFE_MARGIN = 1e-6  # relative: above the rounding that another batch size changes


def shorter_of(first: Tensor, second: Tensor) -> Tensor:
    """Of two successful waveforms a frame, the shorter. Zero stands for a failed search."""
    takes_second = (norm(first) == 0) | ((norm(second) > 0) & (norm(second) < norm(first)))
    return torch.where(takes_second[:, None], second, first)


def lengthen(view: View, objective: Objective, sent: Tensor, rise: Tensor) -> Tensor:
    """Rescale each waveform until the untouched model flips with a small margin; zero where it never does.

    `rise` is ∂margin / ∂length, or zero if unknown. With it, a Newton step also takes back what the copy overshot.
    """
    receivers = list(zip((view, *view.others), (objective, *objective.others), strict=True))
    arrived, slope = view.channel.best_guess.apply(sent), rise * norm(sent)
    whole = divide(norm(view.frames), norm(arrived))  # the factor at which it is as large as the frame
    swing = slope * whole
    factor, accepted = torch.ones_like(rise), torch.zeros_like(rise)
    rows = view.rows[norm(sent) > 0]
    for attempt, overshoot in enumerate(_OVERSHOOTS):
        if not len(rows):
            break
        spare = torch.full_like(factor[rows], torch.inf)  # the margin beyond what is safe
        tried = scaled(sent[rows], factor[rows])  # before the channel, as judged: a quantised model can feel one bit
        for own, aim in receivers:
            logits = own.model.unsaturated_logits(own.frames[rows] + own.channel.best_guess[rows].apply(tried))
            safe = _SAFE_MARGIN * (logits.topk(2).values.abs().amax(1) + swing[rows] / 4)
            spare = torch.minimum(spare, aim[rows].margin(logits) - safe)
        accepted[rows] = torch.where(spare > 0, factor[rows], accepted[rows])
        # A frame that the copy's rounding alone puts over the boundary comes with next to no length, and may leap.
        most = 0.03 + 4 * overshoot + _LEAP * whole[rows] * (attempt > 0)
        shortfall = torch.where(slope[rows] > 0, (safe / 2 - spare) / slope[rows], 0).clamp(min=-0.5).minimum(most)
        factor[rows] = (factor[rows] + shortfall) * (1 + overshoot)
        # A waveform that flipped at once gets one try at being shorter, if that is worth a model call.
        rows = rows[(accepted[rows] == 0) | ((factor[rows] < 0.997 * accepted[rows]) & (attempt == 0))]
    return scaled(sent, accepted)
