"""Raw, WAV and SigMF recordings, against NumPy, scipy and the sigmf package."""

import json
import struct
import tarfile
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import sigmf
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

import fadeproof as fp
from fadeproof.core.runs import sample_evenly
from fadeproof.core.splits import split

from toys import noise


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings")


def numbers(dtype, count, seed=0):
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.normal(size=count).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, endpoint=True).astype(dtype)


def everything(path, samples=16, **options):
    return fp.load(path, samples=samples, keep_silence=True, **options)


def framed(values, samples=16):
    """Complex (ticks, channels) as frames, in order of time and then channel."""
    values = values.reshape(len(values), -1)[: len(values) // samples * samples]
    return values.reshape(-1, samples, values.shape[1]).swapaxes(1, 2).reshape(-1, samples)


def names(frames):
    return [frames.classes[label] for label in frames.labels]


# name: (NumPy type, zero, full scale)
RAW = {"cf32": ("<f4", 0, 1), "cf64_be": (">f8", 0, 1), "cs16": ("<i2", 0, 2**15), "ci16_be": (">i2", 0, 2**15)}
RAW |= {"CS8": ("i1", 0, 128), "cu8": ("u1", 127.5, 128), "complex32s": ("<i2", 0, 2**15)}


@given(st.sampled_from(list(RAW)), st.integers(16, 200), st.integers(0, 9), st.integers(1, 3))
def test_raw_samples_are_centred_and_scaled_once(folder, name, count, offset, channels):
    dtype, zero, full = RAW[name]
    values = numbers(dtype, 2 * count * channels)
    (folder / "capture.bin").write_bytes(b"\xff" * offset + values.tobytes())
    frames = everything(folder / "capture.bin", dtype=f"{name}:offset={offset}:channels={channels}")
    expected = ((values.astype(float) - zero) / full).view(complex).reshape(count, channels)
    np.testing.assert_allclose(frames.samples, framed(expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("capture.bin", bytes(range(256)), "--dtype"),
        ("capture.dat", bytes(range(256)), "--dtype"),
        ("capture.xyz", bytes(range(256)), "--dtype"),
        ("empty.cf32", b"", "empty"),
        ("cut.cs16", bytes(range(255)), "truncated"),
        ("zeros.cf32", bytes(8192), "all 8 frames .* silent"),
        ("nan.cf32", np.r_[np.ones(600), np.nan, np.ones(423)].astype("f4").tobytes(), "1 of 4 frames hold NaN"),
        ("sound.cs16", b"RIFF" + bytes(range(252)), r"like a \.wav"),
        ("raw.wav", bytes(range(256)), "not a WAV"),
        ("text.sigmf-meta", b"{not json", "cannot be read"),
        ("alone.sigmf-data", bytes(256), "is not beside it"),
    ],
)
def test_bad_files_are_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(fp.InputError, match=f"{name}.*{message}"):
        fp.load(tmp_path / name)


@given(st.sampled_from(["u1", "<i2", "<i4", "<f4", "<f8"]), st.integers(16, 200), st.sampled_from([2, 4]))
def test_wav_files_from_scipy(folder, dtype, count, channels):
    values = numbers(dtype, (count, channels))
    wavfile.write(folder / "iq.wav", 48_000, values)
    full = 1 if "f" in dtype else 2 ** (8 * values.itemsize - 1)
    frames = everything(folder / "iq.wav")
    expected = (values.astype(float) / full - (dtype == "u1")).view(complex)
    np.testing.assert_allclose(frames.samples, framed(expected), rtol=1e-6)
    assert frames.origin.facts["sample_rate_hz"] == 48_000


def wav(*data, bits=16):
    chunks = [(b"fmt ", struct.pack("<HHIIHH", 1, 2, 8000, 2000 * bits, bits // 4, bits))]
    chunks += [chunk for piece in data for chunk in ((b"note", b"odd"), (b"data", piece))]
    body = b"".join(name + struct.pack("<I", len(held)) + held + bytes(len(held) % 2) for name, held in chunks)
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


@given(st.lists(st.integers(0, 100), max_size=8))
def test_every_data_chunk_is_read(folder, cuts):
    values = numbers("<i2", (100, 2))
    (folder / "iq.wav").write_bytes(wav(*(piece.tobytes() for piece in np.split(values, sorted(cuts)))))
    np.testing.assert_array_equal(everything(folder / "iq.wav").samples, framed((values / 2**15).view(complex)))


@pytest.mark.filterwarnings("ignore:Chunk")
def test_24_bit_wav(tmp_path):
    (tmp_path / "iq.wav").write_bytes(wav(numbers("u1", 6 * 32).tobytes(), bits=24))
    expected = (wavfile.read(tmp_path / "iq.wav")[1] / 2**31).view(complex)
    np.testing.assert_array_equal(everything(tmp_path / "iq.wav").samples, framed(expected))


@given(st.integers(1, 300))
def test_a_truncated_wav_is_refused_wherever_it_ends(folder, missing):
    (folder / "iq.wav").write_bytes(wav(*[numbers("<i2", 64).tobytes()] * 3)[:-missing])
    with pytest.raises(fp.InputError, match="truncated"):
        fp.load(folder / "iq.wav")


@given(st.dictionaries(st.integers(0, 63), st.integers(0, 255), max_size=4))
def test_a_damaged_wav_header_gives_a_message_or_finite_samples(folder, changes):
    data = bytearray(wav(numbers("<i2", 256).tobytes()))
    for place, value in changes.items():
        data[place] = value
    (folder / "iq.wav").write_bytes(data)
    with suppress(fp.InputError):
        assert fp.load(folder / "iq.wav").samples.isfinite().all()


def write_pair(stem, data, datatype="cf32_le", captures=({},), annotations=(), **fields):
    def core(entry):
        return {f"core:{key}": value for key, value in entry.items()}

    meta = {
        "global": core({"datatype": datatype, "version": "1.2.0"} | fields),
        "captures": [core({"sample_start": 0} | capture) for capture in captures],
        "annotations": [core({"sample_start": a, "sample_count": n, "label": label}) for a, n, label in annotations],
    }
    stem.with_name(fields.get("dataset", f"{stem.name}.sigmf-data")).write_bytes(data)
    (path := stem.with_suffix(".sigmf-meta")).write_text(json.dumps(meta))
    return path


@pytest.mark.parametrize("order", ["le", "be"])
@pytest.mark.parametrize("kind", ["f32", "f64", "i32", "i16", "u32", "u16", "i8", "u8"])
@pytest.mark.parametrize(("form", "channels"), [("c", 1), ("c", 3), ("r", 1)])
def test_every_sigmf_type_reads_as_the_package_reads_it(tmp_path, form, channels, kind, order):
    values = numbers(f"{'<' if order == 'le' else '>'}{kind[0]}{int(kind[1:]) // 8}", 96 * channels)
    datatype = form + kind + ("" if kind[1:] == "8" else f"_{order}")
    path = write_pair(tmp_path / "one", values.tobytes(), datatype, num_channels=channels)
    expected = sigmf.fromfile(path).read_samples().reshape(-1, channels)
    np.testing.assert_allclose(everything(path).samples, framed(expected), atol=1e-6)


@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 20), st.integers(16, 80))
def test_no_header_byte_is_a_sample_and_no_frame_crosses_a_capture(folder, first, second, trailing, edge):
    x = noise(1, 100)[0].numpy()
    data = b"\xff" * first + x[:edge].tobytes() + b"\xff" * second + x[edge:].tobytes() + b"\xff" * trailing
    captures = [{"header_bytes": first}, {"sample_start": edge, "header_bytes": second}]
    path = write_pair(folder / "ncd", data, captures=captures, trailing_bytes=trailing, dataset="vendor.bin")
    np.testing.assert_array_equal(everything(path).samples, np.r_[framed(x[:edge]), framed(x[edge:])])


def test_annotations_are_labels(tmp_path):
    x, marks = noise(1, 200)[0].numpy(), [(1003, 40, "QPSK"), (1100, 48, "FM"), (1132, 48, "qpsk"), (1190, 5, "FM")]
    write_pair(tmp_path / "one", x.tobytes(), captures=[{"sample_start": 1000}], annotations=marks, offset=1000)
    frames = fp.load(tmp_path, samples=16)
    assert names(frames) == ["QPSK"] * 2 + ["FM"] * 2 + ["QPSK"] * 2
    np.testing.assert_array_equal(frames.samples.flatten(), x[np.r_[3:35, 100:132, 148:180]])
    assert frames.bursts.tolist() == [0, 0, 1, 1, 2, 2]
    assert all(words in " ".join(frames.origin.notes) for words in ("several labels", "outside", "shorter"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"annotations": [(0, 2**40, "a")]}, "truncated"),
        ({"captures": [{"header_bytes": 2**40}]}, "shorter than its header"),
        ({"num_channels": 2**40}, "channels"),
        ({"datatype": "complex"}, "core:datatype"),
        ({"sha512": "0" * 128}, "sha512"),
    ],
)
def test_metadata_that_does_not_fit_the_samples(tmp_path, fields, message):
    with pytest.raises(fp.InputError, match=message):
        fp.load(write_pair(tmp_path / "one", noise(1, 256).numpy().tobytes(), **fields))


@pytest.mark.parametrize(("suffix", "mode"), [(".sigmf", "w"), (".sigmf.gz", "w:gz")])
def test_each_recording_in_an_archive_keeps_its_own_samples(tmp_path, suffix, mode):
    x = noise(2, 32)
    for name, row in zip("ab", x, strict=True):
        write_pair(tmp_path / name, row.numpy().tobytes(), annotations=[(0, 32, name)])
    with tarfile.open(tmp_path / f"both{suffix}", mode) as tar:
        for name in ("b.sigmf-data", "a.sigmf-meta", "a.sigmf-data", "b.sigmf-meta"):
            tar.add(tmp_path / name, f"{name[0]}/{name}")
    frames = fp.load(tmp_path / f"both{suffix}")
    assert (names(frames), frames.samples.equal(x)) == (["a", "b"], True)


@given(st.sampled_from([".sigmf-meta", ".sigmf", ".npz"]), st.integers(2, 9), st.integers(3, 300))
def test_saved_frames_come_back_and_are_valid(folder, suffix, count, samples):
    frames = fp.Frames(noise(count, samples), np.arange(count) % 2, ["=1+1", "日本"], snr_db=np.arange(count) - 2.5)
    fp.save(path := folder / f"saved{suffix}", frames)
    assert fp.load(path).digest() == frames.digest()
    if suffix != ".npz":
        (recording := sigmf.fromfile(path)).validate()
        np.testing.assert_array_equal(recording.read_samples(), frames.samples.flatten())


@pytest.mark.parametrize("suffix", [".sigmf", ".npz"])
@pytest.mark.parametrize("labels", [None, [0, 0, 0, 1, 1, 0]])
def test_saved_frames_keep_their_bursts_and_noise_power(tmp_path, suffix, labels):
    frames = fp.Frames(noise(6), labels, noise_power=np.arange(1, 7), bursts=[0, 0, 1, 2, 2, 0])
    fp.save(path := tmp_path / f"saved{suffix}", frames)
    assert (fp.load(path).bursts.tolist(), fp.load(path).noise_power.tolist()) == (
        [0, 0, 1, 2, 2, 0],
        [1, 2, 3, 4, 5, 6],
    )


def qpsk(count, seed=0):
    return 1j ** np.random.default_rng(seed).integers(4, size=count)


def keyed(path, level_db, offset=0):
    """Bursts in frames 20 to 29, 60 to 69, and so on, of 400 frames of 128 samples."""
    is_on = np.arange(400) % 40 // 10 == 2
    x = noise(1, 400 * 128)[0].numpy() + offset + 10 ** (level_db / 20) * qpsk(400 * 128) * is_on.repeat(128)
    path.parent.mkdir(exist_ok=True)
    x.astype(np.complex64).tofile(path)
    return x.astype(np.complex64).reshape(400, 128)[is_on]


@pytest.mark.parametrize(("level_db", "offset"), [(6, 0), (40, 0), (10, 20j)])
def test_silence_is_left_out_and_counted(tmp_path, level_db, offset):
    bursts = keyed(tmp_path / "QPSK" / "one.cf32", level_db, offset)
    keyed(tmp_path / "Idle" / "one.cf32", level_db)
    frames = fp.load(tmp_path)
    assert len(frames.select(classes=["idle"])) == 400
    np.testing.assert_array_equal((kept := frames.select(classes=["QPSK"])).samples, bursts)
    assert (len(kept.bursts.unique()), frames.origin.notes) == (10, ("300 of 800 frames were left out as silence.",))


@pytest.mark.parametrize(
    "gains", [noise(400, 1).abs().numpy(), np.where(np.arange(400) < 200, 1, 4)[:, None]], ids=["fading", "a step"]
)
def test_a_signal_that_is_only_weaker_is_not_silence(tmp_path, gains):
    (gains * qpsk(400 * 128).reshape(400, 128)).astype(np.complex64).tofile(tmp_path / "one.cf32")
    assert len(fp.load(tmp_path)) == 400


def test_a_split_keeps_the_channels_of_one_moment_together(tmp_path):
    noise(1, 3200).numpy().repeat(2).tofile(tmp_path / "two.cf32")
    train, _, test, _ = split(fp.load(tmp_path, samples=32, dtype="cf32:channels=2"))
    assert not set(train.samples[:, 0].tolist()) & set(test.samples[:, 0].tolist())


def test_folders_given_one_by_one_name_their_classes(tmp_path):
    for name in ("wifi/a", "wifi/b", "lora/a", "lora/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        noise(1, 128).numpy().tofile(tmp_path / f"{name}.cfile")
    assert names(fp.load(tmp_path / "wifi", tmp_path / "lora")) == ["wifi", "wifi", "lora", "lora"]


def test_a_huge_recording_is_sampled_from_end_to_end_in_little_memory(tmp_path):
    with (tmp_path / "huge.cf32").open("wb") as file:  # sparse: only its two ends are on disk
        file.write(np.full(2**15, 1, np.complex64).tobytes())
        file.seek(20 * 2**30 - 2**18)
        file.write(np.full(2**15, 1j, np.complex64).tobytes())
    tracemalloc.start()
    frames = fp.load(tmp_path / "huge.cf32")
    found = sample_evenly(frames, 100, seed=0).samples[:, 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (frames.origin.facts["samples"], found.equal(torch.tensor([1] * 50 + [1j] * 50))) == (20 * 2**27, True)
    assert peak < 2**28


# Sample counts, and the frames that hold messages, are from each folder's SOURCE.txt.
@pytest.mark.parametrize(
    ("pattern", "dtype", "samples", "frames"),
    [
        ("wav-iq-kiwisdr/*.wav", None, 351_744, None),
        ("raw-urh/homematic.complex32s", None, 117_396, None),
        ("raw-urh/fsk.complex", None, 67_912, 17_742 / 128),
        ("raw-urh/enocean.complex", None, 49_100, 3 * 3330 / 128),
        ("raw-cu8-adsb/modes1.bin", "cu8", 356_868, None),
        ("raw-cs16-wifi/dot11a*", "cs16", 21_440, 0.91 * 21_440 / 128),
        ("sigmf-logo/*-data", None, 288_000, None),
        ("sigmf-offair/dmr_tier3*-meta", None, 110_400, 110_400 / 128),
    ],
)
def test_the_public_recordings(public_data, pattern, dtype, samples, frames):
    facts = fp.inspect(next(public_data.glob(pattern)), dtype=dtype)
    assert facts["samples"] == samples
    assert frames is None or facts["frames"] == pytest.approx(frames, rel=0.05)
