"""Frames that get no plan at a budget must lose nothing by it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fadeproof as fp
from fadeproof.attacks import plans, spending
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.triage import Scouted, scout, unsure_rows
from fadeproof.attacks.view import Goal, KnownChannel
from fadeproof.channels import Gains
from fadeproof.core.power import energy, with_energy

from toys import CLASSES, SAMPLES, least_energy, linear, matrices, noise, own_labels, view_of, worst_case


def in_doubt(draw, frames):
    """The view of a linear receiver, whose flat channel has the gains `draw(streams)` (B, 1)."""
    view = view_of(fp.Receiver(linear(), CLASSES, "none"), frames, is_exact=False)
    doubt = KnownChannel(view.channel.best_guess, lambda _, streams: Gains(draw(streams) + 0j, SAMPLES), 1.0)
    return replace(view, channel=doubt), least_energy(linear(), frames, view.labels, matrices(doubt.best_guess))


def test_the_floor_is_the_linear_optimum_through_a_lucky_channel():
    view, optimum = in_doubt(lambda streams: torch.where(streams.uniform(1) < 0.7, 4.0, 0.1), noise(40))
    highest = 0.01 * energy(view.frames).numpy()
    floor = scout(view, Goal(), torch.zeros(40)).floor
    np.testing.assert_allclose(floor, np.minimum(optimum / 16, highest), rtol=0.1)
    np.testing.assert_allclose(scout(replace(view, effort=10), Goal(), torch.zeros(40)).floor, floor / 10, rtol=1e-5)


def test_a_frame_is_sure_only_if_every_draw_and_budget_clears_the_boundary():
    frames = noise(200)
    view, optimum = in_doubt(lambda streams: 1 + 0.01 * streams.normal(1), frames)
    sent, objective = scout(view, Goal(), torch.zeros(200)).sent, Objective.of(view, Goal())

    def unsure(view, *factors):
        budgets = torch.tensor(factors)[:, None] * torch.tensor(optimum).float()
        return len(unsure_rows(view, objective, with_energy(sent, budgets[0]), budgets, draws=6))

    assert (unsure(view, 2, 4), unsure(view, 0.8, 4), unsure(view, 4, 0.8)) == (0, 200, 200)
    assert unsure(view, 1.2, 4) < 20
    assert unsure(replace(view, effort=10), 1.2, 4) > 190
    shaky, _ = in_doubt(lambda streams: 1 + 0.5 * streams.normal(1), frames)
    assert unsure(shaky, 2, 4) > 190


@pytest.mark.parametrize("channel", ["multipath", "none"])
def test_it_saves_gradients_and_no_budget_reads_safer_for_it(channel, monkeypatch):
    def curve():
        options = {"threats": "unknown-channel", "psr_db": range(-50, 1, 2), "count": 250, "scale": "none"}
        result = worst_case(linear(), own_labels(linear(), noise(250)), channel=channel, **options)
        return result.curve("unknown-channel")

    triaged = curve()
    monkeypatch.setattr(plans, "_IN_DOUBT", replace(plans._IN_DOUBT, sure_draws=0))
    monkeypatch.setattr(spending, "scout", lambda view, _, least: Scouted(0 * view.frames, 0 * least))
    whole = curve()
    assert triaged["model_calls"]["gradient"] < 0.75 * whole["model_calls"]["gradient"]
    excess = np.subtract(whole["success"], triaged["success"])
    assert excess.mean() < 0.005
    assert excess.max() < 0.04
