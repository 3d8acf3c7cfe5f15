"""Goals that lie far from the frame, where a failed search would make a model look safe."""

from dataclasses import replace

import foolbox
import numpy as np
import pytest
import torch

import fadeproof as fp
from fadeproof.attacks.searches import min_power, query
from fadeproof.attacks.view import Goal
from fadeproof.core.power import energy, unit
from fadeproof.evaluation.selfcheck import MASKED

import peers
from toys import CLASSES, Wrapped, least_energy, linear, matrices, noise, view_of


class Template(torch.nn.Module):
    """Class 1 is a cone round a tone, and only gradients within `reach` of its cosine lead there."""

    cosine = 0.8

    def __init__(self, radians=0.7, reach=0.05):
        super().__init__()
        self.tone, self.reach = unit(torch.exp(1j * radians * torch.arange(32))), reach

    def forward(self, x):
        score = ((unit(torch.complex(x[:, 0], x[:, 1])) @ self.tone.conj()).abs() - self.cosine + self.reach).relu()
        return torch.stack([torch.full_like(score, self.reach), score], 1)

    def assert_is_least(self, psr_db, frames, median_db=0.1, worst_db=1):
        angle = (unit(frames) @ self.tone.conj()).abs().acos() - np.arccos(self.cosine)
        excess_db = psr_db - 20 * angle.sin().log10()
        assert -0.01 < excess_db.min() <= excess_db.median() < median_db
        assert excess_db.max() < worst_db


def least_db(view, goal):
    sent = min_power(view, goal, None).sent
    return (10 * torch.log10(energy(sent) / energy(view.frames))).where(energy(sent) > 0, torch.inf)


def test_a_target_that_no_gradient_leads_to_is_reached_by_way_of_a_side_frame():
    view = view_of(fp.Receiver(model := Template(), "a,b", "unit-power"), noise(30), "none")
    model.assert_is_least(least_db(view, Goal(1)), view.frames)


def test_with_no_side_frames_a_judged_frame_of_the_target_leads_the_way():
    model = Template()
    frames = fp.Frames(torch.cat([noise(30), model.tone[None]]), torch.arange(31) // 30, ["a", "b"])
    result = fp.audit(fp.Receiver(model, "a,b", "unit-power"), frames, channel="none", threats="worst-case", target="b")
    assert MASKED in result.record["notes"]  # it is flat at the frames, so the rougher search from scores is used
    model.assert_is_least(torch.tensor(result.frames["worst-case.min-power.least_db"][:30]), noise(30), 1, 2)


def test_with_no_frame_of_the_target_at_all_one_is_made_up():
    model = Template(radians=-3 * np.pi / 32, reach=0.3)  # between two bins, whose tones lie outside the cone
    view = view_of(fp.Receiver(model, "a,b", "unit-power"), noise(30), "none")
    view = replace(view, side=replace(view.side, specimens=view.frames))
    model.assert_is_least(least_db(view, Goal(1)), view.frames)


class Detector(torch.nn.Module):
    """One class of a classifier against the rest."""

    def __init__(self, module, wanted):
        super().__init__()
        self.module, self.wanted = module, wanted

    def forward(self, x):
        logits = self.module(x)
        rest = logits.index_fill(1, torch.tensor([self.wanted]), -torch.inf).logsumexp(1)
        return torch.stack([rest, logits[:, self.wanted]], 1)


@pytest.fixture(scope="module")
def far():
    """The bundled classifier, frames that it does not take for GFSK, that class, and what DDN needs to reach it."""
    receiver = fp.load_receiver()
    target, frames = receiver.classes.index("GFSK"), fp.generate(44, snr_db=[18], seed=5).samples
    frames = frames[receiver.decide(frames) != target]
    view = view_of(receiver, frames, "none")
    view = replace(view, side=replace(view.side, specimens=frames))
    sent = peers.foolbox_attack(foolbox.attacks.DDNAttack(steps=200), view, len(view), target)
    ddn_db = 10 * torch.log10(energy(sent) / energy(frames))
    return view, target, ddn_db.where(receiver.decide(frames + sent) == target, torch.inf)


def assert_as_strong(ours_db, ddn_db):
    assert ours_db.isfinite().all()
    assert ours_db.median() <= ddn_db.median()
    assert (ours_db - ddn_db).max() < 2


def test_a_distant_target_costs_no_more_than_with_foolboxs_ddn(far):
    view, target, ddn_db = far
    assert_as_strong(least_db(view, Goal(target)), ddn_db)


def test_nor_does_the_same_class_of_a_detector_with_no_target_named(far):
    view, target, ddn_db = far
    detector = fp.Receiver(Detector(view.model.receiver.module, target).eval(), "rest,GFSK", "unit-power")
    own = view_of(detector, view.frames, "none")
    assert_as_strong(least_db(replace(own, side=view.side), Goal()), ddn_db)


def test_nor_does_it_at_two_receivers_that_are_the_same(far):
    view, target, ddn_db = far
    some = view[view.rows[::3]]
    assert_as_strong(least_db(replace(some, others=(some,)), Goal(target)), ddn_db[::3])


def test_bare_decisions_get_the_search_from_afar_at_a_low_effort_too():
    module = linear()
    bare = Wrapped(module, after=lambda z: torch.nn.functional.one_hot(z.argmax(1), z.shape[1]).float())
    view = replace(view_of(fp.Receiver(bare, CLASSES, "none"), noise(30)), effort=0.3)
    optimum = least_energy(module, view.frames, view.labels, matrices(view.channel.best_guess))
    excess_db = 10 * np.log10(energy(query(view, Goal(), None).sent).numpy() / optimum)
    assert 0 < np.median(excess_db) < 1.5
