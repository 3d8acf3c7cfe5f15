from functools import partial

import numpy as np
import pytest
import torch
from scipy import optimize

import fadeproof as fp
from fadeproof.channels import Gains
from fadeproof.core.power import energy
from fadeproof.core.seeds import seeded

from toys import CLASSES, half_db, noise, own_labels, tones, trained_cnn, worst_case

pytestmark = pytest.mark.usefixtures("short_far_search")


def fixed(gains):
    return lambda streams, samples: Gains(gains.expand(len(streams), -1), samples)


def test_one_waveform_fools_several_linear_receivers_at_the_optimum_of_the_quadratic_programme():
    with seeded("several"):
        modules = [torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2)) for _ in range(3)]
    frames = [own_labels(module, noise(20, seed=k), ["a", "b"]) for k, module in enumerate(modules)]
    gains = [noise(1, seed=10 + k)[0] for k in range(3)]
    links = [(fp.Receiver(m, "a,b", "none"), f, fixed(h)) for m, f, h in zip(modules, frames, gains, strict=True)]
    result = fp.audit(*links[0][:2], channel=links[0][2], others=links[1:], threats="worst-case")
    for frame, found_db in enumerate(result.frames["worst-case.min-power.least_db"]):
        normals, gaps = [], []
        for module, own, gain in zip(modules, frames, gains, strict=True):
            sign, x = 1 - 2 * own.labels[frame], own.samples[frame]
            normal = sign * gain.conj() * torch.complex(*module[1].weight.detach().diff(dim=0).reshape(2, 32))
            normals.append(torch.view_as_real(normal).flatten().numpy())
            gaps.append(float(-sign * module[1](torch.cat([x.real, x.imag])).detach().diff()))
        flips = optimize.LinearConstraint(np.array(normals), gaps)
        optimum = optimize.minimize(
            lambda w: w @ w, np.zeros(64), jac=lambda w: 2 * w, constraints=flips, tol=1e-12
        ).fun
        assert found_db == pytest.approx(10 * np.log10(optimum / float(energy(frames[0].samples[frame]))), abs=0.1)


def two_class_detector():
    with seeded("detector"):
        module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
    return fp.Receiver(module, "a,b", "none"), own_labels(module, noise(60), ["a", "b"])


@pytest.mark.parametrize("degrees", [165, 178])
def test_two_receivers_that_pull_against_each_other_cost_what_the_angle_says(degrees):
    link, phase = two_class_detector(), np.exp(1j * np.radians(degrees))
    alone, both = (
        fp.audit(*link, channel="none", others=others, threats="worst-case").frames["worst-case.min-power.least_db"]
        for others in ([], [(*link, fixed(torch.tensor([phase], dtype=torch.complex64)))])
    )
    assert np.subtract(both, alone) == pytest.approx(-20 * np.log10(np.cos(np.radians(degrees) / 2)), abs=0.2)


def test_a_near_receiver_gets_a_margin_for_the_error_of_its_estimate():
    link, far = two_class_detector(), "multipath,path-loss:loss_db=40"
    options = {"threats": "worst-case,estimated-channel", "estimators": "lmmse", "psr_db": range(10, 47, 2)}
    result = fp.audit(*link, channel=far, others=[(*link, "multipath")], **options)
    assert half_db(result, "estimated-channel") < half_db(result, attack="min-power") + 1.5
    assert result.curve("estimated-channel")["success"][-1] == 1


def test_two_networks_cost_more_than_one_and_about_the_sum_of_both():
    frames = tones(100)
    audit = partial(worst_case, trained_cnn(), frames, channel="multipath:taps=8:active=3")
    other = fp.Receiver(trained_cnn(), CLASSES, "unit-power"), frames, "rayleigh"
    both = audit(others=[other], attacks="min-power,pgd", psr_db=range(-20, 5, 2))
    assert 1 < half_db(both, attack="min-power") - half_db(audit()) < 4
    assert half_db(both, attack="min-power") <= half_db(both, attack="pgd") < half_db(both, attack="min-power") + 3
    assert both.curve("worst-case", "min-power")["success"][-1] == 1
