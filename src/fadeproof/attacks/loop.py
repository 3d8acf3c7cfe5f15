"""The one loop of every gradient attack: read the objective's gradient, take a step."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.view import View
from fadeproof.core.seeds import Streams


class Reading(NamedTuple):
    """What a gradient plug-in finds at the waveforms `sent`."""

    slope: Tensor  # ∂value / ∂sent: complex (B, N)
    value: Tensor  # the objective: (B,)
    margin: Tensor  # above zero where the goal is met: (B,)


# (view, objective, sent, this turn's random streams) to a reading.
Gradient = Callable[[View, Objective, Tensor, Streams], Reading]
# (sent, reading, turn) to the next waveforms.
Step = Callable[[Tensor, Reading, int], Tensor]


def climb(view: View, objective: Objective, gradient: Gradient, step: Step, sent: Tensor, turns: range) -> Tensor:
    """Improve the waveforms `sent` (B, N) over these turns."""
    for turn in turns:
        sent = step(sent, gradient(view, objective, sent, view.streams.fork("turn", turn)), turn)
    return sent
