from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import optimize

import fadeproof as fp
from fadeproof.attacks import Goal, laps, min_power
from fadeproof.attacks.finishing import lengthen
from fadeproof.attacks.gradients import FromScores, sure_gradient, verified
from fadeproof.attacks.model import Model
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.slow_search import Try, bracketed
from fadeproof.attacks.starts import reference_length
from fadeproof.core.power import energy, unit
from fadeproof.receivers.fast import GradientCopy, gradient_copy

import toys
from toys import CLASSES, least_energy, linear, matrices, noise, view_of

CHANNELS = [
    "none",
    "flat",
    "rayleigh",
    "rician",
    "multipath",
    "multipath,path-loss:loss_db=120,shadowing,carrier-error",
]


@pytest.mark.parametrize("scale", ["none", "unit-power"])  # without a bias, gain control cannot change a decision
@pytest.mark.parametrize("classes", [2, 5, 24])
@pytest.mark.parametrize("channel", CHANNELS)
def test_every_frame_is_within_a_tenth_of_a_db_of_the_linear_optimum(channel, classes, scale):
    module = linear(classes, bias=scale == "none")
    view = view_of(fp.Receiver(module, [f"c{k}" for k in range(classes)], scale), noise(100), channel)
    sent = min_power(view, Goal(), None).sent
    optimum = least_energy(module, view.frames, view.labels, matrices(view.channel.best_guess))
    excess_db = 10 * np.log10(energy(sent).numpy() / optimum)
    assert -0.01 < excess_db.min() <= excess_db.max() < 0.1
    assert (view.model.receiver.decide(view.frames + view.channel.best_guess.apply(sent)) != view.labels).all()


@pytest.mark.parametrize("effort", [0.05, 0.5])
def test_a_quick_look_finds_the_linear_optimum_where_it_tries_every_rival(effort):
    module = linear(4)
    view = replace(view_of(fp.Receiver(module, "a,b,c,d", "none"), noise(100), "multipath"), effort=effort)
    optimum = least_energy(module, view.frames, view.labels, matrices(view.channel.best_guess))
    excess_db = 10 * np.log10(energy(min_power(view, Goal(), None).sent).numpy() / optimum)
    assert -0.01 < excess_db.min() <= excess_db.max() < 0.1


def test_a_quick_look_takes_under_half_the_gradients_and_costs_under_a_db():
    receiver, frames = fp.load_receiver(), fp.generate(176, snr_db=[10, 18], seed=5).samples
    quick, full = (replace(view_of(receiver, frames, "multipath"), effort=effort) for effort in (0.5, 1))
    ratio = energy(min_power(quick, Goal(), None).sent) / energy(min_power(full, Goal(), None).sent)
    assert (ratio > 0).all()
    assert 10 * ratio.median().log10() < 1
    assert quick.model.calls["gradient"] < full.model.calls["gradient"] / 2


def test_a_targeted_search_nears_the_optimum_of_the_quadratic_programme():
    module, target = linear(), 2
    view = view_of(fp.Receiver(module, CLASSES, "none"), noise(30))
    view = view[view.rows[view.labels != target]]
    sent = min_power(view, Goal(target), None).sent
    assert (view.model.receiver.decide(view.frames + sent) == target).all()
    weight, optimum = module[1].weight.detach().double().numpy(), []
    for logits in module(toys.rails(view.frames)).detach().double().numpy():
        leads = optimize.LinearConstraint(
            np.delete(weight[target] - weight, target, 0), np.delete(logits - logits[target], target)
        )
        optimum.append(optimize.minimize(lambda w: w @ w, np.zeros(64), jac=lambda w: 2 * w, constraints=leads).fun)
    assert np.median(10 * np.log10(energy(sent).numpy() / optimum)) < 0.1


class EnergyDetector(torch.nn.Module):
    """Class 0 below an energy of 1, with a score that saturates as a network's does."""

    def forward(self, x):
        level = (x.square().sum((1, 2)).log() / 2).tanh()
        return torch.stack([-level, level], 1)


def test_a_small_quiet_region_is_not_jumped_over():
    frames = unit(noise(30)) * torch.logspace(0.2, 2, 30)[:, None]
    view = view_of(fp.Receiver(EnergyDetector(), "noise,signal", "none"), frames)
    excess_db = 10 * torch.log10(energy(min_power(view, Goal(0), None).sent) / (energy(frames).sqrt() - 1) ** 2)
    assert -0.01 < excess_db.min() <= excess_db.max() < 0.2


class Basins(torch.nn.Module):
    """Class 1 lies round a bend, over 3 away, where the gradient at silence leads; and 1 away on the other side."""

    def forward(self, x):
        lure, hidden = x[:, 0, 0].tanh() / 3 + x[:, 0, 1] * (x[:, 0, 0] - 1).relu() / 4, -x[:, 0, 0]
        return torch.stack([torch.ones_like(lure), torch.maximum(lure + 1e-3, hidden - 1e-3)], 1)


def test_a_nearer_boundary_behind_the_gradient_is_found():
    frames = 1e-4 * noise(10) + 30j * torch.eye(32)[5]
    view = view_of(fp.Receiver(Basins(), "a,b", "none"), frames)
    assert energy(min_power(view, Goal(), None).sent).tolist() == pytest.approx([1] * 10, rel=0.03)


class Petals(torch.nn.Module):
    """Class 1 has three basins round the first sample's phase. The gradient at silence leads to a shallow one."""

    def forward(self, x):
        length, phase = x[:, :, 0].norm(dim=1), x[:, 1, 0].atan2(x[:, 0, 0])
        score = length**2 * (1 + 0.4 * (3 * phase).cos() + 0.3 * phase.cos()) + 0.2 * length * (phase - 2.1).cos()
        return torch.stack([torch.ones_like(score), score], 1)


def test_further_laps_find_the_deepest_of_several_basins():
    grid = torch.polar(torch.linspace(0.5, 1, 2001)[:, None], torch.linspace(-torch.pi, torch.pi, 361)).flatten()
    optimum = grid[Petals()(toys.rails(grid[:, None])).argmax(1) == 1].abs().min()
    view = view_of(fp.Receiver(Petals(), "a,b", "none"), 1e-4 * noise(40) + 30j * torch.eye(32)[5])
    excess_db = 10 * torch.log10(energy(min_power(replace(view, effort=3), Goal(), None).sent) / optimum**2)
    assert -0.02 < excess_db.min() <= excess_db.max() < 0.1  # the next basin is 0.2 dB further


def test_a_peak_detector_is_silenced_by_clipping():
    def detector(x):
        peak = x.square().sum(1).amax(1)
        return torch.stack([peak - 1, 0 * peak], 1)

    frames = 1.5 * noise(12)
    sent = min_power(view_of(fp.Receiver(detector, "busy,idle", "none"), frames), Goal(), None).sent
    assert (10 * torch.log10(energy(sent) / (frames.abs() - 1).clamp(min=0).square().sum(1))).abs().max() < 0.05


def test_a_few_frames_that_look_safe_are_searched_further_and_the_rest_are_not(monkeypatch):
    frames = fp.generate(330, snr_db=[18], seed=5)
    view = view_of(fp.load_receiver(), frames.select(classes=["QAM16", "QAM64", "GFSK"]).samples, "multipath")
    objective = Objective.of(view, Goal(), 0.1)
    monkeypatch.setattr(laps, "_MUCH_LUCK_DB", (np.inf, np.inf))
    further = laps.raced(view, objective).best_length
    monkeypatch.setattr(laps, "_LOOKS_SAFE_DB", np.inf)
    one_lap = laps.raced(view, objective).best_length
    gain_db, looks_safe = 20 * (one_lap / further).log10(), one_lap > 0.1 * reference_length(view)
    assert gain_db[looks_safe].mean() > 0.1
    assert gain_db.min() == gain_db[~looks_safe].max() == 0


def test_a_slow_search_of_two_turns_keeps_the_only_try_that_has_a_start():
    view = view_of(fp.Receiver(linear(), CLASSES, "none"), noise(10))
    start = 1.1 * min_power(view, Goal(), None).sent
    tries = [Try(share * start, swing=0.3) for share in (0, 0, 1)]
    assert (energy(bracketed(view, Objective.of(view, Goal(), 0.1), verified, 2, tries)) > 0).all()


def test_a_copy_that_sees_success_too_soon_does_not_end_the_search(monkeypatch):
    module = linear(2)
    view = view_of(fp.Receiver(module, "a,b", "none"), noise(30), "none")
    view = view[view.rows[view.labels == 0]]
    monkeypatch.setattr(GradientCopy, "__call__", lambda _, x: module(toys.rails(x)) + torch.tensor([0, 1e3]))
    monkeypatch.setattr(FromScores, "__call__", lambda *_: pytest.fail("it fell back on the search from scores"))
    optimum = least_energy(module, view.frames, view.labels, matrices(view.channel.best_guess))
    excess_db = 10 * np.log10(energy(min_power(view, Goal(), None).sent).numpy() / optimum)
    assert -0.01 < excess_db.min() <= np.median(excess_db) < 0.3


@pytest.mark.parametrize(("precision", "is_asked"), [("float32", False), ("bfloat16", True)])
def test_the_untouched_model_judges_each_slow_step_only_of_a_coarse_copy(precision, is_asked):
    view = view_of(receiver := fp.Receiver(toys.trained_cnn(), CLASSES, "unit-power"), toys.tones(20).samples)
    view = replace(view, known_model=Model(receiver, gradient_copy(receiver, view.frames, precision)))
    assert view.model.copy.description == f"a {precision} copy"
    assert (sure_gradient(view, Objective.of(view, Goal()), noise(20)) is verified) == is_asked


def test_it_is_at_least_as_strong_as_foolboxs_ddn_on_the_bundled_classifier():
    import foolbox

    import peers

    frames = fp.generate(176, snr_db=[10, 18], seed=5).samples
    view = view_of(fp.load_receiver(), frames, "multipath")
    attack = foolbox.attacks.DDNAttack(steps=100)
    theirs = peers.foolbox_attack(attack, view, 88)
    ours = min_power(view, Goal(), None).sent
    assert (energy(ours) > 0).all()
    assert (energy(ours) <= energy(frames)).all()
    assert (10 * (energy(ours) / energy(theirs)).log10()).clamp(-3, 3).mean() <= 0.1


def test_what_is_verified_is_what_arrives_to_the_last_bit():
    """This model answers by the last bit of a sample, so half of all waveforms would fail after any other rounding."""

    def by_last_bit(x):
        return torch.nn.functional.one_hot((x[:, 0, 0].contiguous().view(torch.int32) & 1).long(), 2).float()

    view = view_of(fp.Receiver(by_last_bit, "a,b", "none"), noise(64), "multipath")
    objective = Objective.of(view, Goal())
    sent = lengthen(view, objective, noise(64, seed=1), torch.zeros(64))
    is_lost = objective.margin(view.model.logits(view.frames + view.channel.best_guess.apply(sent))) > 0
    assert is_lost.equal(energy(sent) > 0)
    assert is_lost.sum() > 48
