"""Keras, torch.export and TorchScript files, and plain functions."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

import fadeproof as fp
from fadeproof.receivers.adapting import adapt

import torchscript
from toys import CLASSES, Wrapped, half_db, noise, rails, tones, trained_cnn, worst_case

pytestmark = pytest.mark.usefixtures("short_far_search")

FRAMES = tones(40)
TENSORFLOW = Path(__file__).with_name("tensorflow")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def keras():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    return keras


def audited(path, **options):
    receiver = fp.load_receiver(path, classes=CLASSES, scale="unit-power", **options)
    return fp.audit(receiver, FRAMES, threats="worst-case", device="cpu")


@pytest.mark.parametrize("name", sorted(p.name for p in TENSORFLOW.iterdir() if p.suffix in (".h5", ".keras", ".onnx")))
def test_files_from_keras_2_give_what_tensorflow_computed(name):
    expected = np.load(TENSORFLOW / "expected.npz")  # written by make.py, under TensorFlow 2.15
    frames = fp.Frames(expected["frames"])
    receiver, _ = adapt(fp.load_receiver(TENSORFLOW / name, scale="none"), frames, CPU)
    assert (receiver.twin is not None) == name.endswith(".onnx")
    for source in {receiver, receiver.differentiable()}:
        np.testing.assert_allclose(source.scores(frames.samples), expected[name.partition(".")[0]], atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_keras_copy_of_a_module_audits_to_its_figure(tmp_path, keras, assert_as_the_module, suffix):
    layers, weights = keras.layers, {key: value.numpy() for key, value in trained_cnn().state_dict().items()}
    steps = [layers.Conv1D(12, 5), layers.BatchNormalization(epsilon=1e-5), layers.ReLU(), layers.MaxPooling1D()]
    steps += [layers.Dropout(0.5), layers.Permute((2, 1)), layers.Flatten(), layers.Dense(24, "relu")]
    model = keras.Sequential([keras.Input((32, 2)), *steps, layers.Dense(5, "softmax")])
    model.set_weights([value.T for key, value in weights.items() if "tracked" not in key])
    model.save(tmp_path / f"model{suffix}")
    result = audited(tmp_path / f"model{suffix}")
    assert_as_the_module(result)
    assert len({fp.load_receiver(tmp_path / f"model{suffix}").digest() for _ in range(2)}) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_lambda_layer_runs_only_when_trusted(tmp_path, keras, suffix):
    mark = tmp_path / "ran"
    touch = keras.layers.Lambda(lambda x, path: open(path, "w").close() or x, (32, 2), arguments={"path": str(mark)})  # noqa: PTH123
    keras.Sequential([keras.Input((32, 2)), touch, keras.layers.Flatten()]).save(path := tmp_path / f"model{suffix}")
    mark.unlink(missing_ok=True)
    with pytest.raises(fp.InputError, match=r"Lambda.*--trust"):
        fp.load_receiver(path)
    assert not mark.exists()
    fp.load_receiver(path, scale="none", layout="nx2", trust=True).scores(noise(2))
    assert mark.exists()


def test_the_public_keras_model(public_data):
    path = next((public_data / "model-keras-resnet-2018").glob("*.h5"))
    facts = fp.inspect(path)
    assert (facts["values"], facts["frame_samples"]) == (205_848, 1024)  # SOURCE.txt
    recording = fp.load(public_data / "sigmf-offair" / "dmr_tier3_control_48k.sigmf-meta")
    receiver = fp.load_receiver(path, scale="unit-power")
    result = fp.audit(receiver, recording, threats="worst-case", attacks="mrpp", count=4, psr_db=[0], device="cpu")
    assert (result.record["data"]["samples"], len(result.record["classes"])) == (1024, 24)


def exported(module, batch, **options):
    return lambda path: torch.export.save(torch.export.export(module(), (rails(noise(batch)),), **options), path)


def of_one_frame():
    return Wrapped(trained_cnn(), lambda x: x.reshape(1, 2, 32))


SAVERS = {
    "fixed.pt2": exported(lambda: Wrapped(of_one_frame(), after=lambda z: (1000 * z).softmax(1)), 1),
    "training.pt2": exported(lambda: trained_cnn().train(), 4),
    "free.pt2": exported(trained_cnn, 4, dynamic_shapes=({0: torch.export.Dim("batch", max=8)},)),
    "scripted.pt": lambda path: torchscript.script(trained_cnn().train()).save(path),
    "frozen.pt": lambda path: torchscript.freeze(torchscript.script(trained_cnn())).save(path),
    "traced.pt": lambda path: torchscript.trace(of_one_frame(), rails(noise(1))).save(path),
    "pickled.pth": lambda path: torch.save(trained_cnn(), path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_whole_torch_models_need_trust_and_audit_to_the_figure_of_the_module(tmp_path, assert_as_the_module, name):
    with warnings.catch_warnings(action="ignore"):
        SAVERS[name](tmp_path / name)
    with pytest.raises(fp.InputError, match="--trust"):
        fp.load_receiver(tmp_path / name)
    result = audited(tmp_path / name, trust=True)
    assert_as_the_module(result)


FUNCTIONS = """
import numpy as np, torch
from toys import CLASSES, trained_cnn
module = trained_cnn()
def scores(x):
    return module(torch.tensor(x.astype(np.float32))).detach().double().numpy()
def decisions(x):
    return scores(x).argmax(1).tolist()
def names(x):
    return [CLASSES[k] for k in decisions(x)]
"""


@pytest.mark.parametrize("name", ["scores", "decisions", "names"])
def test_a_function_of_numpy_arrays_is_attacked_through_what_it_returns(tmp_path, plain_db, name):
    (tmp_path / "box.py").write_text(FUNCTIONS)
    result = audited(f"{tmp_path}/box.py:{name}")
    assert result.record["clean_accuracy"] == 1
    assert any("weaker" in note for note in result.record["notes"])
    assert plain_db - 1 < half_db(result) < plain_db + 3


def test_decisions_need_their_classes():
    with pytest.raises(fp.InputError, match="--classes"):
        worst_case(lambda x: trained_cnn()(x).argmax(1), FRAMES, classes=())


def test_a_front_end_for_a_module(assert_as_the_module):
    of_spectra = Wrapped(trained_cnn(), lambda spectrum: rails(torch.fft.ifft(spectrum)))
    receiver = fp.Receiver(of_spectra, CLASSES, "unit-power", front_end=torch.fft.fft)
    assert_as_the_module(fp.audit(receiver, FRAMES, threats="worst-case", device="cpu"))


def test_a_guessed_class_order_that_does_not_fit_stops_the_run():
    with pytest.raises(fp.InputError, match="--classes"):
        worst_case(Wrapped(trained_cnn(), after=lambda z: z.roll(1, 1)), FRAMES, classes=())
