"""Files that a release wrote must open whole in every later one. Add a file here for each new format version."""

from pathlib import Path

import pytest

import fadeproof as fp
from fadeproof.formats import model_file

STORED = Path(__file__).parents[1] / "stored"


def test_frames_of_format_1():
    frames = fp.load(STORED / "frames-1.npz")
    assert frames.digest() == "7ffd3512cfa3fcda9606fdca3f4617d2142324ff139a0298f20150fa23f03e68"  # when it was written
    assert frames.noise_power.tolist() == pytest.approx([10**-1.8] * 110)


def test_a_model_of_format_1():
    receiver, frames = fp.load_receiver(STORED / "model-1.safetensors"), fp.load(STORED / "frames-1.npz")
    assert (receiver.classes, receiver.scale, receiver.samples) == (frames.classes, "unit-power", 16)
    # What it gave when it was written.
    assert receiver.logits(frames.samples[:1])[0, :3].tolist() == pytest.approx(
        [-0.005274, 0.074288, 0.136455], abs=1e-5
    )
    assert receiver.split.partition(frames)[1].index.tolist() == list(range(88, 110))


def test_a_newer_format_is_refused_with_the_remedy(tmp_path):
    weights, description = model_file.read_model(STORED / "model-1.safetensors")
    model_file.write_model(tmp_path / "new.safetensors", weights, description | {"format": 99})
    with pytest.raises(fp.InputError, match="Upgrade"):
        fp.load_receiver(tmp_path / "new.safetensors")
