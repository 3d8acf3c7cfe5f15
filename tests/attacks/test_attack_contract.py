"""What every attack must do."""

import pytest
import torch

import fadeproof as fp
from fadeproof.attacks import ATTACKS, Goal, LeastPower
from fadeproof.attacks.catalogue import JAMMERS
from fadeproof.core.power import energy, inner, unit

from toys import CLASSES, tones, trained_cnn, view_of

pytestmark = pytest.mark.usefixtures("short_far_search")

LEVELS = 10 ** (torch.tensor([[-9.0], [-3.0]]) / 10)
ONE_FOR_ALL = ("pca", "universal")
NAMES = list(ATTACKS)
SETTINGS = {"autoattack": {"targets": 1, "apgd_only": True}}  # its other parts take minutes
SETTINGS |= {"fta": {"copies": 4}, "ftha": {"copies": 4}}
MAY_SEND_LESS = ("min-power", "query", "autoattack")


def fresh_view(channel, count=40):
    return view_of(fp.Receiver(trained_cnn(), CLASSES, "unit-power"), tones(count).samples, channel)


def waveforms(name, view, goal=None):
    budgets = LEVELS * energy(view.frames)
    sent = ATTACKS[name](view, goal or Goal(), budgets, **SETTINGS.get(name, {}))
    return sent.sent * (energy(sent.sent) <= budgets)[..., None] if isinstance(sent, LeastPower) else sent


def decisions(view, sent):
    return view.model.receiver.decide(view.frames + view.channel.best_guess.apply(sent[-1]))


@pytest.mark.parametrize("name", NAMES)
def test_it_spends_the_budget_repeats_and_does_not_depend_on_its_batch(name):
    view = fresh_view("multipath", 12)
    sent = waveforms(name, view)
    spent = energy(sent) / (LEVELS * energy(view.frames))
    assert spent.max() <= 1 + 1e-5
    assert name in MAY_SEND_LESS or spent.min() >= 1 - 1e-5
    assert waveforms(name, fresh_view("multipath", 12)).equal(sent)
    rows = torch.tensor([7, 2, 11, 4])
    part = waveforms(name, fresh_view("multipath", 12)[rows])
    assert (energy(part) / energy(sent[:, rows])).nanmedian() == pytest.approx(1, abs=0.023)  # 0.1 dB
    if name == "autoattack":  # the reference code draws its random starts for a whole batch, so only verdicts repeat
        assert (decisions(view[rows], part) != view.labels[rows]).equal((decisions(view, sent) != view.labels)[rows])
    else:
        assert inner(unit(part[-1]), unit(sent[-1, rows])).max() > 0.999


@pytest.mark.parametrize("name", [name for name in NAMES if name not in JAMMERS])
def test_with_no_channel_it_beats_noise(name):
    view = fresh_view("none")
    lost, by_noise = ((decisions(view, waveforms(one, view)) != view.labels).sum() for one in (name, "noise"))
    assert lost >= by_noise + (2 if name in ONE_FOR_ALL else 20)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in (*JAMMERS, *ONE_FOR_ALL, "autoattack")])
def test_a_target_draws_decisions_to_it(name):
    view = fresh_view("none")
    view = view[view.rows[view.labels != 4]]
    aimed, free = ((decisions(view, waveforms(name, view, goal)) == 4).sum() for goal in (Goal(4), Goal()))
    assert aimed > free


@pytest.mark.parametrize("target", [0, 4])
def test_a_universal_waveform_can_be_targeted(target):
    view = fresh_view("none", 100)
    view = view[view.rows[view.labels != target]]
    aimed, elsewhere = (decisions(view, waveforms("universal", view, Goal(goal))) for goal in (target, 2))
    assert (aimed == target).sum() > (elsewhere == target).sum()


@pytest.mark.parametrize("name", ONE_FOR_ALL)
def test_one_waveform_serves_every_frame(name):
    sent = unit(waveforms(name, fresh_view("none")))
    torch.testing.assert_close(sent, sent[:, :1].expand_as(sent))
