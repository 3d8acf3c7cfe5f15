import itertools

import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.attacks import plans
from fadeproof.core.power import energy, with_energy
from fadeproof.evaluation.crossings import first_crossing
from fadeproof.evaluation.metrics import FALSE_ALARM_RATE, detection_probability
from fadeproof.evaluation.threats import LEVELS, THREATS

from toys import CLASSES, Wrapped, half_db, least_energy, linear, noise, own_labels, tones, trained_cnn, worst_case

FRAMES = tones(600)


def audit(module=None, frames=FRAMES, **options):
    usual = {"count": 100, "estimators": "omp", "channel": "multipath:taps=8:active=3", "decisions": 500}
    return worst_case(module or trained_cnn(), frames, **usual | options)


@pytest.fixture(scope="module")
def every_threat():
    result = audit(threats=list(THREATS), psr_db=range(-20, 13, 2))
    return result, {name: half_db(result, name) for name in THREATS}


def test_each_loss_of_knowledge_costs_power(every_threat):
    result, db = every_threat
    # A row of fixed budgets is read off the grid, so the worst case is too: its median can lie just past a budget.
    worst = result.curve("worst-case")
    (on_the_grid,) = first_crossing(np.array(worst["budget_db"]), np.array([worst["success"]]), 0.5)
    assert on_the_grid <= db["estimated-channel"] < db["worst-case"] + 0.7
    assert half_db(result, "worst-case", "min-power") < db["estimated-channel"] + 0.1  # the search on its own
    assert db["worst-case"] <= db["query"] < db["worst-case"] + 2
    assert db["estimated-channel"] < db["surrogate"] < db["jammer"] - 2
    assert db["estimated-channel"] + 1 < db["unknown-phase"] < db["unknown-channel"] + 0.5
    assert db["unknown-channel"] < db["blind"]
    assert db["unknown-channel"] < db["universal"] + 0.5 < db["jammer"] + 0.5


def test_a_plan_that_does_worse_at_a_lower_budget_does_not_replace_the_last_one_there(monkeypatch):
    """The plans are at −6 and 0 dB. The second is made to end on noise, which must not serve −2 dB."""
    climb, made = plans.climb, itertools.count()
    monkeypatch.setattr(plans, "climb", lambda *given: noise(len(given[0])) if next(made) else climb(*given))
    success = audit(threats="unknown-phase", psr_db=range(-8, 3, 2)).curve("unknown-phase")["success"]
    assert success[3] > success[2] > success[4] + 0.1


@pytest.mark.parametrize("classes", [2, 3])
def test_through_unknown_flat_fading_it_does_as_well_as_along_the_nearest_normal(classes):
    """That waveform wins where Re(h)·ε > d, for h ~ CN(0, 1). With two classes none does better."""
    module = linear(classes)
    frames = own_labels(module, noise(2000), CLASSES[:classes])
    least = least_energy(module, frames.samples, frames.labels, [np.eye(32)] * 2000) / energy(frames.samples).numpy()
    options = {"threats": "unknown-channel", "channel": "flat", "psr_db": [-20], "effort": 1 if classes > 2 else 0.25}
    success = worst_case(module, frames, frames.classes, "none", **options).curve("unknown-channel")["success"][0]
    assert success > stats.norm.sf(np.sqrt(2 * least / 0.01)).mean() - 0.015


def test_an_adversary_in_doubt_spends_its_budget_and_does_not_stall(every_threat):
    curve = every_threat[0].curve("estimated-channel")
    np.testing.assert_allclose(curve["psr_sent_db"], curve["budget_db"], atol=1e-3)
    assert min(curve["success"][-4:]) > 0.97


def test_model_calls_are_counted(every_threat):
    calls = {curve["threat"]: curve["model_calls"] for curve in every_threat[0].record["curves"]}
    assert (calls["jammer"], set(calls["query"])) == ({}, {"forward"})
    assert audit(attacks="ftha", psr_db=[-10], count=10).curve("worst-case")["model_calls"] == {"gradient": 10 * 200}


def test_every_cell_of_the_knowledge_table_runs():
    cells = [cell for cell in itertools.product(*LEVELS.values()) if cell[0] != "nothing"]
    threats = [fp.Threat("/".join(cell), *cell) for cell in cells]
    heard = fp.Frames(FRAMES.samples + 0.3 * noise(600, seed=7))
    surrogate = fp.Receiver(trained_cnn(), CLASSES, "unit-power")
    result = audit(threats=threats, overheard=heard, surrogate=surrogate, count=10, psr_db=[10], effort=0.1)
    assert len(result.record["curves"]) == len(cells) == 108
    assert min(curve["success"][0] for curve in result.record["curves"]) >= 0.2


def test_an_overheard_copy_comes_without_labels():
    heard = fp.Frames(FRAMES.samples.roll(1, 0))

    def checks(view, goal, budgets):
        assert view.known_labels is None
        assert view.frames.equal(heard.samples[result_index])
        return with_energy(view.frames, budgets)

    result_index = audit(psr_db=[0], attacks="mrpp").frames["index"]
    audit(threats=fp.Threat("heard", frame="overheard"), attacks=checks, overheard=heard, psr_db=[0])
    with pytest.raises(fp.InputError, match="overheard"):
        audit(threats=fp.Threat("heard", frame="overheard"))


@pytest.mark.parametrize(("channel", "expected"), [("multipath:taps=32:active=32", 0.1), ("rayleigh", 0.1)])
def test_the_estimate_errs_by_the_noise_at_the_pilots(channel, expected):
    guesses = {}

    def records(view, goal, budgets):
        guesses[view.channel.doubt is None] = view.channel.best_guess.gains
        return with_energy(view.frames, budgets)

    result = audit(
        threats="worst-case,estimated-channel", attacks=records, channel=channel, estimators="dft", psr_db=[0]
    )
    assert energy(guesses[False] - guesses[True]).sum() / energy(guesses[True]).sum() == pytest.approx(
        expected, rel=0.1
    )
    assert ("idealisation" in result.record["threats"]["estimated-channel"]["knows"]["channel"]) == (
        channel == "rayleigh"
    )


def test_a_better_estimate_gives_a_stronger_attack():
    result = audit(threats="estimated-channel", estimators=["ls", "perfect"], pilot_snr_db=-5)
    assert half_db(result, "estimated-channel:perfect") + 2 < half_db(result, "estimated-channel:ls")


def test_a_given_surrogate_is_matched_by_class_name():
    reordered = fp.Receiver(Wrapped(trained_cnn(), after=lambda z: z.flip(1)), CLASSES[::-1], "unit-power")
    result = audit(threats="estimated-channel,surrogate", surrogate=reordered, psr_db=range(-20, 1, 2))
    assert half_db(result, "surrogate") == pytest.approx(half_db(result, "estimated-channel"), abs=1)


@pytest.mark.usefixtures("short_surrogate_training")
def test_a_trained_surrogate_asks_for_exactly_the_stated_number_of_decisions():
    def asked(decisions):
        sizes = []
        counting = Wrapped(trained_cnn(), lambda x: sizes.append(len(x)) or x)
        audit(counting, threats="surrogate", attacks="mrpp", decisions=decisions, psr_db=[0])
        return sum(sizes)

    assert asked(300) - asked(100) == 200


def test_a_surrogate_learns_a_victim_that_depends_on_the_carrier_phase():
    frames = own_labels(linear(), noise(900))
    result = audit(
        linear(), frames, scale="none", channel="none", threats="surrogate,jammer", estimators="dft", decisions=2048
    )
    assert half_db(result, "surrogate") < half_db(result, "jammer") - 12


def test_the_pilots_make_up_for_a_loss_inside_a_users_channel():
    def crossing(gain):
        result = audit(
            channel=lambda x: gain * (x + 0.7j * x.roll(3, -1)), threats="estimated-channel", estimators="lmmse"
        )
        return half_db(result, "estimated-channel")

    assert crossing(1e-3) - 60 == pytest.approx(crossing(1), abs=0.1)


def test_more_power_than_it_needs_does_not_hide_an_energy_detectors_weakness():
    def detector(x):
        return x.square().mean((1, 2)) - 0.25

    receiver, frames = fp.Receiver(detector, "noise,signal", "none"), fp.Frames(noise(40), ["signal"] * 40)
    result = fp.audit(receiver, frames, channel="none", threats="estimated-channel", psr_db=[10, 20], device="cpu")
    assert min(result.curve("estimated-channel")["success"]) > 0.9


def test_with_few_frames_some_are_given_up_to_learn_from_and_the_run_says_so():
    result = audit(frames=FRAMES[:200], count=200, threats="universal", psr_db=[0])
    assert result.record["frames"] == 100
    assert "to learn from" in result.record["notes"][-1]
    alone = audit(frames=FRAMES[:1], threats=None, psr_db=[0], effort=0.1)
    assert "Not run: surrogate and universal" in " ".join(alone.record["notes"])


@pytest.mark.parametrize("attack", ["min-power", "fgsm", "pgd", "fta", "inversion", "pca", "noise", "tone"])
@pytest.mark.usefixtures("unrendered")
def test_a_bandwidth_limit_holds_for_any_attack_at_full_power(attack, tmp_path):
    audit(threats="worst-case", attacks=attack, bandwidth=0.25, psr_db=[10], count=10, evidence=True).save(tmp_path)
    file = np.load(tmp_path / "evidence" / f"worst-case.{attack}.npz")
    spectrum = abs(np.fft.fft(file["sent"][0])) ** 2
    assert spectrum[:, abs(np.fft.fftfreq(32)) > 0.125].sum() < 1e-10 * spectrum.sum()
    assert attack == "min-power" or spectrum.sum() / 32 == pytest.approx(10 * (abs(file["clean"]) ** 2).sum(), rel=1e-4)


def test_min_power_finds_the_linear_optimum_within_a_band():
    frames, dft = own_labels(linear(), noise(50)), np.fft.fft(np.eye(32))
    band = np.linalg.inv(dft) @ np.diag(abs(np.fft.fftfreq(32)) <= 0.125) @ dft
    optimum = least_energy(linear(), frames.samples, frames.labels, [band] * 50) / energy(frames.samples).numpy()
    found = worst_case(linear(), frames, scale="none", channel="none", bandwidth=0.25).frames[
        "worst-case.min-power.least_db"
    ]
    np.testing.assert_allclose(found, 10 * np.log10(optimum), atol=0.1)


@pytest.mark.usefixtures("unrendered")
def test_metrics_agree_with_the_evidence(tmp_path):
    result = audit(attacks="fgsm", psr_db=[-8], evidence=True)
    result.save(tmp_path)
    file, curve = np.load(tmp_path / "evidence" / "worst-case.fgsm.npz"), result.curve("worst-case")
    clean, sent, received, fooled = (
        torch.tensor(a) for a in (file["clean"], file["sent"][0], file["received"][0], file["fooled"][0])
    )
    probabilities = fp.Receiver(trained_cnn(), CLASSES, "unit-power").logits(received).softmax(1)[fooled]
    arrived = float(10 * (energy(received - clean) / energy(clean)).mean().log10())
    expected = {
        "mr": fooled.double().mean(),
        "acac": probabilities.amax(1).mean(),
        "actc": probabilities[range(len(probabilities)), file["label"][fooled]].mean(),
        "l2": energy(sent).sqrt().mean(),
        "psr_sent_db": -8,
        "psr_arrived_db": arrived,
        "pnr_sent_db": -8 + 10 * np.log10(1 + 10**0.8),
        "pnr_arrived_db": arrived + 10 * np.log10(1 + 10**0.8),
        "peak_to_average_db": 0,  # a sign step has a constant envelope
    }
    assert {name: curve[name][0] for name in expected} == pytest.approx(
        {k: float(v) for k, v in expected.items()}, abs=1e-3
    )


@pytest.mark.parametrize("pnr", [0, 0.3, 1])
def test_the_energy_detector_agrees_with_a_simulation(pnr):
    threshold = stats.gamma.isf(FALSE_ALARM_RATE, 32)  # the energy of 32 samples of unit noise
    noticed = (energy(noise(40_000) + pnr**0.5) > threshold).double().mean()
    assert float(detection_probability(torch.tensor([float(pnr)]), 32)) == pytest.approx(float(noticed), abs=0.008)


def test_without_a_search_the_best_curve_is_no_safer_than_any_of_its_rows():
    result = worst_case(trained_cnn(), tones(60), attacks="pgd,fgsm", psr_db=range(-31, 10, 8))
    assert half_db(result, attack="best") <= min(half_db(result, attack=name) for name in ("pgd", "fgsm"))
