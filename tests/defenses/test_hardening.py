"""Hardening: the attack inside it, what it gains, and the safety of its files."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fadeproof as fp
from fadeproof.core import progress
from fadeproof.core.power import energy, with_energy
from fadeproof.core.seeds import Streams, seeded
from fadeproof.core.training import Schedule, fit
from fadeproof.defenses.adversarial import Adversary, adversarial_loss
from fadeproof.defenses.augmenting import NAMES, tolerated
from fadeproof.defenses.gains import warnings_on
from fadeproof.defenses.learning import Learning
from fadeproof.formats.journal import Checkpoint
from fadeproof.receivers.rule import Decider

from toys import CLASSES, SAMPLES, linear, noise, rails, tones, trained_cnn

pytestmark = pytest.mark.usefixtures("short_far_search")

STORED = Path(__file__).parents[1] / "stored"
QUICK = {"psr_db": -8, "epochs": 2, "impairments": "none"}


def receiver():
    return fp.Receiver(trained_cnn(), CLASSES, "unit-power")


def test_a_faint_cue_is_dropped_for_a_robust_one(tmp_path, open_page):
    """Sample 0 tells the class at amplitude 1, and sample 1 at 0.1. A model of the second alone is 20 dB weaker.

    Weights along (1, 0.1) are the best there are, at 10·log10(1.01 / 0.01) = 20.04 dB over that model.
    """
    labels = torch.arange(2000) % 2
    samples = 0.01 * noise(2000, 8)
    samples[:, :2] += (2 * labels[:, None] - 1) * torch.tensor([1, 0.1])
    frames, module = fp.Frames(samples, labels, ("<b>down", "=up")), linear(2, 8, bias=False)
    module[1].weight.data.zero_()[:, 1] = torch.tensor([-20.0, 20.0])
    given = fp.Receiver(module, frames.classes, "none", layout="2xn")
    digest = given.digest()
    hardened = fp.harden(given, frames, psr_db=-1, epochs=30, channel="none")
    assert given.digest() == digest
    report = hardened.report()
    overall = report.record["overall"]
    assert overall["db_at_half_before"] == pytest.approx(-20.04, abs=0.2)
    assert 19 < overall["gain_db"] < 20.2
    assert (overall["attacked_accuracy_before"], overall["attacked_accuracy_after"]) == (0, 1)
    assert report.frames["index"] == list(range(1600, 2000))
    assert [group["frames"] for group in report.record["per_class"]] == [200, 200]
    assert report.after.record["scope"]["training_overlap"] == "unknown"  # nobody knows what the original saw
    report.save(tmp_path)
    page = open_page(tmp_path / "report.html")
    assert "<b>down" in page.inner_text("#classes")
    assert f"{overall['gain_db']:+.1f} dB" in page.inner_text(".lead")
    assert fp.compare(tmp_path / "before", tmp_path / "after").changes("better")


def test_the_adversary_meets_the_closed_form_through_its_channel():
    """Against two classes with weights w apart, a budget ε² lowers the margin by at most ε·||Hᴴw||."""
    module, frames = linear(2), noise(16)
    model = Learning(fp.Receiver(module, "a,b", "none", layout="2xn", output="logits"), frames)()
    streams, channel = Streams.of(0, "test", torch.arange(16)), fp.channels.Rayleigh()
    labels = module(rails(frames)).argmax(1)
    attacked = Adversary(channel, -50)(model, frames, labels, streams)
    w = torch.complex(*module[1].weight.detach().diff(dim=0).view(2, SAMPLES))
    best = (
        1e-5 * energy(frames) * energy(channel.draw(streams.fork("channel"), SAMPLES).adjoint(w.expand(16, -1)))
    ).sqrt()
    clean, after = (module(rails(x)).diff()[:, 0] * (2 * labels - 1) for x in (frames, attacked))
    assert torch.allclose(clean - after, best, rtol=1e-3)


def test_a_fragile_class_gets_a_smaller_budget_and_the_adversary_keeps_to_it():
    """Three classes lie 1/√2 from a boundary and one 0.1/√2, in frames of energy 101: −23.05 and −43.0 dB."""
    labels = torch.arange(800) % 4
    samples = 1e-4 * noise(800, 8) + 10 * torch.eye(8)[7] + torch.eye(8)[labels]
    samples[:, 3] *= 0.1
    module = linear(4, 8, bias=False)
    module[1].weight.data = 100 * torch.eye(4, 16)
    given, frames = fp.Receiver(module, "a,b,c,d", "none", layout="2xn"), fp.Frames(samples, labels, list("abcd"))
    record = fp.harden(given, frames, channel="none", epochs=1, impairments="none").record
    assert (record["psr_db"], record["class_psr_db"]) == (-11, [-11, -11, -11, -36])
    model, streams = Learning(replace(given, output="logits"), samples)(), Streams.of(0, "test", torch.arange(800))
    attacked = Adversary(fp.channels.Identity(), -40, class_psr_db=[-40, -40, -40, -60])(
        model, samples, labels, streams
    )
    spent_db = 10 * (energy(attacked - samples) / energy(samples)).log10()
    assert spent_db.tolist() == pytest.approx([-40, -40, -40, -60] * 200, abs=0.05)


def test_a_class_that_paid_is_told_to_go_below_its_own_budget():
    """Any --psr applies to every class, so one just below the overall budget would raise a fragile class's."""
    paid = {"name": "b", "frames": 50, "accuracy_before": 0.9, "accuracy_after": 0.5, "gain_db_low": 1}
    for training, budget in (({"psr_db": -14, "class_psr_db": [-14, -25]}, -25), ({"psr_db": -20}, -20)):
        (note,) = warnings_on({"training": training, "overall": paid, "per_class": [paid]}, ["a", "b"])
        assert f"a --psr below the {budget} dB" in note


def test_forgetting_a_frame_costs_more_than_never_having_known_it():
    module, frames, labels = linear(2), noise(16), torch.zeros(16, dtype=torch.int64)
    model = Learning(fp.Receiver(module, "a,b", "none", layout="2xn", output="logits"), frames)()
    adversary, streams = Adversary(fp.channels.Identity(), -100), Streams.of(0, "test", torch.arange(16))
    unknown, known = (
        adversarial_loss(model, adversary, frames, labels, torch.tensor(k), streams) for k in (False, True)
    )
    plain = F.cross_entropy(module(rails(frames)), labels, reduction="none")
    torch.testing.assert_close(unknown, plain, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(known, plain * (2 - (-plain).exp()), rtol=1e-3, atol=1e-4)


def test_the_folded_copy_has_the_gradients_of_the_module_after_every_update():
    given, frames = fp.Receiver(trained_cnn(), CLASSES, "unit-power", layout="2xn", output="logits"), tones(32)
    learning, weights = Learning(given, frames.samples), list(given.module.parameters())
    assert learning.norms
    assert learning().copy.rewrite is not None
    for _ in range(2):
        found, expected = (
            torch.autograd.grad(F.cross_entropy(logits, frames.labels.roll(1)), weights)
            for logits in (learning().copy(frames.samples), given.module(given.inputs(frames.samples)))
        )
        for weight, own, true in zip(weights, found, expected, strict=True):
            assert (own - true).norm() < 1e-4 * true.norm()
            weight.data -= 0.01 * true


def test_impairments_that_change_the_class_are_not_used():
    frames, streams = tones(200), Streams.of(0, "test", torch.arange(200))
    levels = tolerated(receiver(), Decider(), frames.samples, frames.labels, list(NAMES), streams)
    assert max(levels["carrier-offset"]) < 0.175 / (2 * torch.pi)  # half the gap between two tones
    assert 180 in levels["phase"]
    coherent = fp.Receiver(linear(bias=False), CLASSES, "none")
    labels = coherent.decide(samples := noise(200))
    assert "phase" not in tolerated(coherent, Decider(), samples, labels, ["phase"], streams)


def test_absent_classes_are_named_and_weights_of_any_scale_are_tuned_alike():
    frames, gains = tones(500).select(classes=CLASSES[:4]), []
    for factor in (1, 2**-10):
        module = trained_cnn()
        module[0].weight.data /= factor
        scaled = fp.Frames(with_energy(frames.samples, torch.tensor(32.0)) * factor, frames.labels, frames.classes)
        hardened = fp.harden(fp.Receiver(module, CLASSES, "none"), scaled, **QUICK)
        gains.append(hardened.report().record["overall"]["gain_db"])
    assert gains[0] == pytest.approx(gains[1], abs=0.1)
    assert "no frame of e." in repr(hardened)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (tones(200).unlabelled(), {}, "labelled frames"),
        (tones(200), {"epochs": 0}, "--epochs"),
        (tones(200), {"psr_db": float("nan")}, "--psr"),
        (tones(200), {"impairments": "eco"}, "Did you mean 'echo'"),
        (tones(10), {}, "too few"),
    ],
)
def test_bad_input(frames, options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.harden(receiver(), frames, **options)


@pytest.mark.usefixtures("unrendered")
def test_a_killed_command_goes_on_to_the_same_weights(tmp_path, cli):
    data, model = tmp_path / "frames.npz", STORED / "model-1.safetensors"
    fp.save(data, fp.generate(660, snr_db=[18], samples=16))
    words = ["harden", data, "--model", model, "--psr", -20, "--epochs", 4, "--impairment", "noise", "--frames", 22]
    words += ["--report", tmp_path / "report", "--out"]
    killer = (
        "import os, signal; from fadeproof.core import progress; from fadeproof.cli import main\n"
        "progress.report = lambda activity, share: "
        "activity == 'hardening' and share > 0.6 and os.kill(os.getpid(), signal.SIGKILL)\nmain()"
    )
    out, checkpoint = tmp_path / "out.safetensors", tmp_path / "out.safetensors.checkpoint"
    assert subprocess.run([sys.executable, "-c", killer, *map(str, words), out]).returncode == -signal.SIGKILL
    assert not out.exists()
    assert Checkpoint.at(checkpoint, {}).state["step"] == 8
    assert "differs in: seed" in cli(*words, out, "--seed", 1, status=2).output
    assert "Going on" in cli(*words, out).output
    assert not checkpoint.exists()
    frames = fp.load(data)
    whole = fp.harden(fp.load_receiver(model), frames, psr_db=-20, epochs=4, impairments="noise").receiver
    assert fp.load_receiver(out).digest() == whole.digest() != fp.load_receiver(model).digest()
    results = json.loads((tmp_path / "report" / "results.json").read_text())
    assert results["after"]["sha256"] == whole.digest()
    assert len(fp.load_receiver(out).split.partition(frames)[1]) == 132
    assert fp.inspect(out)["architecture"] == "cnn1d"


def test_a_run_that_ruins_the_model_gives_none_back(tmp_path, monkeypatch):
    monkeypatch.setattr("fadeproof.defenses.adversarial.SCHEDULE", Schedule(1, learning_rate=30, relative=True))
    with pytest.raises(fp.InputError, match="made it worse"):
        fp.harden(receiver(), tones(500), checkpoint=tmp_path / "run", **QUICK)
    assert not list(tmp_path.iterdir())


def test_inputs_are_never_overwritten(tmp_path, cli):
    model = tmp_path / "model.safetensors"
    model.write_bytes(content := (STORED / "model-1.safetensors").read_bytes())
    (tmp_path / "link.safetensors").symlink_to(model)
    words = "harden", STORED / "frames-1.npz", "--model", model, "--report", tmp_path / "report", "--out"
    for out in (model, tmp_path / "link.safetensors"):
        assert "never overwritten" in cli(*words, out, status=2).output
    assert "End the name in .safetensors" in cli(*words, tmp_path / "out.onnx", status=2).output
    assert model.read_bytes() == content


def fitted(checkpoint, stop_at=2.0):
    """A line fitted to y = 3x over four epochs of four steps."""
    with seeded("line"):
        module = nn.Linear(1, 1)
    x, shares = torch.linspace(-1, 1, 16)[:, None], []

    def loss(rows):
        return F.mse_loss(module(x[rows]), 3 * x[rows] + 0.1 * torch.randn(len(rows), 1))

    def listen(_, share):
        shares.append(share)
        if share >= stop_at:
            raise KeyboardInterrupt

    with progress.listening(listen):
        fit(module, loss, 16, lambda: 0.0, Schedule(4, 4, 0.5), 0, journal=Checkpoint.at(checkpoint, {"run": "line"}))
    return module.weight.item(), len(shares)


def test_a_run_goes_on_from_within_an_epoch_and_from_a_checkpoint_of_format_1(tmp_path, monkeypatch):
    monkeypatch.setattr("fadeproof.core.training._SAVE_EVERY_SECONDS", 0)
    weight, _ = fitted(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "cut", stop_at=6 / 16)
    assert fitted(tmp_path / "cut") == (weight, 10)
    (tmp_path / "old").write_bytes(content := (STORED / "hardening-1.checkpoint").read_bytes())
    assert fitted(tmp_path / "old") == (pytest.approx(weight, abs=1e-4), 10)
    (tmp_path / "torn").write_bytes(content[:500])
    with pytest.raises(fp.InputError, match="Delete it"):
        fitted(tmp_path / "torn")


@pytest.mark.usefixtures("unrendered")
def test_the_command_in_the_report_does_not_turn_the_default_budgets_into_one(tmp_path, cli):
    fp.save(data := tmp_path / "frames.npz", tones(500))
    (tmp_path / "net.py").write_text("from toys import small_cnn\n")
    torch.save(trained_cnn().state_dict(), tmp_path / "net.pth")
    model = "--model", f"{tmp_path}/net.py:small_cnn", "--weights", tmp_path / "net.pth", "--classes", ",".join(CLASSES)
    words = "harden", data, *model, "--scale", "unit-power", "--epochs", 15, "--impairment", "none", "--frames", 10
    cli(*words, "--out", tmp_path / "out.pth", "--report", tmp_path / "report")
    results = json.loads((tmp_path / "report" / "results.json").read_text())
    assert "class_psr_db" in results["training"]
    assert "--epochs 15" in results["provenance"]["command"]
    assert "--psr" not in results["provenance"]["command"]
