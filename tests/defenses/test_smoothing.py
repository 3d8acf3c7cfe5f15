"""Certificates against closed forms. A linear classifier of two classes is its own smoothed form."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.channels.gain_bound import gain_bound
from fadeproof.core.power import energy, norm, unit
from fadeproof.core.seeds import Streams
from fadeproof.defenses.smoothing import ABSTAINED
from fadeproof.receivers.rule import REJECTED

from toys import CLASSES, SAMPLES, Wrapped, least_energy, linear, matrices, noise, own_labels, tones, trained_cnn

TWO = CLASSES[:2]


def streams(count, purpose="test"):
    return Streams.of(0, purpose, torch.arange(count))


def column(result, name):
    return np.array(result.frames[name], float)


def constant(batch):
    return torch.tensor([1.0, 0.0]).expand(len(batch), 2)


def certify_linear(count, scale="none", channel="none", **options):
    """The result, and each frame's true least PSR in dB. Without a bias, no scaling changes a decision."""
    module = linear(2, bias=scale == "none")
    frames = own_labels(module, noise(count), TWO)
    result = fp.certify(fp.Receiver(module, TWO, scale), frames, channel=channel, **options)
    judged = frames.at(torch.tensor(result.frames["index"]))
    drawn = fp.channels.as_channel(channel).draw(Streams.of(0, "scene", judged.index).fork("channel"), SAMPLES)
    least = least_energy(module, judged.samples, judged.labels, matrices(drawn))
    return result, 10 * np.log10(least / energy(judged.samples).numpy())


def echo(sent):
    return sent + 0.9j * sent.roll(3, -1) * torch.linspace(0, 1, sent.shape[-1])


@pytest.mark.parametrize("scale", ["none", "unit-power", "unit-l1", "unit-peak"])
def test_the_certificate_meets_the_closed_form_from_below(scale):
    result, truth_db = certify_linear(24, scale, "flat,path-loss:loss_db=30", sigma=0.7, votes=10_000, attack=False)
    short_db = truth_db - column(result, "certified_db")
    assert np.nanmin(short_db) > 0
    assert np.nanmedian(short_db) < 0.6


@pytest.mark.parametrize("channel", ["multipath", "rayleigh,timing-offset", echo])
def test_the_truth_lies_between_the_certificate_and_the_attack(channel):
    result, truth_db = certify_linear(40, "unit-power", channel, sigma=0.3)
    assert (
        np.nanmax(column(result, "certified_db") - truth_db) < 0 < np.nanmin(column(result, "attacked_db") - truth_db)
    )
    assert np.nanmedian(column(result, "attacked_db") - truth_db) < 1.5
    assert np.isfinite(column(result, "attacked_db")).sum() == result.record["right_frames"] > 30
    assert result.record["broken_certificates"] == 0


def test_the_best_attack_breaks_certificates_as_often_as_the_confidence_allows_and_no_more():
    result, truth_db = certify_linear(2000, sigma=1.0, votes=200, confidence=0.9, attack=False)
    wrong_class = (column(result, "smoothed_correct") == 0) & np.isfinite(column(result, "certified_db"))
    assert 0.05 < ((column(result, "certified_db") > truth_db) | wrong_class).mean() <= 0.1


@pytest.mark.parametrize("sigma", [0.05, 1.0, 3.0])
def test_no_perturbation_within_the_certificate_moves_the_levelled_frame_past_the_radius(sigma):
    smoothed, frame = (
        fp.Smoothed(fp.Receiver(constant, TWO, "unit-power", output="logits"), sigma, votes=100),
        7 * noise(1),
    )
    radius = sigma * stats.norm.ppf(0.001 ** (1 / 100))  # Clopper and Pearson's bound when every vote agrees
    length = 10 ** (float(smoothed.certify(frame)[1]) / 20) * 0.9999
    turns = torch.polar(torch.tensor(length), torch.linspace(0, math.pi, 20_001))[:, None]  # the worst is in a plane
    moved = math.sqrt(SAMPLES) * norm(unit(frame * (1 + turns)) - unit(frame)).max()
    assert 0.99 * radius < moved < radius


def test_huge_noise_certifies_no_more_than_the_power_that_cancels_the_frame():
    assert fp.Smoothed(fp.Receiver(constant, TWO, "per-rail", output="logits"), 100.0).certify(noise(1))[1] == 0


@pytest.mark.parametrize(
    "channel",
    [
        "multipath",
        "rayleigh,multipath",
        echo,
        lambda sent: sent + 5 * sent.detach().roll(1, -1),  # its gradient shows a gain of 1
        lambda sent: sent * torch.linspace(0.999, 1, SAMPLES),  # iterating converges slowly
    ],
)
def test_the_gain_bound_is_never_under_the_spectral_norm(channel):
    drawn = fp.channels.as_channel(channel).draw(streams(6), SAMPLES)
    ratio = gain_bound(drawn).numpy() / np.linalg.norm(matrices(drawn), 2, (1, 2))
    assert 1 <= ratio.min() <= ratio.max() < (2 if channel == "rayleigh,multipath" else 1.001)


@pytest.mark.parametrize(("scale", "size"), [("none", 1e-6), ("none", 300), ("per-rail", 1e-6)])
def test_the_scale_of_the_data_changes_nothing(scale, size):
    def run(size):
        module = Wrapped(trained_cnn(), before=lambda x: x / size if scale == "none" else x)
        frames = fp.Frames(tones(90).samples * size, tones(90).labels, CLASSES)
        return fp.certify(fp.Receiver(module, CLASSES, scale), frames, votes=100, count=10, attack=False)

    usual, resized = run(1), run(size)
    assert resized.record["smoothing"]["noise_db"] == pytest.approx(usual.record["smoothing"]["noise_db"], abs=0.4)
    assert np.nanmedian(abs(column(resized, "certified_db") - column(usual, "certified_db"))) < 0.4


def test_the_default_noise_is_the_most_that_costs_five_points_on_other_frames():
    receiver, frames = fp.Receiver(trained_cnn(), CLASSES, "unit-power"), tones(500)
    chosen = fp.certify(receiver, frames, count=200, votes=100, attack=False).record
    sigma = chosen["smoothing"]["sigma"]
    louder = fp.certify(receiver, frames, count=200, votes=100, attack=False, sigma=2 * sigma).record
    assert chosen["smoothing"]["sigma_chosen_on"] == "side"
    assert louder["smoothed_accuracy"] < chosen["clean_accuracy"] - 0.1 < chosen["smoothed_accuracy"]


def test_a_coin_toss_abstains_and_gets_no_certificate():
    def toss(batch):
        return torch.rand(len(batch), 2)

    result = fp.certify(fp.Receiver(toss, TWO, "none"), fp.Frames(noise(20), [0, 1] * 10, TWO), sigma=0.1)
    assert set(result.frames["smoothed_decision"]) == {"(abstained)"}
    assert set(result.frames["certified_db"]) == {None}
    assert "gets no frame right" in repr(result)


def test_the_rule_pools_votes_and_rejections_are_votes_too():
    def split(batch):  # a and b share 80% of the noise, and never lead c by much
        draw = stats.norm.cdf(batch[:, 0, 0] - 1)
        return torch.eye(3)[np.digitize(draw, [0.4, 0.8])]

    receiver, frame = fp.Receiver(split, CLASSES[:3], "none", output="logits"), torch.ones(1, SAMPLES) + 0j

    def outcome(**rule):
        smoothed = fp.Smoothed(receiver, 1.0, votes=4000, rule=fp.Rule(**rule).among(CLASSES[:3], ""))
        decision, db = smoothed.certify(frame, streams(1))
        return int(decision), 10 ** (float(db) / 20) * SAMPLES**0.5

    assert outcome() == (ABSTAINED, 0)
    assert outcome(same="a,b") == (0, pytest.approx(stats.norm.ppf(0.8) - 0.07, abs=0.06))
    assert outcome(reject_below=0.9)[0] == REJECTED


@pytest.mark.parametrize("rule", [fp.Rule(), fp.Rule(same="a,b", reject_below=0.6)])
def test_screened_votes_are_the_untouched_models(rule):
    frames, receiver = fp.generate(11, snr_db=[12]), fp.load_receiver()
    rule = replace(rule, same=["QAM16,QAM64"] * bool(rule.same))
    smoothed = fp.certify(receiver, frames, sigma=0.5, votes=20, attack=False, rule=rule).smoothed
    assert smoothed.screens
    screened, plain = (s.counts(frames.samples, streams(11), 300) for s in (smoothed, replace(smoothed, screens=())))
    assert screened.equal(plain)
    assert (plain.amax(1) < 270).any()  # some frames have close votes


def test_the_receiver_draws_secret_noise_unless_it_is_given_streams():
    seen = []

    def spy(batch):
        seen.append(batch)
        return constant(batch)

    smoothed = fp.Smoothed(fp.Receiver(spy, TWO, "none", output="logits"), 0.5, votes=64)
    for given in (None, None, streams(1), streams(1)):
        assert smoothed.decide(fp.Frames(torch.ones(1, SAMPLES) + 0j), given).tolist() == [0]
    assert not seen[0].equal(seen[1])
    assert seen[2].equal(seen[3])
    assert seen[2].std((0, 2)).tolist() == pytest.approx([0.5, 0.5], rel=0.05)


def test_a_certificate_does_not_depend_on_the_other_frames():
    smoothed, frames = fp.Smoothed(fp.Receiver(linear(2), TWO, "none", output="logits"), 0.5, votes=300), noise(200)
    assert smoothed.certify(frames, streams(200))[1][-3:].equal(smoothed.certify(frames[-3:], streams(200)[-3:])[1])


def test_a_model_of_bare_decisions_is_certified_and_attacked():
    module = linear(2)
    receiver = fp.Receiver(lambda batch: module(batch).argmax(1).numpy(), TWO, "none")
    result = fp.certify(receiver, own_labels(module, noise(8), TWO), sigma=0.5, votes=200, channel="none")
    assert 0 < np.nanmedian(column(result, "attacked_db") - column(result, "certified_db")) < 12
    assert "attacked through its scores" in repr(result)


def test_a_lone_sigmoid_is_never_taken_for_a_logit():
    module = Wrapped(linear(1), after=torch.sigmoid)
    frames = fp.Frames(noise(12), fp.Receiver(linear(1), TWO, "none").decide(noise(12)), TWO)
    with pytest.raises(fp.InputError, match="say what the model returns"):
        fp.Smoothed(fp.Receiver(module, TWO, "none"), 0.01)
    result = fp.certify(fp.Receiver(module, TWO, "none"), frames, sigma=0.01, votes=20, attack=False)
    assert result.smoothed.decide(frames).equal(frames.labels)


def test_frames_of_one_class_cannot_show_what_the_noise_costs():
    receiver = fp.Receiver(trained_cnn(), CLASSES, "unit-power")
    result = fp.certify(receiver, tones(50).select(classes=["a"]), votes=20, attack=False)
    assert "No frame is of class b, c, d, e" in repr(result)
