import pickle
import pickletools

import h5py
import numpy as np
import pytest

import fadeproof as fp

from toys import noise, rails

X = rails(noise(6)).numpy()


def names(frames):
    return [frames.classes[label] for label in frames.labels]


def test_saved_frames_load_unchanged(tmp_path):
    frames = fp.generate(33)
    fp.save(tmp_path / "frames.npz", frames)
    loaded = fp.load(tmp_path / "frames.npz")
    assert loaded.digest() == frames.digest()
    assert loaded.noise_power.equal(frames.noise_power)


def test_keys_in_any_case_and_a_column_of_snrs(tmp_path):
    with (tmp_path / "set.NPZ").open("wb") as file:
        np.savez(file, x=X, Y=[0, 1] * 3, Classes=[b"a", b"b"], SNR=np.arange(6)[:, None])
    frames = fp.load(tmp_path / "set.NPZ")
    assert (names(frames), frames.snr_db.tolist()) == (["a", "b"] * 3, list(range(6)))


def test_files_and_folders_name_their_classes(tmp_path):
    (tmp_path / "FM" / "day 1").mkdir(parents=True)
    np.save(tmp_path / "FM" / "day 1" / "capture.npy", X[:2])
    np.save(tmp_path / "FM" / "one frame.npy", X[2])
    np.savez(tmp_path / "QPSK.npz", X[3:])
    (tmp_path / "._QPSK.npz").write_text("what macOS leaves beside a file")
    (tmp_path / "README.txt").write_text("not data")
    frames = fp.load(tmp_path, tmp_path / "QPSK.npz")  # a file named twice counts once
    assert names(frames) == ["FM"] * 3 + ["QPSK"] * 3
    assert frames.samples.equal(noise(6))


@pytest.mark.parametrize("protocol", range(6))
def test_a_radioml_pickle_in_every_protocol(tmp_path, protocol):
    table = {(b"QPSK", np.int64(2)): X[:2], (np.str_("8PSK"), -4): np.asfortranarray(X[2:]).astype(">f8")}
    (tmp_path / "set.pkl").write_bytes(pickle.dumps(table, protocol))
    frames = fp.load(tmp_path / "set.pkl")
    assert (names(frames), frames.snr_db.tolist()) == (["8PSK"] * 4 + ["QPSK"] * 2, [-4] * 4 + [2] * 2)
    assert frames.samples.equal(noise(6)[[2, 3, 4, 5, 0, 1]])


def test_a_python_2_pickle(tmp_path):
    # Protocol 0 as Python 2 writes it: byte strings are escaped text.
    data = repr(X.tobytes())[1:]
    array = (
        "cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I6\nI2\nI32\nt"
        f"cnumpy\ndtype\n(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS{data}\ntb"
    )
    (tmp_path / "RML2016.10b.dat").write_bytes(text := f"(d(S'WBFM'\nI-20\nt{array}s.".encode())
    np.testing.assert_array_equal(pickle.loads(text, encoding="latin-1")["WBFM", -20], X)
    frames = fp.load(tmp_path / "RML2016.10b.dat")
    assert (frames.classes, frames.samples.equal(noise(6))) == (("WBFM",), True)


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_pickle_that_calls_anything_else_is_refused_without_running(tmp_path):
    payload = pickle.dumps({("a", 0): Calls(open, str(tmp_path / "ran"), "w")})
    assert any(argument == "open" for _, argument, _ in pickletools.genops(payload))
    (tmp_path / "set.pkl").write_bytes(payload)
    with pytest.raises(fp.InputError, match="could run code"):
        fp.load(tmp_path / "set.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("value", [np.array([1, "a"], object), Calls(np.ndarray, (1,), "O", b"\0" * 8)])
def test_a_pickle_cannot_build_object_arrays(tmp_path, value):
    (tmp_path / "set.pkl").write_bytes(pickle.dumps({("a", 0): value}))
    with pytest.raises(fp.InputError, match=r"set\.pkl"):
        fp.load(tmp_path / "set.pkl")


def test_radioml_2018_reads_only_the_rows_in_use(tmp_path):
    with h5py.File(tmp_path / "GOLD.hdf5", "w") as file:  # 200,000 frames are 1.6 GB, but only six are on disk
        samples = file.create_dataset("X", (200_000, 1024, 2), np.float32, chunks=(1, 1024, 2))
        samples[150_000:150_006] = written = np.random.default_rng(0).normal(size=(6, 1024, 2)).astype(np.float32)
        file["Y"] = np.eye(24, dtype=np.int8)[np.arange(200_000) % 24]
        file["Z"] = np.where(abs(np.arange(200_000) - 150_002.5) < 3, 30, 0)[:, None]
    frames = fp.load(tmp_path / "GOLD.hdf5").select(snr_db=(30, 30))[[5, 0, 1, 5]]
    assert names(frames) == ["8PSK", "OOK", "4ASK", "8PSK"]
    np.testing.assert_array_equal(frames.samples, (written[..., 0] + 1j * written[..., 1])[[5, 0, 1, 5]])


@pytest.mark.parametrize("name", ["set.npz", "set.npy", "set.pkl", "set.h5"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_an_empty_or_truncated_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    if name == "set.h5":
        with h5py.File(path, "w") as file:
            file["X"], file["Y"] = X, np.zeros(6)
    elif name == "set.pkl":
        path.write_bytes(pickle.dumps({("a", 0): X}))
    else:
        (np.savez if name == "set.npz" else np.save)(path, X)
    assert len(fp.load(path)) == 6
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(fp.InputError, match=name):
        fp.load(path)


def test_the_public_radioml_folder(public_data):
    frames = fp.load(public_data / "rml2016-04c")
    assert (len(frames), frames.length, len(frames.classes)) == (87_240, 128, 8)  # SOURCE.txt
    loudest = frames.select(snr_db=18, classes=["64QAM"]).samples.abs().square().mean(1).median()
    assert loudest == pytest.approx(105, rel=0.01)
