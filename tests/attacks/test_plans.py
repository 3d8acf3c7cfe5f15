"""How the work of an attack is spread over its budgets."""

from dataclasses import replace

import pytest
import torch

import fadeproof as fp
from fadeproof.attacks import one_for_all
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.plans import plan_for
from fadeproof.attacks.view import Goal
from fadeproof.core.power import energy, norm, unit, with_energy

from toys import CLASSES, noise, tones, trained_cnn, view_of


@pytest.fixture(scope="module")
def view():
    return view_of(fp.Receiver(trained_cnn(), CLASSES, "unit-power"), tones(20).samples, is_exact=False)


@pytest.mark.parametrize(("success", "waveforms"), [(0.3, 6), (0.05, 3)])
def test_a_universal_waveform_is_adapted_to_quieter_budgets_while_it_still_fools(view, success, waveforms, monkeypatch):
    monkeypatch.setattr(one_for_all, "_success", lambda side, aim, tried, _: torch.full((len(tried),), success))
    budgets = 10 ** (torch.arange(-40, 1, 8)[:, None] / 10) * view.reference_energy
    sent = unit(one_for_all.universal(replace(view, effort=0.05, side=replace(view.side, _learnt={})), Goal(), budgets))
    assert 1 + (norm(sent[:, 0].diff(dim=0)) > 1e-3).sum() == waveforms


def test_a_plan_in_doubt_turns_a_loud_waveform_less_than_a_quiet_one(view):
    plan, start = replace(plan_for(view, Goal(), is_nearly_sure=False), turns=1), noise(20, seed=3)

    def turn(psr_db):
        budget = energy(view.frames) * 10 ** (psr_db / 10)
        sent = plan.improve(view, Objective.of(view, Goal()), with_energy(start, budget), budget, gap_db=6)
        return norm(unit(sent) - unit(start)).median().item()

    assert turn(-30) == pytest.approx(turn(-20), rel=0.1)
    assert turn(10) < 0.35 * turn(-20)
