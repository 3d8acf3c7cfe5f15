"""Goals that few waveforms meet, under imperfect knowledge. More knowledge bounds a curve, and less too."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fadeproof as fp
from fadeproof.attacks.spending import spend
from fadeproof.attacks.view import Goal
from fadeproof.core.power import energy
from fadeproof.receivers.rule import Decider

from toys import CLASSES, tones, trained_cnn, view_of, worst_case


def bundled(threats, **options):
    frames = fp.generate(1100, snr_db=[18], seed=5)
    return fp.audit(fp.load_receiver(), frames, threats=threats, **options)


def test_a_good_estimate_reaches_a_distant_target_nearly_as_often_as_the_true_channel():
    options = {"target": "GFSK", "psr_db": range(-14, 13, 2), "count": 44, "estimators": "omp", "effort": 0.75}
    result = bundled(["worst-case", "estimated-channel"], **options)
    exact, estimated = (np.array(result.curve(name)["success"]) for name in ("worst-case", "estimated-channel"))
    assert (exact - estimated).mean() < 0.04


def test_knowing_the_frame_never_makes_a_loud_target_harder_to_reach():
    result = bundled(["unknown-channel", "universal"], target="BPSK", psr_db=[10, 12, 14, 16], count=66, effort=0.4)
    knowing, ignorant = (np.mean(result.curve(name)["success"]) for name in ("unknown-channel", "universal"))
    assert knowing > ignorant - 0.03 > 0.5


def test_an_adversary_with_the_model_beats_a_jammer_at_a_wrong_class_that_is_accepted():
    rule = fp.Rule(reject_below=0.99, rejection="safe")
    result = bundled(["unknown-channel", "jammer"], rule=rule, psr_db=[8], count=44, effort=0.25)
    assert result.curve("unknown-channel")["success"][0] > result.curve("jammer")["success"][0] + 0.1


def test_louder_budgets_do_not_weaken_a_universal_waveform_for_classes_that_shaped_noise_never_fools():
    frames, rule = fp.generate(2200, snr_db=[18], seed=5), fp.Rule("QAM16,QAM64,8PSK")
    options = {"threats": "universal", "attacked_classes": ["QAM16", "QAM64"], "rule": rule, "count": 880}
    alone, first_of_many = (
        fp.audit(fp.load_receiver(), frames, psr_db=grid, effort=0.5, **options).curve("universal")["success"][0]
        for grid in ([0], [0, 24, 36, 48])
    )
    assert first_of_many > alone - 0.05 > 0.3


@pytest.mark.parametrize(
    ("goal", "classes", "is_narrow"),
    [
        (Goal(), 2, True),
        (Goal(), 3, False),
        (Goal(1), 5, True),
        (Goal(rule=Decider((0, 0, 2, 2))), 4, True),
        (Goal(rule=Decider((0, 0, 2, 3))), 4, False),
        (Goal(rule=Decider((0, 0, 0, 3, 4))), 5, False),
        (Goal(rule=Decider((0, 0, 0, 0, 4, 5))), 6, True),
        (Goal(rule=Decider(reject_below=0.9)), 4, False),
        (Goal(rule=Decider(reject_below=0.9, rejection_is_loss=False)), 4, True),
    ],
)
def test_a_goal_is_narrow_where_few_waveforms_meet_it(goal, classes, is_narrow):
    assert goal.is_narrow(classes) == is_narrow


@pytest.mark.parametrize("case", ["no side frames", "pnr", "overheard", "two receivers"])
def test_the_shared_start_serves_every_kind_of_audit(case):
    frames, threat = tones(40), "unknown-channel"
    options = {"psr_db": [0, 20], "target": CLASSES[0], "effort": 0.25}
    if case == "pnr":
        options |= {"psr_db": None, "pnr_db": [8, 28], "count": 20}
    elif case == "overheard":
        threat = fp.Threat("listener", frame="overheard", channel="statistics")
        options |= {"overheard": frames, "count": 20}
    elif case == "two receivers":
        options |= {"others": [(fp.Receiver(trained_cnn(), CLASSES, "unit-power"), frames, "multipath")]}
    (curve, *_) = worst_case(trained_cnn(), frames, threats=[threat], channel="multipath", **options).record["curves"]
    assert curve["success"][1] > 0.8


def test_with_nothing_to_learn_a_shared_start_from_the_plan_goes_on_alone():
    receiver, frames = fp.Receiver(trained_cnn(), CLASSES, "unit-power"), tones(40).samples
    is_target = receiver.decide(frames) == 0
    view, heard = view_of(receiver, frames[~is_target], is_exact=False), frames[is_target]
    view = replace(view, side=replace(view.side, specimens=heard, specimen_reference=energy(heard)), effort=0.25)
    (sent,) = spend(view, Goal(0), energy(view.frames)[None])
    assert torch.all(receiver.decide(view.frames + sent) == 0)


@pytest.mark.parametrize("threat", ["worst-case", "unknown-channel"])
def test_an_attack_with_gradients_and_one_without_share_nothing_that_they_learn(threat):
    frames = tones(20).select(classes=CLASSES[1:])
    options = {"threats": threat, "target": CLASSES[0], "effort": 0.1, "psr_db": [0, 4, 8, 12]}
    first, second = (
        worst_case(trained_cnn(), frames, attacks=order, **options)
        for order in (["query", "min-power"], ["min-power", "query"])
    )
    for attack in ("query", "min-power"):
        assert first.curve(threat, attack)["acac"] == second.curve(threat, attack)["acac"]
