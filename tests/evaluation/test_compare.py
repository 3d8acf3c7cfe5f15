import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.core.power import energy, to_db
from fadeproof.evaluation.comparing import holm, sign_test

from toys import CLASSES, Wrapped, linear, noise, own_labels, rails, tones, trained_cnn, worst_case

FRAMES = own_labels(linear(), noise(200))


def audit(frames=FRAMES, **options):
    return worst_case(linear(), frames, scale="none", **{"channel": "none"} | options)


def test_the_sign_test_is_the_exact_binomial_one_and_takes_a_burst_as_one():
    before, after = np.arange(40) < 12, np.arange(40) >= 37
    assert sign_test(before, after, np.arange(40)) == (3, 12, pytest.approx(stats.binomtest(3, 15).pvalue))
    assert sign_test(before, after, np.arange(40) // 4) == (1, 3, pytest.approx(stats.binomtest(1, 4).pvalue))
    assert sign_test(before, before, np.arange(40)) == (0, 0, 1)


def test_holms_adjustment():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])  # ×4, 3, 2, 1 in rising order


def test_a_known_gain_in_margin_is_found_with_its_size():
    # Accepting only past log-odds of 0.5 moves a linear boundary towards or away from every frame.
    module = linear(2)
    frames = own_labels(module, noise(400), ["a", "b"])
    rules = [fp.Rule(reject_below=1 / (1 + np.exp(-0.5)), rejection=kind) for kind in ("lost", "safe")]
    weak, strong = (
        worst_case(module, frames, "a,b", "none", channel="none", rule=rule, threats="worst-case,jammer", psr_db=grid)
        for rule, grid in zip(rules, (range(-20, 11, 2), range(-20, 21, 2)), strict=True)
    )
    forward, back = fp.compare(weak, strong), fp.compare(strong, weak)
    half = next(c for c in forward.changes("better") if c["measure"] == "worst-case/min-power: PSR at 50% lost")
    margin = module(rails(frames.samples)).detach().diff().abs()[:, 0]
    old, new = (
        np.median(to_db((margin + way) ** 2 / energy(frames.samples))[margin > 0.5].numpy()) for way in (-0.5, 0.5)
    )
    assert half["change_low"] < half["change"] == pytest.approx(new - old, abs=0.02)
    assert (forward.changes("worse"), back.changes("better")) == ([], [])
    assert [c["measure"] for c in back.changes("worse")] == [c["measure"] for c in forward.changes("better")]
    assert "The runs differ in rule" in repr(forward)


def test_a_run_does_not_differ_from_itself_on_another_grid():
    first, second = (audit(threats="worst-case,jammer", psr_db=range(-30, 11, step)) for step in (4, 1))
    assert {change["verdict"] for change in fp.compare(first, second).record["changes"]} == {"no clear change"}


def test_equally_good_receivers_raise_no_alarm_and_a_broken_class_does():
    def stress(after):
        return fp.stress(fp.Receiver(Wrapped(trained_cnn(), after=after), CLASSES, "unit-power"), tones(200))

    def unlucky(seed):
        generator = torch.Generator().manual_seed(seed)
        return stress(lambda z: z + 6 * torch.randn(z.shape, generator=generator))

    changes = fp.compare(unlucky(1), unlucky(2)).record["changes"]
    assert min(change["p_value"] for change in changes) < 0.05 < min(change["p_adjusted"] for change in changes)
    broken = fp.compare(stress(lambda z: z), stress(lambda z: z - 1e3 * (torch.arange(5) == 2)))
    clean = {c["measure"]: c["change"] for c in broken.changes("worse") if c["measure"].startswith("clean")}
    assert clean == {"clean accuracy": -0.2, "clean accuracy of c": -1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "different draws"),
        ({"count": 100}, "different frames"),
        ({"frames": own_labels(linear(), noise(200, seed=1))}, "different frames"),
        ({"channel": "flat"}, "different channels"),
        ({"target": "a"}, "different targets"),
    ],
)
def test_runs_on_other_frames_or_draws_are_refused(options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.compare(audit(), audit(**options))


def test_channels_of_one_name_but_other_gains_are_refused():
    first, same, other = (audit(channel=lambda sent, gain=gain: gain * sent, count=20) for gain in (1, 1, 0.5))
    assert not fp.compare(first, same).changes("better")
    with pytest.raises(fp.InputError, match="draw other gains"):
        fp.compare(first, other)


def test_another_estimator_is_noted():
    runs = (audit(threats="estimated-channel", estimators=name, count=20, psr_db=[-20, 0]) for name in ("ls", "lmmse"))
    (note,) = (note for note in fp.compare(*runs).record["notes"] if "differ" in note)
    assert "by ls" in note.partition("After")[0]
    assert "by lmmse" in note.partition("After")[2]
