"""A hardened model comes back in its own format. The truth is that format's own runtime."""

import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from safetensors.torch import load_file, save_file

import fadeproof as fp
from fadeproof.receivers.adapting import adapt
from fadeproof.receivers.trainable import Trainable

import torchscript
from toys import CLASSES, Wrapped, noise, rails, tones, trained_cnn

pytestmark = pytest.mark.filterwarnings("ignore")

FRAMES = tones(200)
TESTS = Path(__file__).parents[1]
QUICK = {"psr_db": -8, "epochs": 3, "impairments": "none"}


def to_onnx(path, module=None, **options):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module or trained_cnn(), (rails(noise(1)),), path, dynamo=False, input_names=["x"], **options)


def in_onnxruntime(path):
    session = onnxruntime.InferenceSession(path)
    return lambda x: torch.cat([torch.tensor(session.run(None, {"x": row[None].numpy()})[0]) for row in x])


def with_weights(weights):
    module = trained_cnn()
    module.load_state_dict(weights)
    return module


# How each file is written, and how it is read without fadeproof.
FORMATS = {
    "model.onnx": (to_onnx, in_onnxruntime),
    "model.pt2": (
        lambda path: torch.export.save(torch.export.export(trained_cnn(), (rails(noise(8)),)), path),
        lambda path: torch.export.load(path).module(),
    ),
    "script.pt": (lambda path: torchscript.script(trained_cnn()).save(path), torchscript.load),
    "pickled.pth": (lambda path: torch.save(trained_cnn(), path), lambda path: torch.load(path, weights_only=False)),
    "weights.pth": (lambda path: torch.save(trained_cnn().state_dict(), path), lambda p: with_weights(torch.load(p))),
    "weights.safetensors": (lambda p: save_file(trained_cnn().state_dict(), p), lambda p: with_weights(load_file(p))),
}


def loaded(path, **options):
    files = (f"{TESTS}/toys.py:small_cnn", path) if path.stem.endswith("weights") else (path,)
    return fp.load_receiver(*files, trust=True, **options)


@pytest.mark.parametrize("name", FORMATS)
def test_the_written_file_is_the_model_that_the_report_measures(tmp_path, name):
    write, read = FORMATS[name]
    write(path := tmp_path / name)
    given, content = loaded(path, classes=CLASSES, scale="unit-power"), path.read_bytes()
    hardened = fp.harden(given, FRAMES, **QUICK)
    hardened.save(out := tmp_path / f"hardened-{name}")
    with pytest.raises(fp.InputError, match="never overwritten"):
        hardened.save(path)
    assert path.read_bytes() == content
    samples = noise(8)
    scores = read(out)(hardened.receiver.inputs(samples))
    assert torch.allclose(scores, hardened.receiver.scores(samples), atol=1e-4)
    assert torch.allclose(read(path)(hardened.receiver.inputs(samples)), given.scores(samples), atol=1e-4)
    assert (scores - given.scores(samples)).abs().max() > 0.1
    again = loaded(out)  # knows its classes, scaling and split from the file beside it
    assert (again.classes, again.scale) == (CLASSES, "unit-power")
    assert again.split.partition(FRAMES)[1].index.tolist() == list(range(160, 200))


@pytest.mark.parametrize("name", ["attention.keras", "both-ways.h5", "cudnn-gru.h5", "cudnn-lstm.h5", "both-ways.onnx"])
def test_files_from_keras_2_keep_their_layout_and_take_any_new_weights(tmp_path, name):
    path, out = TESTS / "receivers" / "tensorflow" / name, tmp_path / name
    frames = fp.Frames(np.load(path.with_name("expected.npz"))["frames"])
    given = fp.load_receiver(path, scale="none")
    adapted, _ = adapt(given, frames, torch.device("cpu"))
    before, student = adapted.scores(frames.samples), Trainable(given, adapted)
    for weight in student.parameters():
        weight.data += 0.1 * torch.arange(weight.numel()).sin().view(weight.shape)
    scores = student.written(out, adapted, {}).scores(frames.samples)
    assert torch.allclose(scores, student.receiver.scores(frames.samples), atol=1e-5)
    assert (scores - before).abs().max() > 1e-3
    assert adapted.scores(frames.samples).equal(before)
    if name.endswith(".h5"):
        assert layout(out) == layout(path)


def layout(path):
    with h5py.File(path) as file:
        found = [file.attrs["model_config"]]
        file.visititems(lambda name, item: found.append((name, getattr(item, "shape", None), list(item.attrs))))
    return found


def test_a_keras_model_is_read_back_by_keras(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    import keras

    layers = [keras.layers.Conv1D(4, 3), keras.layers.BatchNormalization(), keras.layers.Flatten()]
    model = keras.Sequential([keras.Input((32, 2)), *layers, keras.layers.Dense(5, "softmax")])
    model.save(path := tmp_path / "model.keras")
    hardened = fp.harden(loaded(path, classes=CLASSES, scale="unit-power"), FRAMES, **QUICK)
    hardened.save(out := tmp_path / "out.keras")
    again, samples = keras.saving.load_model(out), noise(8)
    assert torch.allclose(again(hardened.receiver.inputs(samples)), hardened.receiver.scores(samples), atol=1e-5)
    kept = [old.value.equal(new.value) for old, new in zip(model.weights, again.weights, strict=True)]
    assert kept == [False] * 4 + [True] * 2 + [False] * 2  # only the norm's statistics stay


def test_an_export_of_ours_carries_its_new_split_inside(tmp_path):
    given = fp.export(fp.Receiver(trained_cnn(), CLASSES, "unit-power", samples=32), tmp_path / "a.onnx").receiver
    (tmp_path / "b.onnx").write_bytes(fp.harden(given, FRAMES, **QUICK).content)
    onnx.checker.check_model(tmp_path / "b.onnx")
    assert len(fp.load_receiver(tmp_path / "b.onnx").split.partition(FRAMES)[1]) == 40


def test_a_front_end_and_frozen_layers_stay_as_they_are():
    module = Wrapped(trained_cnn(), lambda spectrum: rails(torch.fft.ifft(spectrum)))
    module.inner[0].requires_grad_(False)
    hardened = fp.harden(fp.Receiver(module, CLASSES, "unit-power", front_end=torch.fft.fft), FRAMES, **QUICK)
    new = hardened.receiver.module.network.inner
    assert new[0].weight.equal(module.inner[0].weight)
    assert not new[-1].weight.equal(module.inner[-1].weight)
    assert all(weight.grad is None for weight in module.parameters())


def test_what_cannot_be_trained_is_refused(tmp_path):
    to_onnx(tmp_path / "float.onnx")
    quantization.quantize_dynamic(
        tmp_path / "float.onnx", tmp_path / "int8.onnx", weight_type=quantization.QuantType.QUInt8
    )
    torchscript.freeze(torchscript.script(trained_cnn())).save(tmp_path / "frozen.pt")
    module = trained_cnn()
    refused = {
        "quantised": loaded(tmp_path / "int8.onnx"),
        "frozen into its graph": loaded(tmp_path / "frozen.pt"),
        "a function has no weights": fp.Receiver(lambda x: module(x)),
        "gradients are missing": fp.Receiver(Wrapped(module, lambda x: torch.tensor(x.tolist())), CLASSES),
    }
    for cause, receiver in refused.items():
        with pytest.raises(fp.InputError, match=f"cannot be hardened.*{cause}"):
            fp.harden(receiver, FRAMES, **QUICK)


def test_a_sidecar_of_format_1_counts_only_beside_its_own_model(tmp_path):
    for file in (TESTS / "stored").glob("hardened-1.onnx*"):
        shutil.copy(file, tmp_path)
    receiver = fp.load_receiver(tmp_path / "hardened-1.onnx")
    assert (receiver.scale, receiver.split.is_whole) == ("unit-power", False)
    assert len(receiver.split.partition(fp.load(TESTS / "stored" / "frames-1.npz"))[1]) == 22
    to_onnx(tmp_path / "hardened-1.onnx")
    assert fp.load_receiver(tmp_path / "hardened-1.onnx").split is None
