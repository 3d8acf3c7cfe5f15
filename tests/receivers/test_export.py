import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import fadeproof as fp
from fadeproof.core.splits import Split
from fadeproof.receivers.loading import build_network
from fadeproof.receivers.networks import ARCHITECTURES

from toys import CLASSES, SAMPLES, Wrapped, linear, noise, rails

STORED = Path(__file__).parents[1] / "stored"


def least_db(receiver, frames):
    result = fp.audit(receiver, frames, threats="worst-case", count=8, precision="float32")
    assert result.record["held_out"]
    assert not any("through its scores" in note for note in result.record["notes"])
    return result.frames, np.array(result.frames["worst-case.min-power.least_db"], float)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_export_audits_to_the_same_figures_on_the_same_held_out_frames(architecture, tmp_path):
    module, samples = build_network(architecture, 3, 16, seed=0).eval(), noise(40, 16)
    receiver = fp.Receiver(module, ["z", "x", "y"], "unit-peak", layout="2xn", output="logits", samples=16)
    last = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)][-1]
    last.bias.data -= receiver.logits(samples).mean(0)  # so that untrained weights have boundaries nearby
    frames = fp.Frames(samples, receiver.decide(samples), receiver.classes)
    receiver = replace(receiver, split=Split.of(frames[:28]))
    fp.export(receiver, tmp_path / "model.onnx")
    (ours, ours_db), (theirs, theirs_db) = (
        least_db(one, frames) for one in (receiver, fp.load_receiver(tmp_path / "model.onnx"))
    )
    assert min(ours["index"]) >= 28
    assert (theirs["index"], theirs["clean_decision"]) == (ours["index"], ours["clean_decision"])
    assert np.median(abs(theirs_db - ours_db)) < 0.02


def test_the_command_writes_one_file_that_plain_onnxruntime_runs(cli, tmp_path):
    printed = cli("export", STORED / "model-1.safetensors", "--out", tmp_path / "model.onnx").stdout
    assert "unit-power, which your program applies first" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    session, samples = onnxruntime.InferenceSession(tmp_path / "model.onnx"), noise(1, 16)
    scores = session.run(["scores"], {"iq": rails(samples / samples.abs().square().mean().sqrt()).numpy()})[0]
    original = fp.load_receiver(STORED / "model-1.safetensors")
    assert scores == pytest.approx(original.logits(samples).numpy(), abs=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["fadeproof"])["classes"] == list(original.classes)
    assert fp.load_receiver(tmp_path / "model.onnx", scale="none").scale == "none"


@pytest.mark.parametrize("mask", [0, -1e9])
def test_an_export_that_differs_is_refused_and_the_last_one_survives(tmp_path, mask):
    (path := tmp_path / "model.onnx").write_bytes(b"earlier")
    branching = Wrapped(linear(), lambda x: x if len(x) < 10 else -x, lambda z: z + mask * torch.eye(5)[4])
    with pytest.raises(fp.InputError, match="scores differ"):
        fp.export(fp.Receiver(branching, CLASSES, "none", samples=SAMPLES), path)
    assert path.read_bytes() == b"earlier"


@pytest.mark.parametrize(
    ("model", "out", "message"),
    [("model-1.safetensors", "a.pt", "End the name in .onnx"), ("export-1.onnx", "a.onnx", "takes a .safetensors")],
)
def test_other_formats_are_refused(cli, tmp_path, model, out, message):
    assert message in cli("export", STORED / model, "--out", tmp_path / out, status=2).stderr


def test_an_export_of_format_1_opens_and_a_newer_one_asks_for_an_upgrade(tmp_path):
    receiver, frames = fp.load_receiver(STORED / "export-1.onnx"), fp.load(STORED / "frames-1.npz")
    assert (receiver.classes, receiver.scale, receiver.samples) == (frames.classes, "unit-power", 16)
    assert receiver.split.partition(frames)[1].index.tolist() == list(range(88, 110))
    model = onnx.load(STORED / "export-1.onnx")
    onnx.helper.set_model_props(model, {"fadeproof": '{"format": 99}'})
    onnx.save(model, tmp_path / "new.onnx")
    with pytest.raises(fp.InputError, match="Upgrade"):
        fp.load_receiver(tmp_path / "new.onnx")
