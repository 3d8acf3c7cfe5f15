import argparse
import io
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import fadeproof as fp
from fadeproof.formats.checkpoints import read_weights
from fadeproof.receivers.loading import BUNDLED

from toys import noise, rails, tones, trained_cnn

FACTORY = "from toys import small_cnn\n\ndef build():\n    return small_cnn()\n"
WEIGHTS = trained_cnn().state_dict()


@pytest.fixture
def factory(tmp_path):
    (tmp_path / "net.py").write_text(FACTORY)
    return f"{tmp_path / 'net.py'}:build"


def as_if_saved_on_a_gpu(path):
    buffer = io.BytesIO()
    torch.save(WEIGHTS, buffer)
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(
                name,
                data.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0") if name.endswith(".pkl") else data,
            )
    assert b"cuda:0" in path.read_bytes()


EXTRAS = {"best": np.float64(0.9), "epoch": np.int64(3), "curve": np.arange(3.0), "args": argparse.Namespace(lr=0.1)}
SAVERS = {
    "plain.pth": lambda path: torch.save(WEIGHTS, path),
    "gpu.pth": as_if_saved_on_a_gpu,
    "parallel.pth": lambda path: torch.save({f"module.{key}": value for key, value in WEIGHTS.items()}, path),
    "checkpoint.tar": lambda path: torch.save({"state_dict": WEIGHTS} | EXTRAS, path),
    "weights.safetensors": lambda path: save_file(WEIGHTS, path),
}


def test_weights_in_the_format_before_zip_need_trust_since_torch_cannot_check_them(tmp_path, factory):
    torch.save({"model": WEIGHTS} | EXTRAS, path := tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(fp.InputError, match=r"before 1\.6.*--trust"):
        fp.load_receiver(factory, path, scale="none")
    receiver = fp.load_receiver(factory, path, scale="none", trust=True)
    torch.testing.assert_close(receiver.scores(noise(4)), trained_cnn()(rails(noise(4))))


@pytest.mark.parametrize("name", SAVERS)
def test_weights_as_people_save_them(tmp_path, factory, name):
    SAVERS[name](tmp_path / name)
    receiver = fp.load_receiver(factory, tmp_path / name, scale="none")
    torch.testing.assert_close(receiver.scores(noise(4)), trained_cnn()(rails(noise(4))))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_runs_code_only_when_trusted(tmp_path, zipped):
    checkpoint = {"state_dict": WEIGHTS, "extra": Touches(tmp_path / "ran")}
    torch.save(checkpoint, tmp_path / "model.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(fp.InputError, match="--trust"):
        read_weights(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()
    assert set(read_weights(tmp_path / "model.pth", trust=True)) == set(WEIGHTS)
    assert (tmp_path / "ran").exists()


def test_weights_that_do_not_fit_are_named(tmp_path, factory):
    torch.save(dict(list(WEIGHTS.items())[1:]), tmp_path / "short.pth")
    with pytest.raises(fp.InputError, match=r"short\.pth.*Missing key.*0\.weight"):
        fp.load_receiver(factory, tmp_path / "short.pth")


def test_a_third_party_state_dict_saved_on_a_gpu(public_data):
    weights = read_weights(public_data / "model-torch-amr-10a" / "best_model.pth")
    assert (len(weights), sum(tensor.numel() for tensor in weights.values())) == (66, 190_305)  # SOURCE.txt


@pytest.mark.parametrize("arch", ["cnn1d", "cnn2d"])
def test_training_converges_at_any_scale_and_the_file_carries_everything(tmp_path, arch):
    frames = tones(1000)
    tiny = fp.Frames(frames.samples * 1e-6, frames.labels, frames.classes)
    trained = fp.train(tiny, arch, epochs=10, device="cpu")
    assert trained.record["test_accuracy"] > 0.95
    trained.save(tmp_path / "model.safetensors")
    loaded = fp.load_receiver(tmp_path / "model.safetensors")
    assert loaded.digest() == trained.receiver.digest()
    judged = fp.audit(loaded, tiny, threats="jammer", psr_db=[0])
    assert judged.frames["index"] == list(range(800, 1000))
    assert judged.record["clean_accuracy"] == trained.record["test_accuracy"]


def test_training_repeats_exactly_for_a_seed():
    digests = [fp.train(tones(200), epochs=1, seed=seed, device="cpu").receiver.digest() for seed in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def test_the_bundled_classifier_is_small_and_right():
    receiver, frames = fp.load_receiver(), fp.generate(2200, snr_db=range(10, 19, 2), seed=77)
    assert BUNDLED.stat().st_size <= 1_000_000
    assert (receiver.decide(frames.samples) == frames.labels).double().mean() >= 0.85
