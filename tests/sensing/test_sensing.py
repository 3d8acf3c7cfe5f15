"""Spectrum sensing against closed forms: path loss, the energy detector, and cancellation."""

import json
import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import optimize, stats

import fadeproof as fp
from fadeproof.attacks import Goal, mrpp
from fadeproof.core.power import energy, norm, power
from fadeproof.sensing import Site, cancel, energy_detector, gated, iterated, mrpp_least, pages

from toys import view_of

PLAIN = Site((0, 0), (100, 0), snr_db=3, exponent=2, shadowing_db=0, fading="none")
PAPER, A1 = Site(exponent=5.4), (0.5, 0)
HIDE = Goal(target=0)
SMALL = {"count": 200, "decisions": 2048}


def threshold(false_alarm, samples=16):
    """Twice the energy of unit noise is chi-squared with 2N degrees of freedom (Urkowitz, 1967)."""
    return stats.chi2.isf(false_alarm, 2 * samples) / 2


def hidden_share(site, false_alarm, arriving_db):
    """With no fading, the best waveform shortens the frame by its own length. 2·energy is noncentral chi-squared."""
    below = stats.ncx2(32, 32 * 10 ** (site.snr_db / 10)).cdf
    limit, length = threshold(false_alarm), 4 * 10 ** (np.asarray(arriving_db) / 20)
    return (below(2 * (limit**0.5 + length) ** 2) - below(2 * limit)) / (1 - below(2 * limit))


def signals(site, count):
    return site.frames(2 * count).samples[1::2]


def curves(result, sensor=0):
    return {curve["adversary"]: curve for curve in result.record["sensors"][sensor]["curves"]}


@cache
def cnn():
    return fp.sensing.train_sensor(PAPER)


@pytest.mark.parametrize(("at", "distance"), [(None, 1), ((3, 4 + 25), 0.5), ((-57, 84), 2)])
def test_signal_power_falls_with_distance_and_noise_does_not(at, distance):
    site = Site((3, 4), (33, 44), snr_db=20, exponent=3, shadowing_db=0, noise_power=1e-9)
    levels = power(site.frames(4000, at=at).samples) / 1e-9
    assert levels[::2].mean() == pytest.approx(1, rel=0.03)
    assert levels[1::2].mean() == pytest.approx(1 + 100 * distance**-3, rel=0.03)


def test_shadowing_is_lognormal_and_each_listener_has_its_own():
    site = Site(snr_db=60, fading="none")
    here, there = (10 * power(site.frames(8000, at=at).samples[1::2]).log10() for at in (None, (0, 1)))
    assert stats.kstest(here, stats.norm(60, 8).cdf).pvalue > 0.01
    assert abs(np.corrcoef(here, there)[0, 1]) < 0.05


def test_both_listeners_hear_the_same_symbols_and_no_training_frame_is_judged():
    site = replace(PLAIN, snr_db=60)
    here, there = site.frames(64).samples[1::2], site.frames(64, at=(0, 200)).samples[1::2]
    torch.testing.assert_close(here / 1000, there / 500, atol=0.02, rtol=0)
    own = replace(site, emits=fp.Frames(torch.eye(6) * 1e-4 + 0j))
    judged, learnt = (own.heard(200, 0, purpose).samples[1::2] for purpose in ("judged", "training"))
    assert set(judged.abs().argmax(1).tolist()) == {1, 3, 5}
    assert set(learnt.abs().argmax(1).tolist()) == {0, 2, 4}
    assert power(judged).mean() == pytest.approx(1e6, rel=0.01)


@pytest.mark.parametrize("noise_power", [1e-12, 300])
def test_the_energy_detector_meets_its_closed_form(noise_power):
    site = replace(PLAIN, snr_db=-2, noise_power=noise_power)
    said = energy_detector(site, 0.05).decide(site.frames(20_000).samples).double()
    assert said[::2].mean() == pytest.approx(0.05, abs=0.007)
    assert said[1::2].mean() == pytest.approx(stats.ncx2.sf(2 * threshold(0.05), 32, 32 * 10**-0.2), abs=0.015)


@pytest.mark.parametrize("channel", ["rayleigh", "multipath:taps=8:active=3"])
def test_cancellation_leaves_no_more_than_a_general_optimiser(channel):
    view = view_of(energy_detector(PLAIN, 0.01), signals(PLAIN, 3), channel)
    budgets = torch.tensor([[0.05], [0.8], [1e6]]) * energy(view.frames)
    sent = cancel(view, HIDE, budgets)
    left = energy(view.frames + view.channel.best_guess.apply(sent))
    assert (energy(sent) <= budgets * (1 + 1e-5)).all()
    assert (left[2] < 1e-3 * energy(view.frames)).all()
    matrices = view.channel.best_guess.apply(torch.eye(16)[:, None] + 0j).permute(1, 2, 0).numpy()
    for slot, row in ((0, 0), (1, 1), (1, 2)):
        best = optimize.minimize(
            lambda w, row=row: np.sum(np.abs(view.frames[row].numpy() + matrices[row] @ w.view(complex)) ** 2),
            np.zeros(32),
            constraints={"type": "ineq", "fun": lambda w, budget=float(budgets[slot, row]): budget - w @ w},
        )
        assert left[slot, row] == pytest.approx(best.fun, rel=2e-3)


def test_the_least_power_rule_stops_at_the_near_edge_of_the_threshold():
    """Success is a window along the ray, so plain bisection from a large budget would miss it."""
    detector, frames = energy_detector(PLAIN, 0.01), signals(replace(PLAIN, snr_db=12), 50)
    needed = (norm(frames) - threshold(0.01) ** 0.5) ** 2
    budgets = torch.stack([0.5 * needed, 1e4 * needed])
    sent = mrpp_least(view_of(detector, frames), HIDE, budgets)
    torch.testing.assert_close(energy(sent), torch.stack([budgets[0], needed]), rtol=0.003, atol=0)
    assert detector.decide(frames + sent[0]).all()
    assert not detector.decide(frames + sent[1]).any()


def test_too_much_power_undoes_one_step_but_not_the_iterated_attack():
    view = view_of(detector := energy_detector(PLAIN, 0.01), signals(PLAIN, 100), "rayleigh")
    budgets = 1000 * energy(view.frames)[None]
    one, many = (view.frames + view.channel.best_guess.apply(way(view, HIDE, budgets)[0]) for way in (mrpp, iterated))
    assert detector.decide(one).all()
    assert not detector.decide(many).any()


def test_a_closed_gate_sends_nothing():
    view = view_of(energy_detector(PLAIN, 0.01), frames := signals(replace(PLAIN, snr_db=10), 6))
    budgets = energy(frames)[None]
    with pytest.raises(fp.InputError, match="overheard"):
        gated(mrpp)(view, HIDE, budgets)
    is_heard = torch.tensor([True, False, True, True, False, False])
    view = replace(view, overheard=frames * torch.where(is_heard, 1, 0.01)[:, None])
    assert (energy(gated(mrpp)(view, HIDE, budgets)[0]) > 0).equal(is_heard)
    assert (energy(gated(mrpp)(view[view.rows.flip(0)], HIDE, budgets)[0]) > 0).equal(is_heard.flip(0))


def test_a_surrogate_learns_the_sensors_decisions_and_not_the_truth():
    contrary = fp.Receiver(
        lambda x: -energy_detector(PLAIN, 0.01).module(x), ["noise", "signal"], "none", layout="complex"
    )
    surrogate = fp.sensing.train_surrogate(contrary, PLAIN, (20, 0), decisions=2048, hidden_layers=3)
    overheard = PLAIN.frames(400, at=(20, 0))
    assert (surrogate.decide(overheard.samples) != overheard.labels).double().mean() > 0.95
    assert sum(isinstance(layer, torch.nn.Linear) for layer in surrogate.module) == 4


def test_success_at_one_place_meets_the_closed_form_at_any_scale():
    pnr_db, names = [-8, -4, 0, 4], ["worst-case", "cancel", "mrpp-white-box"]
    site = replace(PLAIN, noise_power=1e-12)
    result = fp.sensing.assess(energy_detector(site, 0.01), site, (100, 200), adversaries=names, pnr_db=pnr_db)
    assert result.record["false_alarm"] == pytest.approx(0.01, abs=0.0015)
    expected = hidden_share(site, 0.01, np.array(pnr_db) - 20 * math.log10(2))
    for curve in (*curves(result, 0).values(), *curves(result, 1).values()):
        assert curve["success"] == pytest.approx(expected, abs=0.045)


def test_the_map_meets_the_closed_form_and_its_page_shows_names_as_text(tmp_path, open_page):
    sensor = replace(energy_detector(PLAIN, 0.01), name="<script>$x$")
    result = fp.sensing.success_map(sensor, PLAIN, -7, x=[0, 100, 170, 300], y=[-40, 0, 90], adversaries="cancel")
    for row in result.record["rows"]:
        if (row["x"], row["y"]) in (PLAIN.emitter, PLAIN.sensor):
            assert row["success"] is None
        else:
            arriving_db = -7 - 20 * math.log10(math.dist((row["x"], row["y"]), PLAIN.sensor) / 100)
            assert row["success"] == pytest.approx(hidden_share(PLAIN, 0.01, arriving_db), abs=0.06)
    result.save(tmp_path)
    assert "<script>$x$" in open_page(tmp_path / "report.html").inner_text("h1")


def test_the_map_agrees_with_the_place_itself_where_the_gate_matters():
    """At 0.1 and 10 reference distances from the emitter, the path loss is a whole number of rings."""
    site, detector = replace(PLAIN, exponent=3), energy_detector(PLAIN, 0.01)
    mapped = fp.sensing.success_map(detector, site, 35, x=[10, 1000], y=[0], adversaries="iterated", **SMALL)
    near, far = (row["success"] for row in mapped.record["rows"])
    there = fp.sensing.assess(detector, site, (1000, 0), adversaries="iterated", pnr_db=35, **SMALL)
    assert far == pytest.approx(curves(there)["iterated"]["success"][0], abs=0.03)
    assert far < near - 0.2
    assert far <= there.record["sensors"][0]["gate_open"] + 0.05


def test_on_the_papers_site_iterating_beats_one_step_threefold(tmp_path, open_page):
    result = fp.sensing.assess(cnn(), PAPER, A1, pnr_db=range(-30, 11, 5), count=400, decisions=8192)
    by_cnn, by_energy = result.record["sensors"]
    assert by_cnn["detected"] == pytest.approx(by_energy["detected"], abs=6)  # here energy is all there is to go by
    for sensor in (0, 1):
        success = {name: np.array(curve["success"]) for name, curve in curves(result, sensor).items()}
        assert success["iterated"].max() >= 3 * success["mrpp-full"].max() > 0
        assert all((own <= success["worst-case"]).all() for own in success.values())
    result.save(tmp_path)
    assert open_page(tmp_path / "report.html").locator("#success-table tbody tr").count() == 16


def test_a_surrogate_from_few_decisions_is_still_trained_to_the_end():
    result = fp.sensing.assess(cnn(), PAPER, A1, adversaries="iterated", pnr_db=10, count=200, decisions=1024)
    assert curves(result)["iterated"]["success"][0] > 0.4


def test_a_users_sensor_may_name_and_order_its_classes_its_own_way():
    class Own(torch.nn.Module):
        def forward(self, x):
            return torch.stack([x.square().sum((1, 2)) - threshold(0.01), x.new_zeros(len(x))], 1).softmax(1)

    own = fp.Receiver(Own(), ["Busy", "Idle"], "none")
    asked = {"adversaries": "worst-case,iterated", "pnr_db": [-12, -6]} | SMALL
    theirs, ours = (fp.sensing.assess(one, PLAIN, (50, 0), **asked) for one in (own, energy_detector(PLAIN, 0.01)))
    for name, curve in curves(ours).items():
        assert curves(theirs)[name]["success"] == pytest.approx(curve["success"], abs=0.02)
        assert curve["success"][-1] > 0.5


@pytest.mark.parametrize(
    ("act", "says"),
    [
        (lambda sensor: Site((1, 1), (1, 1)), "same place"),
        (lambda sensor: Site(sensor=(1, 2, 3)), "not a position"),
        (lambda sensor: Site(snr_db=math.nan), "snr_db"),
        (lambda sensor: Site(samples=10**9), "samples in a frame"),
        (lambda sensor: fp.sensing.assess(sensor, PLAIN, (100, 0)), "stands on"),
        (lambda sensor: fp.sensing.assess(sensor, PLAIN, (5, 5), adversaries="cancle"), "Did you mean 'cancel'"),
        (lambda sensor: fp.sensing.assess(sensor, replace(PLAIN, noise_power=100), (5, 5)), "noise_power"),
        (lambda sensor: fp.sensing.assess(replace(sensor, classes="a,b"), PLAIN, (5, 5)), "named noise"),
        (lambda sensor: fp.sensing.assess(sensor, PLAIN, (5, 5), adversaries="cancel", count=10**9), "frames"),
        (
            lambda sensor: fp.sensing.assess(sensor, replace(PLAIN, noise_power=1e-6), (5, 5), adversaries="cancel"),
            "detects none",
        ),
        (lambda sensor: fp.sensing.success_map(sensor, PLAIN, [0, 1]), "one power"),
        (lambda sensor: fp.sensing.success_map(sensor, PLAIN, 0, x=range(1000)), "at most 256"),
    ],
)
def test_bad_input_is_named(act, says):
    with pytest.raises(fp.InputError, match=says):
        act(energy_detector(PLAIN, 0.01))


@pytest.mark.parametrize(("name", "draw"), [("sensing-1", pages.of_one_place), ("sensing-map-1", pages.of_a_map)])
def test_stored_records_still_give_their_reports(name, draw):
    record = json.loads((Path(__file__).parents[1] / "stored" / name / "results.json").read_text())
    report = draw(record)
    assert report.record["lead"] == record["lead"]
    assert report.plot().axes
