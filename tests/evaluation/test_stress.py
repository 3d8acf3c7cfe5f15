import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.channels.impairments import IMPAIRMENTS
from fadeproof.evaluation import stressing

from toys import CLASSES, Wrapped, linear, noise, own_labels, rails, tones, trained_cnn


def stress(frames, module=None, classes=CLASSES, scale="unit-power", **options):
    return fp.stress(fp.Receiver(module or trained_cnn(), classes, scale), frames, device="cpu", **options)


def test_noise_costs_a_linear_classifier_what_the_gaussian_tail_says():
    module = linear(2)
    frames = own_labels(module, noise(4000), ["a", "b"])
    distance = module(rails(frames.samples)).diff().abs()[:, 0] / module[1].weight.diff(dim=0).norm()
    sigmas = (distance / (frames.samples.abs().square().mean(1) / 2).sqrt()).detach().numpy()
    curve = stress(frames, module, ["a", "b"], "none", impairments={"noise": range(-24, 1, 2)}).curve("noise")
    fine = np.arange(-24, 0.01, 0.05)
    expected = stats.norm.cdf(sigmas / 10 ** (fine[:, None] / 20)).mean(1)
    assert curve["accuracy"] == pytest.approx(expected[::40], abs=0.015)
    truth_db = fine[np.argmax(expected <= 0.95)]
    assert curve["five_points"] == pytest.approx(truth_db, abs=1)
    assert curve["five_points_mild"] < truth_db < curve["five_points_harsh"]


def level_meter(x):
    """Class b, once the input is 2 dB too weak or 4 dB too strong."""
    level_db = 10 * x.square().sum(1).mean(1).log10()
    return torch.stack([torch.zeros_like(level_db), (level_db - 1).abs() - 3], 1)


def test_gain_error_comes_after_the_scaling_and_the_worse_sign_counts():
    frames = fp.Frames(50 * noise(200), [0] * 200, ["a", "b"])
    curve = stress(frames, level_meter, ["a", "b"], impairments={"gain": [1, 3, 5]}).curve("gain")
    assert (curve["level"], curve["accuracy"]) == ([-5, -3, -1, 1, 3, 5], [0, 0, 1, 1, 1, 0])
    assert (curve["five_points_mild"], curve["five_points"], curve["five_points_harsh"]) == (1, 1.1, 3)


def test_a_loss_off_the_levels_and_too_few_frames_are_told_apart():
    levels = {"noise": [10, 20], "quantisation": [12, 16]}
    many, few = (stress(tones(count), impairments=levels) for count in (200, 5))
    assert [row[2] for row in many.table().rows] == ["already at 10 dB", "not by 12 bits"]
    assert [many.table().rows[1][3], few.table().rows[1][3]] == ["12 or harsher", "unknown"]


def test_figures_do_not_depend_on_chunks_scale_or_the_other_impairments(monkeypatch):
    frames = tones(100)
    whole = stress(frames)
    assert [len(curve["level"]) for curve in whole.record["curves"]] == [8] * len(IMPAIRMENTS)
    alone = stress(frames, impairments="multipath")
    monkeypatch.setattr(stressing, "_CHUNK_SAMPLES", 33 * 32)
    tiny = stress(fp.Frames(frames.samples * 2.0**-20, frames.labels, CLASSES, snr_db=8.0))
    assert (tiny.frames, alone.curve("multipath")) == (whole.frames, whole.curve("multipath"))


@pytest.mark.parametrize("count", [1, 2])
def test_one_frame_or_two(count):
    assert stress(tones(count)).record["frames"] == count


def test_a_co_channel_signal_is_of_another_class():
    assert stress(tones(100), impairments={"co-channel": 30}).curve("co-channel")["accuracy"] == [0]


def test_the_rule_reaches_stress():
    frames, swapped = tones(100), Wrapped(trained_cnn(), after=lambda z: z[:, [1, 0, 2, 3, 4]])
    plain, merged = (stress(frames, swapped, impairments={"phase": 90}, rule=rule) for rule in (None, fp.Rule("a,b")))
    assert (plain.curve("phase")["accuracy"], merged.curve("phase")["accuracy"]) == ([0.6, 0.6], [1, 1])


def test_noise_is_accepted_as_often_as_its_margin_passes_the_threshold():
    # At a fixed energy, noise's squared cosine with a direction in 64 dimensions is Beta(1/2, 63/2).
    module = linear(2, bias=False)
    largest = 32 * module[1].weight.diff(dim=0).square().sum().item()
    frames, rule = own_labels(module, noise(3000), ["a", "b"]), fp.Rule(reject_below=0.8)
    white = stress(frames, module, ["a", "b"], impairments={"phase": 1}, rule=rule).record["unknown"][0]
    assert white["accepted_low"] < stats.beta.sf(np.log(4) ** 2 / largest, 0.5, 31.5) < white["accepted_high"]


def test_own_unknown_classes_and_a_class_for_noise():
    frames = tones(100)
    frames = fp.Frames(frames.samples, frames.labels, ["a", "b", "c", "radar", "drone"])
    record = stress(frames, classes="a,b,c,d,Noise", unknown_classes="radar,drone", impairments="gain").record
    own = {kind["kind"]: (kind["frames"], kind["accepted"], kind["mostly_as"]) for kind in record["unknown"][-2:]}
    assert own == {"radar": (20, 1, "d"), "drone": (20, 0, None)}
    assert (record["frames"], record["scope"]["untested_classes"]) == (60, ["d", "Noise"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"impairments": "clip"}, "Did you mean 'clipping'"),
        ({"impairments": {"carrier-offset": 500}}, "-0.5 to 0.5 cycles/sample"),
        ({"impairments": {"quantisation": 2.5}}, "whole numbers"),
        ({"impairments": {"gain": 0}}, "other than 0"),
        ({"impairments": {"noise": float("nan")}}, "levels run from"),
        ({"sample_rate_hz": 0}, "above zero"),
        ({"unknown_classes": CLASSES}, "every class"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(fp.InputError, match=message):
        stress(tones(10), **options)


def test_the_third_party_model_falls_to_a_gain_error(public_data):
    # Its SOURCE.txt has 18.8% at twice the scale and 54.2% at half, on these frames with their own mix of classes.
    frames = fp.load(public_data / "rml2016-04c").select(snr_db=(10, 18))
    receiver = fp.load_receiver(public_data / "model-onnx-cgd-10a" / "cgd_model_10a.onnx", scale="unit-l1")
    result = fp.stress(receiver, frames, impairments={"gain": [1, 6.0206]}, count=400, device="cpu")
    half, *_, double = result.curve("gain")["accuracy"]
    assert (half, double) == pytest.approx((0.542, 0.188), abs=0.08)
    assert result.record["scope"]["untested_classes"] == ["BPSK", "CPFSK", "GFSK"]
