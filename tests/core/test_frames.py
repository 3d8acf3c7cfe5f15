import numpy as np
import pytest
import torch

import fadeproof as fp
from fadeproof.core.frames import concatenate

from toys import noise

LAYOUTS = {
    "complex": lambda x: x,
    "complex128": lambda x: x.astype(np.complex128),
    "complex with a channel axis": lambda x: x[:, None],
    "(B,2,N)": lambda x: np.stack([x.real, x.imag], 1),
    "(B,N,2)": lambda x: np.stack([x.real, x.imag], 2),
    "(B,1,2,N)": lambda x: np.stack([x.real, x.imag], 1)[:, None],
    "(B,2,N,1)": lambda x: np.stack([x.real, x.imag], 1)[..., None],
    "float64": lambda x: np.stack([x.real, x.imag], 1).astype(np.float64),
    "float16": lambda x: np.stack([x.real, x.imag], 1).astype(np.float16),
    "big-endian": lambda x: np.stack([x.real, x.imag], 1).astype(">f4"),
    "a tensor with gradients": lambda x: torch.tensor(np.stack([x.real, x.imag], 1), requires_grad=True),
}


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_frames(layout, count):
    samples = np.round(noise(count).numpy() * 64) / 64  # exact in float16
    frames = fp.Frames(LAYOUTS[layout](samples))
    assert frames.samples.dtype == torch.complex64
    np.testing.assert_array_equal(frames.samples, samples)


@pytest.mark.parametrize("shape", [(4, 16), (4, 2, 2), (4, 3, 16), (0, 2, 16), (16,), ()])
def test_an_ambiguous_shape_is_refused(shape):
    with pytest.raises(fp.InputError, match="shape"):
        fp.Frames(np.ones(shape))


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, 1],
        [1.0, 0.0, 1.0],
        [[1], [0], [1]],
        np.eye(2)[[1, 0, 1]],
        ["QPSK", "16qam", "qpsk "],
        [b"QPSK", b"QAM-16", b"QPSK"],
    ],
)
def test_labels_as_people_store_them(labels):
    frames = fp.Frames(noise(3), labels, ["QAM16", "QPSK"])
    assert (frames.labels.tolist(), frames.classes) == ([1, 0, 1], ("QAM16", "QPSK"))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1], "3 frames but 2"),
        ([0, 1, 2], "must lie in 0 to 1"),
        ([0, -1, 1], "must lie"),
        ([0.5, 0, 1], "whole"),
        (["a", "b", "z"], "'z'"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(fp.InputError, match=message):
        fp.Frames(noise(3), labels, ["a", "b"])


def test_a_selection_includes_both_ends_and_keeps_source_indices():
    frames = fp.Frames(noise(6), [0, 1] * 3, ["a", "b"], snr_db=[0, 2, 4, 6, 8, 10])
    assert frames.select(snr_db=(2, 8)).index.tolist() == [1, 2, 3, 4]
    chosen = frames.select(snr_db=(2, 8)).select(classes=["B"])
    assert chosen.index.tolist() == [1, 3]
    assert chosen.samples.equal(noise(6)[[1, 3]])
    with pytest.raises(fp.InputError, match="within 0 to 10"):
        frames.select(snr_db=(20, 30))


def test_concatenation_merges_classes_by_name():
    first, second = fp.Frames(noise(2), [0, 1], ["QAM16", "FM"]), fp.Frames(noise(2, seed=1), [0, 1], ["BPSK", "16qam"])
    joined = concatenate([first, second], "both")
    assert [joined.classes[label] for label in joined.labels] == ["QAM16", "FM", "BPSK", "QAM16"]
    assert joined[[3, 0]].samples.equal(torch.stack([second.samples[1], first.samples[0]]))


def test_silent_frames_are_dropped_and_nan_is_counted():
    samples = noise(5)
    samples[1] = 0
    assert fp.Frames(samples).audible().index.tolist() == [0, 2, 3, 4]
    samples[2, 3], samples[4, 0] = torch.nan, torch.inf
    with pytest.raises(fp.InputError, match="2 of 5 frames hold NaN"):
        fp.Frames(samples).audible()
