"""The least-power attacks. Each maps (view, goal, budgets) to waveforms."""

from dataclasses import replace

from torch import Tensor

from fadeproof.attacks.least_power import least_power
from fadeproof.attacks.several import least_power_for_all
from fadeproof.attacks.spending import spend
from fadeproof.attacks.view import Goal, LeastPower, View


def min_power(view: View, goal: Goal, budgets: Tensor) -> Tensor | LeastPower:
    """Per frame, the least energy that flips every receiver. On a view that is not exact, it goes on to spend."""
    search = least_power_for_all if view.others else least_power
    return LeastPower(search(view, goal)) if view.is_exact else spend(view, goal, budgets, search)


def query(view: View, goal: Goal, budgets: Tensor) -> Tensor | LeastPower:
    """`min-power` from the model's scores alone, for about 4,000 queries a frame of 128 samples, or 16,000 if far."""
    return min_power(view.each(lambda own: replace(own, known_model=own.model.scores_only())), goal, budgets)
