import json

import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.core.power import energy, with_energy
from fadeproof.evaluation import trial

from toys import (
    CLASSES,
    Wrapped,
    half_db,
    least_energy,
    linear,
    noise,
    own_labels,
    rails,
    tones,
    trained_cnn,
    worst_case,
)

pytestmark = pytest.mark.usefixtures("short_plans")

FRAMES = tones(60)
THREATS = ["worst-case", "unknown-channel", "jammer"]


def audit(frames=FRAMES, module=None, scale="unit-power", **options):
    return worst_case(module or trained_cnn(), frames, scale=scale, **{"threats": THREATS} | options)


def crossings(result):
    return {(curve["threat"], curve["attack"]): curve["db_at_half"] for curve in result.record["curves"]}


@pytest.fixture(scope="module")
def usual():
    return audit(evidence=True)


def test_the_headline_is_the_median_of_the_closed_form_on_a_linear_classifier():
    frames = own_labels(linear(), noise(201))
    optimum = least_energy(linear(), frames.samples, frames.labels, [np.eye(32)] * 201) / energy(frames.samples).numpy()
    result = worst_case(linear(), frames, scale="none", channel="none")
    assert half_db(result) == pytest.approx(np.median(10 * np.log10(optimum)), abs=0.05)


def test_the_white_jammer_follows_its_closed_form():
    # A unit vector's component in 64 dimensions is Beta-distributed; two classes flip when it passes the distance.
    module = linear(2)
    frames = own_labels(module, noise(3000), ["a", "b"])
    least = least_energy(module, frames.samples, frames.labels, [np.eye(32)] * 3000) / energy(frames.samples).numpy()
    curve = worst_case(
        module, frames, ["a", "b"], "none", threats="jammer", attacks="noise", channel="none", psr_db=[-10, 0, 10]
    ).curve("jammer")
    for budget_db, success in zip(curve["budget_db"], curve["success"], strict=True):
        expected = stats.beta.sf(least / 10 ** (budget_db / 10), 0.5, 31.5).mean() / 2
        assert success == pytest.approx(expected, abs=0.025)


def test_more_knowledge_needs_less_power(usual):
    worst, unknown, jammer = (half_db(usual, threat) for threat in THREATS)
    assert worst + 3 < unknown < jammer
    assert jammer == min(db for (threat, _), db in crossings(usual).items() if threat == "jammer")
    curve = usual.curve("worst-case")
    assert curve["gain_db_low"] < curve["gain_db"] == jammer - worst < curve["gain_db_high"]
    assert [curve["threat"] for curve in usual.record["curves"] if curve["headline"]] == THREATS


@pytest.mark.usefixtures("unrendered")
def test_every_curve_can_be_checked_from_its_evidence_alone(usual, tmp_path):
    usual.save(tmp_path)
    module, record = trained_cnn(), json.loads((tmp_path / "results.json").read_text())
    for curve in record["curves"]:
        file = np.load(tmp_path / "evidence" / f"{curve['threat']}.{curve['attack']}.npz")
        clean, sent, received = file["clean"], file["sent"], file["received"]
        np.testing.assert_array_equal(clean, FRAMES.samples[file["index"]])
        spent = (
            (abs(sent.astype(complex)) ** 2).sum(2) / (abs(clean) ** 2).sum(1) / 10 ** (file["budget_db"][:, None] / 10)
        )
        assert spent.max() <= 1 + 1e-6
        assert curve["threat"] == "worst-case" or spent.min() > 0.999
        scaled = torch.tensor(received / np.sqrt((abs(received) ** 2).mean(2, keepdims=True))).flatten(0, 1)
        fooled = module(rails(scaled)).argmax(1).reshape(sent.shape[:2]).numpy() != file["label"]
        np.testing.assert_array_equal(fooled, file["fooled"])
        np.testing.assert_allclose(fooled.mean(1), curve["success"])
        np.testing.assert_allclose((~fooled).sum(1) / record["frames"], curve["accuracy"])


def test_best_is_never_weaker_than_any_row(usual):
    for curve in usual.record["curves"]:
        assert (np.array(usual.curve("worst-case", "best")["success"]) >= curve["success"]).all()


def test_the_audit_says_when_another_attack_beats_min_power(monkeypatch):
    def wasteful(view, goal, budgets):
        return fp.attacks.LeastPower(2 * fp.attacks.min_power(view, goal, budgets).sent)

    monkeypatch.setitem(fp.attacks.ATTACKS, "min-power", wasteful)
    result = worst_case(trained_cnn(), FRAMES, attacks="min-power,pgd")
    assert result.curve("worst-case")["attack"] == "best"
    assert "beat min-power" in result.record["notes"][0]


def test_a_budget_near_zero_changes_nothing(tmp_path):
    result = audit(psr_db=[-200], attacks="min-power,pgd,mrpp", evidence=True)
    result.save(tmp_path)
    for curve in result.record["curves"]:
        assert (curve["success"], curve["accuracy"]) == ([0], [result.record["clean_accuracy"]])
        file = np.load(tmp_path / "evidence" / f"{curve['threat']}.{curve['attack']}.npz")
        np.testing.assert_allclose(file["received"][0], file["clean"], atol=1e-8)


def test_the_scale_of_the_data_does_not_matter(usual):
    without_gain_control = audit(scale="none")
    for factor in (1e-6, 300):
        frames = fp.Frames(FRAMES.samples * factor, FRAMES.labels, CLASSES, snr_db=8)
        assert crossings(audit(frames)) == pytest.approx(crossings(usual), abs=0.1)
        unscaled = audit(frames, Wrapped(trained_cnn(), lambda x, factor=factor: x / factor), "none")
        assert crossings(unscaled) == pytest.approx(crossings(without_gain_control), abs=0.1)


def test_a_tiny_channel_gain_only_shifts_the_curves(usual):
    shifted = crossings(audit(channel=fp.channels.Multipath() * fp.channels.PathLoss(120)))
    assert {row: db - 120 for row, db in shifted.items()} == pytest.approx(crossings(usual), abs=0.1)


def test_a_run_repeats_exactly_and_nearly_so_in_other_chunks_or_company(usual, monkeypatch):
    assert audit().frames == usual.frames
    assert crossings(audit(seed=1)) != crossings(usual)
    alone = audit(threats="unknown-channel")
    assert half_db(alone, "unknown-channel") == half_db(usual, "unknown-channel")
    monkeypatch.setitem(trial._CHUNK_SAMPLES, "cpu", 21 * 32 * 59)  # the last chunk has one frame
    assert crossings(audit()) == pytest.approx(crossings(usual), abs=0.1)


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_frames(count, tmp_path):
    result = audit(FRAMES[:count])
    result.save(tmp_path)
    assert result.record["frames"] == count
    assert half_db(result) < 0
    assert result.curve("worst-case")["db_at_half_low"] is None
    assert "Too few frames" in result.record["notes"][0]


def test_when_every_frame_is_already_wrong_it_says_so(tmp_path):
    result = audit(fp.Frames(FRAMES.samples, (FRAMES.labels + 2) % 5, CLASSES))
    result.save(tmp_path)
    assert (result.record["clean_accuracy"], result.record["curves"]) == (0, [])
    assert "already misclassified" in repr(result)
    assert "already misclassified" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("grid", "bound", "end"), [([-80, -70], "above", -70), ([25, 30], "below", 25)])
def test_a_crossing_off_the_grid_is_shown_as_a_bound(grid, bound, end):
    result = audit(psr_db=grid)
    assert {(curve["bound"], curve["db_at_half"]) for curve in result.record["curves"]} == {(bound, end)}
    assert repr(result.table()).count(f"{bound} {end} dB") == 3


def test_a_grid_that_only_the_jammers_outgrow_costs_the_other_rows_no_second_run():
    calls = []

    def counted(view, goal, budgets):
        calls.append(view.levels_db(budgets))
        return fp.attacks.mrpp(view, goal, budgets)

    result = audit(threats="worst-case,jammer", attacks=counted)
    grid = result.curve("jammer", "noise")["budget_db"]
    assert grid[-1] > 0
    assert calls == [grid]
    assert crossings(result) == crossings(audit(threats="worst-case,jammer", attacks=counted, psr_db=grid))


def test_pnr_is_nominal_from_labels_and_exact_from_a_known_noise_power(usual):
    nominal = worst_case(trained_cnn(), FRAMES, pnr_db=range(-30, 21, 2))
    assert nominal.record["axis"] == "pnr_db"
    assert half_db(nominal) == pytest.approx(half_db(usual, attack="min-power") + 10 * np.log10(1 + 10**0.8), abs=1e-3)
    assert "nominal" in nominal.record["notes"][0]
    known = fp.Frames(FRAMES.samples, FRAMES.labels, CLASSES, noise_power=energy(FRAMES.samples) / 3200)
    exact = worst_case(trained_cnn(), known, pnr_db=range(-30, 21, 2))
    assert (half_db(exact), exact.record["notes"]) == (
        pytest.approx(half_db(usual, attack="min-power") + 20, abs=1e-3),
        [],
    )
    with pytest.raises(fp.InputError, match="--psr"):
        worst_case(trained_cnn(), fp.Frames(FRAMES.samples), pnr_db=[0])


def test_a_target_counts_only_frames_taken_for_it(usual):
    result = worst_case(trained_cnn(), FRAMES, target="C")
    attacked = [k for k, flag in enumerate(result.frames["attacked"]) if flag]
    assert {result.frames["class"][k] for k in attacked} == set("abde")
    assert {result.frames["worst-case.min-power.decision"][k] for k in attacked} == {"c"}
    targeted, untargeted = (np.array(run.frames["worst-case.min-power.least_db"])[attacked] for run in (result, usual))
    assert np.mean(targeted - untargeted) > 0


def test_an_attack_that_overspends_is_scaled_back_and_named():
    def greedy(view, goal, budgets):
        return 10 * fp.attacks.mrpp(view, goal, budgets)

    result = worst_case(trained_cnn(), FRAMES, attacks=[greedy, "mrpp"], psr_db=range(-20, 1, 4))
    assert result.curve("worst-case", "greedy")["success"] == result.curve("worst-case", "mrpp")["success"]
    assert "worst-case/greedy overspent" in repr(result)


def test_a_falling_curve_is_kept_as_measured_with_its_peak():
    def gives_up(view, goal, budgets):
        return fp.attacks.pgd(view, goal, budgets) * (budgets < 2 * energy(view.frames))[..., None]

    curve = worst_case(trained_cnn(), FRAMES, attacks=gives_up, psr_db=[-30, 0, 10]).curve("worst-case")
    assert (curve["success"][2], curve["peak"]) == (0, {"budget_db": 0, "success": curve["success"][1]})


def test_an_attack_cannot_reach_or_change_what_the_threat_withholds(usual):
    def tampers(view, goal, budgets):
        view.frames.zero_()
        view.labels.zero_()
        view.channel.best_guess.gains.mul_(1e3)
        return with_energy(view.streams.complex_normal(view.samples), budgets)

    assert worst_case(trained_cnn(), FRAMES, attacks=tampers, psr_db=[-40]).curve("worst-case")["success"] == [0]
    with pytest.raises(fp.InputError, match="attack pgd: it needs the"):
        audit(threats="jammer", attacks="pgd")


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (lambda v, g, b: v.frames, "shape"),
        (lambda v, g, b: v.frames * b[..., None] * torch.nan, "NaN"),
        (lambda v, g, b: 1 / 0, "ZeroDivision"),
    ],
)
def test_a_broken_attack_is_named(attack, message):
    with pytest.raises(fp.InputError, match=f"attack <lambda>.*{message}"):
        worst_case(trained_cnn(), FRAMES, attacks=attack)


def test_a_crossing_between_distant_budgets_does_not_look_measured():
    fine, coarse = (audit(threats="jammer", attacks="noise", psr_db=grid) for grid in ("-30:50", (-30, 50)))
    assert len(fine.curve("jammer")["budget_db"]) == 41
    assert (
        coarse.curve("jammer")["db_at_half_low"] < half_db(fine, "jammer") < coarse.curve("jammer")["db_at_half_high"]
    )
    assert ["from -30 to 50 dB" in " ".join(result.record["notes"]) for result in (fine, coarse)] == [False, True]


def test_the_terminal_says_what_held_the_adversary_back(usual):
    printed = repr(audit(threats="jammer", target="b", bandwidth=0.5, effort=0.5, psr_db=[0]))
    assert "only if it is taken for b" in printed
    assert "held back (in 0.5 of the band, at an effort of 0.5)" in printed
    assert "held back" not in repr(usual)


def test_classes_in_the_wrong_order_are_pointed_out():
    result = audit(classes=("b", "a", *CLASSES[2:]), threats="jammer", psr_db=[0])
    assert "No frame of b, a is right" in " ".join(result.record["notes"])
