"""The commands on a folder of captures and a deployed model."""

import json

import numpy as np
import pytest
import sigmf
import torch

import fadeproof as fp

from toys import CLASSES, noise, tones

BOX = """
import torch
from toys import trained_cnn
module = trained_cnn()
def scores(x):
    return module(torch.tensor(x.astype("float32"))).detach().numpy()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A raw int16 capture for each class, in which bursts of 8 frames alternate with as much silence."""
    folder, frames = tmp_path_factory.mktemp("own"), tones(400)
    for name in CLASSES:
        bursts = frames.select(classes=[name]).samples.reshape(10, -1)
        capture = torch.cat([bursts, 0.01 * noise(*bursts.shape)], 1)
        (folder / "captures" / name).mkdir(parents=True)
        (4000 * torch.view_as_real(capture)).short().numpy().tofile(folder / "captures" / name / "day1.bin")
    (folder / "box.py").write_text(BOX)
    return folder


def run(cli, folder, data, model, *words, status=0):
    how = "--dtype", "cs16", "--samples", 32, "--model", f"{folder}/box.py:{model}", "--classes", ",".join(CLASSES)
    result = cli("audit", folder / data, *how, "--frames", 30, *words, "--out", folder / "out", status=status)
    return result.output, None if status else json.loads((folder / "out" / "results.json").read_text())


@pytest.mark.usefixtures("unrendered")
def test_captures_are_audited_and_the_perturbations_written_as_sigmf(cli, folder):
    printed, record = run(
        cli,
        folder,
        "captures",
        "module",
        "--scale",
        "unit-power",
        "--threat",
        "worst-case",
        "--channel",
        "none",
        "--sigmf",
    )
    assert "400 of 800 frames were left out as silence" in printed
    assert record["clean_accuracy"] == 1
    files = [sigmf.fromfile(folder / f"out/sigmf/{name}.sigmf-meta") for name in ("clean", "perturbation", "perturbed")]
    for file in files:
        file.validate()
    clean, sent, received = (file.read_samples().reshape(30, 32) for file in files)
    np.testing.assert_allclose(clean + sent, received, atol=1e-6)
    assert np.median(20 * np.log10(np.linalg.norm(sent, axis=1) / np.linalg.norm(clean, axis=1))) == pytest.approx(
        record["curves"][0]["db_at_half"], abs=0.01
    )
    receiver = fp.load_receiver(f"{folder}/box.py:module", classes=CLASSES, scale="unit-power")
    for mark, decision in zip(files[2].get_annotations(), receiver.decide(torch.tensor(received)), strict=True):
        assert mark["core:label"] != mark["fadeproof:decision"] == CLASSES[decision]


def test_with_no_labels_the_scale_is_asked_for_and_no_accuracy_is_claimed(cli, folder):
    assert "Pass --scale" in run(cli, folder, "captures/c/day1.bin", "module", status=2)[0]
    printed, record = run(
        cli, folder, "captures/c/day1.bin", "module", "--scale", "unit-power", "--threat", "worst-case"
    )
    page = (folder / "out" / "report.html").read_text()
    assert (record["labelled"], "right with no" in printed, "frames right" in page) == (False, False, False)
    assert "own decision changes. Its clean decisions are c 100%" in printed


@pytest.mark.usefixtures("unrendered", "short_surrogate_training")
def test_a_model_without_gradients_gets_the_threats_that_need_none(cli, folder):
    printed, record = run(
        cli, folder, "captures", "scores", "--scale", "unit-power", "--decisions", 256, "--psr", "-10:0:10"
    )
    assert list(record["threats"]) == ["query", "surrogate", "jammer"]
    assert "weaker" in printed


def test_training_on_captures(cli, folder):
    words = "--dtype", "cs16", "--samples", 32, "--epochs", 1, "--out", folder / "model.safetensors"
    assert "on 280 frames" in cli("train", folder / "captures", *words).stdout
    assert fp.load_receiver(folder / "model.safetensors").classes == CLASSES
