"""The published attacks against their peers, their closed forms and each other."""

import foolbox
import numpy as np
import pytest
import torch
from art.attacks.evasion import MomentumIterativeMethod

import fadeproof as fp
from fadeproof import attacks
from fadeproof.attacks import Goal
from fadeproof.core.power import energy, inner, norm, power, unit

import peers
from toys import CLASSES, least_energy, linear, matrices, noise, own_labels, tones, trained_cnn, view_of, worst_case

PSR = 0.02
L2_RADIUS, LINF_RADIUS = (32 * PSR) ** 0.5, (PSR / 2) ** 0.5  # for frames of unit power


def view_and_budget(channel):
    # Faint weights on the last layer, since the peers' cross-entropy underflows where ours does not.
    module = trained_cnn()
    module[-1].weight.data /= 8
    view = view_of(fp.Receiver(module, CLASSES, "unit-power"), tones(20).samples * 3, channel)
    return view, PSR * energy(view.frames)[None]


def assert_same(ours, theirs):
    """Rounding may flip the sign of a gradient near zero, and so send a frame or two another way."""
    assert (norm(ours - theirs) / norm(theirs)).quantile(0.8) < 1e-4


@pytest.mark.parametrize("channel", ["none", "rayleigh", "multipath"])
@pytest.mark.parametrize(
    ("ours", "theirs", "radius"),
    [
        (attacks.fgsm, foolbox.attacks.FGSM(), LINF_RADIUS),
        (attacks.mrpp, foolbox.attacks.FGM(), L2_RADIUS),
        (lambda *a: attacks.bim(*a, rescale=False), foolbox.attacks.LinfBasicIterativeAttack(), LINF_RADIUS),
        (
            lambda *a: attacks.pgd(*a, rescale=False),
            foolbox.attacks.L2PGD(rel_stepsize=0.125, steps=20, random_start=False),
            L2_RADIUS,
        ),
    ],
    ids=["fgsm", "mrpp", "bim", "pgd"],
)
def test_the_same_waveforms_as_foolbox(ours, theirs, radius, channel):
    view, budget = view_and_budget(channel)
    assert_same(ours(view, Goal(), budget)[0], peers.foolbox_attack(theirs, view, 20, epsilon=radius))


@pytest.mark.parametrize("channel", ["none", "multipath"])
def test_mi_fgsm_gives_the_same_waveforms_as_art(channel):
    def build(classifier, size):
        return MomentumIterativeMethod(classifier, np.inf, LINF_RADIUS, LINF_RADIUS / 10, 1.0, 10, False, size, False)

    view, budget = view_and_budget(channel)
    assert_same(attacks.mi_fgsm(view, Goal(), budget, rescale=False)[0], peers.art_attack(build, view, 20))


def test_fta_with_sign_steps_and_no_transform_is_bim():
    view, budget = view_and_budget("none")
    fta = attacks.fta(view, Goal(), budget, sign=True, noise=0, rho=0, copies=2)
    assert_same(fta[0], attacks.bim(view, Goal(), budget, step_size=0.1)[0])


def test_ftha_is_fta_with_no_channel_and_fta_ignores_the_channel():
    (view, budget), (faded, _) = view_and_budget("none"), view_and_budget("multipath")
    fta = attacks.fta(view, Goal(), budget)
    assert attacks.ftha(view, Goal(), budget).equal(fta)
    assert attacks.fta(faded, Goal(), budget).equal(fta)
    assert inner(unit(attacks.ftha(faded, Goal(), budget)), unit(fta)).mean() < 0.5


def test_one_step_of_ftha_follows_autograd_through_the_transforms():
    view, budget = view_and_budget("rayleigh")
    sent, loss = torch.zeros_like(view.frames, requires_grad=True), 0
    for copy in range(3):
        streams = view.streams.fork("turn", 0).fork("transform", copy)
        xi = streams.fork("noise").complex_normal(32) * (budget[0, :, None] / 32).sqrt()
        spectrum = torch.fft.fft(view.frames + view.channel.best_guess.apply(sent) + xi)
        logits = view.model.receiver.module(
            view.model.receiver.inputs(torch.fft.ifft(spectrum * (0.5 + streams.fork("mask").uniform(32))))
        )
        loss += torch.nn.functional.cross_entropy(logits, view.labels)
    expected = unit(torch.autograd.grad(loss, sent)[0])
    assert_same(unit(attacks.ftha(view, Goal(), budget, steps=1, copies=3)[0]), expected)


@pytest.mark.parametrize("channel", ["flat", "rayleigh", "multipath"])
def test_inversion_makes_the_gradient_arrive(channel):
    (view, budget), (direct, _) = view_and_budget(channel), view_and_budget("none")
    arrived = view.channel.best_guess.apply(attacks.inversion(view, Goal(), budget))
    assert inner(unit(arrived), unit(attacks.mrpp(direct, Goal(), budget))).min() > 0.999


def test_mrpp_over_each_class_finds_the_nearest_boundary_more_often():
    frames = own_labels(linear(), noise(200))
    result = worst_case(linear(), frames, scale="none", attacks=["mrpp", "mrpp:each_class=true"], psr_db=range(-40, 1))
    plain, each = (sum(result.curve("worst-case", name)["success"]) for name in ("mrpp", "mrpp:each_class=True"))
    assert each > plain


def test_pca_is_the_gradient_of_a_linear_classifier():
    module = linear(2)
    view = view_of(fp.Receiver(module, "a,b", "none"), noise(4))
    normal = torch.complex(*module[1].weight.diff(dim=0).reshape(2, 32)).detach()
    assert inner(unit(attacks.pca(view, Goal(), energy(view.frames)[None])), unit(normal)).abs().min() > 0.9999


@pytest.mark.parametrize("classes", [3, 5])
def test_autoattack_fools_the_frames_that_the_linear_optimum_says(classes, monkeypatch):
    from pyautoattack.square import SquareAttack

    monkeypatch.setattr(
        SquareAttack, "perturb", lambda self, x, y: x
    )  # 5,000 queries that a linear model does not need
    module, frames = linear(classes), noise(12) * torch.logspace(-1, 1, 12)[:, None]
    view = view_of(fp.Receiver(module, CLASSES[:classes], "none"), frames)
    optimum = torch.tensor(least_energy(module, frames, view.labels, matrices(view.channel.best_guess))).float()
    budgets = torch.stack([0.9 * optimum, 1.1 * optimum])
    sent = attacks.autoattack(view, Goal(), budgets)
    assert (energy(sent) <= 1.001 * budgets).all()
    assert (power(sent[0]) == 0).all()
    assert (view.model.receiver.decide(frames + sent[1]) != view.labels).all()
