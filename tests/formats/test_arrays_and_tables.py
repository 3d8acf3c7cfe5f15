"""HDF5, MATLAB and CSV files, as h5py, scipy, MATLAB and spreadsheets write them."""

from contextlib import suppress

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import fadeproof as fp

from toys import noise, rails

X = noise(6, 16).numpy()
NAMES = ["QPSK", "FM", "QPSK", "8PSK", "FM", "FM"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("arrays")


def names(frames):
    return [frames.classes[label] for label in frames.labels]


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = np.array(values, "S") if np.asarray(values).dtype.kind == "U" else values


WRITERS = {".h5": write_hdf5, ".mat": savemat, ".npz": lambda path, arrays: np.savez(path, **arrays)}
LAYOUTS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: np.stack([x.real, x.imag], 1),
    lambda x: np.stack([x.real.T, x.imag.T], 1),
]


@given(
    st.sampled_from(list(WRITERS)),
    st.sampled_from(LAYOUTS),
    st.sampled_from([("X", "Y", "Z"), ("iq_data", "Labels", "SNR_dB"), ("capture", "modulation", "snrs")]),
    st.integers(3, 9),
    st.integers(10, 40),
)
def test_named_arrays_in_any_container_and_layout(folder, suffix, layout, keys, count, samples):
    x, labels = noise(count, samples).numpy(), (NAMES * 2)[:count]
    WRITERS[suffix](
        path := folder / f"set{suffix}", dict(zip(keys, (layout(x), labels, np.arange(count)), strict=True))
    )
    frames = fp.load(path)[[2, 0, 1]]
    assert (names(frames), frames.snr_db.tolist()) == (["QPSK", "QPSK", "FM"], [2, 0, 1])
    np.testing.assert_array_equal(frames.samples, x[[2, 0, 1]])


def test_arrays_in_doubt_must_be_named(cli, tmp_path):
    write_hdf5(path := tmp_path / "set.h5", {"train/x": X[:2], "test/x": X, "test/kind": NAMES})
    assert "--arrays" in cli("inspect", path, status=2).stderr
    assert "8PSK" in cli("inspect", path, "--arrays", "x=test/x,y=/test/kind").stdout


def test_an_array_for_each_class(tmp_path):
    write_hdf5(tmp_path / "set.h5", {"16QAM": X[:2], "noise": rails(noise(3, 16))})
    assert names(fp.load(tmp_path / "set.h5")) == ["16QAM"] * 2 + ["noise"] * 3


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("arrays", [{"rx": X.reshape(-1, 1), "fs": 1e6}, {"I": X.real.ravel(), "Q": X.imag.ravel()}])
def test_one_long_array_is_a_recording(tmp_path, suffix, arrays):
    WRITERS[suffix](tmp_path / f"capture{suffix}", arrays)
    np.testing.assert_array_equal(fp.load(tmp_path / f"capture{suffix}", samples=16).samples, X)


def test_a_matlab_struct_with_a_cell_of_names_and_labels_from_one(tmp_path):
    savemat(
        tmp_path / "set.mat",
        {"s": {"frames": X.T, "labels": [1, 2, 1, 3, 2, 2], "classes": np.array(["QPSK", "FM", "8PSK"], object)}},
    )
    frames = fp.load(tmp_path / "set.mat")
    assert names(frames) == NAMES
    np.testing.assert_array_equal(frames.samples, X)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_labels_count_from_one_place_in_all_the_files_of_a_set(tmp_path, suffix, first, order):
    classes = ["QPSK", "FM", "8PSK"]
    for place, label in enumerate(order):
        WRITERS[suffix](tmp_path / f"part{place}{suffix}", {"X": X, "y": [first + label] * 6, "classes": classes})
    assert names(fp.load(tmp_path))[::6] == [classes[label] for label in order]


@pytest.mark.parametrize("texts", [{"mods": ["QPSK", "FM", "8PSK"]}, {"modulation": NAMES}])
@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_numbered_labels_take_the_names_beside_them(tmp_path, suffix, texts):
    WRITERS[suffix](path := tmp_path / f"set{suffix}", {"X": X, "labels": [0, 1, 0, 2, 1, 1]} | texts)
    assert names(fp.load(path)) == NAMES
    assert names(fp.load(path, arrays={"y": "labels"})) == list("010211")


def test_names_that_do_not_go_with_the_labels_are_not_theirs(tmp_path):
    np.savez(tmp_path / "set.npz", X=X, y=[0, 0, 0, 1, 1, 1], modulation=NAMES)
    assert names(fp.load(tmp_path / "set.npz")) == list("000111")


@pytest.mark.parametrize(("holder", "name"), [("/", "classes"), ("/", "Class_Names"), ("Y", "classes")])
def test_class_names_in_an_hdf5_attribute(tmp_path, holder, name):
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file["X"], file["Y"] = X, [0, 1, 0, 2, 1, 1]
        file[holder].attrs[name] = ["QPSK", "FM", "8PSK"]
    assert names(fp.load(tmp_path / "set.h5")) == NAMES


def test_unsigned_rails_are_centred(tmp_path):
    np.savez(tmp_path / "set.npz", I=np.full((3, 4), 153, np.uint8), Q=np.zeros((3, 4), np.uint8))
    assert fp.load(tmp_path / "set.npz").samples[0, 0] == 25.5 - 127.5j


def test_a_range_of_snrs_includes_ends_that_were_stored_as_float32():
    assert len(fp.Frames(X, snr_db=np.float32([0.1, 0.2, 0.3, 0.7, 0.8, 0.9])).select(snr_db=(0.3, 0.7))) == 2


@pytest.mark.parametrize("folders", [("0", "10"), ("snr_-4", "SNR_6dB")])
def test_folders_named_for_snrs_are_not_classes(tmp_path, folders):
    for folder in folders:
        (tmp_path / folder).mkdir()
        for name in ("FM", "QPSK"):
            np.save(tmp_path / folder / f"{name}.npy", X)
    assert names(fp.load(tmp_path))[::6] == ["FM", "QPSK"] * 2


def test_matlab_7_3(tmp_path):
    # As MathWorks lays it out: axes reversed, complex as a record, text as UTF-16, and cells as references.
    with h5py.File(tmp_path / "set.mat", "w", userblock_size=512) as file:
        file["data"] = np.ascontiguousarray(X.T).view([("real", "f4"), ("imag", "f4")])
        for k, name in enumerate(NAMES):
            file[f"#refs#/{k}"] = np.frombuffer(name.encode("utf-16-le"), "u2")[:, None]
            file[f"#refs#/{k}"].attrs["MATLAB_class"] = np.bytes_("char")
        cells = file.create_dataset("labels", (1, 6), h5py.ref_dtype)
        cells[0], cells.attrs["MATLAB_class"] = [file[f"#refs#/{k}"].ref for k in range(6)], np.bytes_("cell")
    frames = fp.load(tmp_path / "set.mat")
    assert names(frames) == NAMES
    np.testing.assert_array_equal(frames[[4, 1]].samples, X[[4, 1]])


@pytest.mark.parametrize("shape", [(2**27, 1024, 2), (4, 2**36, 2), (2**37, 2)])
def test_a_header_that_claims_a_terabyte(tmp_path, shape):
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file.create_dataset("X", shape, np.float32, chunks=True)[(0,) * len(shape)] = 1
    with (tmp_path / "set.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    for name in ("set.h5", "set.npy"):
        with pytest.raises(fp.InputError, match=name):
            fp.load(tmp_path / name)


def table(x=X, cell="{:.9g}{:+.9g}i", separator=","):
    return [separator.join(cell.format(value.real, value.imag) for value in row) for row in x.astype(complex)]


@given(
    st.sampled_from(["{:.9g}{:+.9g}i", "({:.9e}{:+.9e}j)", '"{:.9g} {:+.9g}I"', " {:.9E} + {:.9E}i"]),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from([[], ["Captures, 2024", ""], ["\ufeffsep=;"], [",".join(map(str, range(16)))]]),
    st.booleans(),
)
def test_hisarmod_files_as_people_save_them(folder, cell, separator, newline, above, decimal_comma):
    rows = [row.replace(".", ",") if decimal_comma and separator != "," else row for row in table(X, cell, separator)]
    (own := folder / "hisar").mkdir(exist_ok=True)
    (own / "train_data.csv").write_bytes(newline.join([*above, *rows, separator * 15]).encode())
    (own / "Train_Labels.csv").write_bytes(
        newline.join(["Label"] * len(above[:1]) + ["10", "44", "10", "20", "44", "44"]).encode()
    )
    (own / "train_snr.csv").write_bytes(newline.join(map(str, range(-20, -8, 2))).encode())
    frames = fp.load(own)
    assert (names(frames), frames.snr_db.tolist()) == (NAMES, list(range(-20, -8, 2)))
    np.testing.assert_array_equal(frames.samples, X)


def test_labels_in_a_named_column_after_an_index(tmp_path):
    rows = [f"{k},{row},{name},{k}" for k, (row, name) in enumerate(zip(table(), NAMES, strict=True))]
    (tmp_path / "set.csv").write_text(
        "\n".join([",".join(["", *map(str, range(16)), "Label", "SNR (dB)"]), "," * 18 + "dB", *rows])
    )
    frames = fp.load(tmp_path / "set.csv")
    assert (names(frames), frames.snr_db.tolist()) == (NAMES, list(range(6)))
    np.testing.assert_array_equal(frames.samples, X)


@pytest.mark.parametrize(
    "files",
    [
        {"labels": ("label,snr", "{name},{snr}")},
        {"snr": ("SNR (dB);id;Modulation type", "{comma};7;{name}")},
        {"labels": ("label,modulation", "{k},{name}"), "snr": ("snr", "{k},{snr}")},
        {"labels": ("label", "{name}"), "snr": ("2024-05-01", "{snr},")},
        {"labels": ("", "{k},{name}"), "snr": ("snr", "{comma}")},
        {"labels": ("label,snr", "{name},99"), "snr": (",0", "{k},{snr}")},
    ],
)
def test_the_columns_of_a_file_beside_are_found_by_their_headings(tmp_path, files):
    (tmp_path / "data.csv").write_text("\n".join(table()))
    snr_db = [10.5, -2.5, 0, 4.25, 6, 6]
    for stem, (header, row) in files.items():
        cells = [
            {"k": k, "name": NAMES[k], "snr": db, "comma": str(db).replace(".", ",")} for k, db in enumerate(snr_db)
        ]
        (tmp_path / f"{stem}.csv").write_text("\n".join([header, *map(row.format_map, cells)]))
    frames = fp.load(tmp_path)
    assert (names(frames), frames.snr_db.tolist()) == (NAMES, snr_db)


def test_a_sample_on_each_row_with_its_frame_label_and_snr(tmp_path):
    rows = [f"{k},{x.real},{x.imag},{NAMES[k]},{k // 3}" for k in range(6) for x in X[k].tolist()]
    rows[0] = rows[0].lower()
    (tmp_path / "BPSK.csv").write_text("\n".join(["Frame,I,Q,Label,SNR", *rows]))
    frames = fp.load(tmp_path / "BPSK.csv")
    assert (names(frames), frames.snr_db.tolist()) == (NAMES, [0, 0, 0, 1, 1, 1])
    np.testing.assert_array_equal(frames.samples, X)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{0:.9g},{1:.9g}"),
        ("0,1", "{0:.9g},{1:.9g}"),
        ("time;Q;I", "0;{1:.9g};{0:.9g}"),
        ("amp_i,amp_q", "{0:.9g},{1:.9g}"),
        ("I,Q,snr", "{0:.9g},{1:.9g},{0:.3f}"),
        ("Im,Re", "{1:.9g},{0:.9g}"),
        ("Q (V),I [V]", "{1:.9g},{0:.9g}"),
    ],
)
def test_a_sample_on_each_row(tmp_path, header, row):
    (tmp_path / "capture.csv").write_text("\n".join([header, *table(X.reshape(-1, 1), row)]))
    np.testing.assert_array_equal(fp.load(tmp_path / "capture.csv", samples=16).samples, X)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([*table()[:5], ",".join(table()[5].split(",")[:5])], None, "line 6 has 5 values"),
        ([*table()[:5], table()[5][:-9]], None, "line 6"),
        (["n/a," + table()[0].partition(",")[2], *table()[1:]], None, "line 1 has 'n/a'"),
        (table()[:5], "0 1 0 1 0 1", "6 values, but data.csv has 5"),
        (table()[:5], " ".join(NAMES), "6 values, but data.csv has 5"),
        (table()[:2], "0.0e+00 1.0e+00 2.0e+00", "3 values, but data.csv has 2"),
        (table()[:3], "1,0,0 0,1,0 0,0,1", "3 columns"),
        (table()[:3], "10,5 -2,5 4,25", "decimal commas"),
        (table(cell="{},{}"), None, "which are I and which Q"),
        ([f"3,{row}" for row in table()], None, "column 1"),
        (["I,Q", "n/a,0.5", "1,2", "3,4"], None, "line 2 has 'n/a'"),
        (["I,Q", "(0.5),1", "1,2", "3,4"], None, r"line 2 has '\(0.5\)'"),
        (
            ["label," + ",".join("abcdefghijklmnop"), '"two', *(f'lines",{row}' for row in table()[:1])],
            None,
            "inside quotes",
        ),
        (["only", "words"], None, "no row of numbers"),
    ],
)
def test_a_table_in_doubt_names_the_cause(tmp_path, rows, labels, message):
    (tmp_path / "data.csv").write_text("\n".join(rows))
    if labels:
        (tmp_path / "labels.csv").write_text(labels.replace(" ", "\n"))
    with pytest.raises(fp.InputError, match=message):
        fp.load(tmp_path / "data.csv").audible()


@given(st.integers(0, 2000), st.text(max_size=4))
def test_a_damaged_table_gives_a_message_or_keeps_its_other_rows(folder, place, text):
    whole = "\n".join(table())
    (folder / "damaged.csv").write_text(whole[:place] + text + whole[place + 1 :], encoding="utf-8")
    with suppress(fp.InputError):
        found = fp.load(folder / "damaged.csv").samples.numpy()
        assert (found.shape, (found == X).all(1).sum() >= 5) == (X.shape, True)


def test_inspect_points_out_overlap_and_power_that_gives_the_class_away(tmp_path):
    tone = np.exp(2j * np.pi * (0.25 + 1 / 128) * np.arange(32 * 401)) + noise(1, 32 * 401)[0].numpy()
    np.save(tmp_path / "FM.npy", np.lib.stride_tricks.sliding_window_view(tone, 64)[::32])
    np.save(tmp_path / "QPSK.npy", 10 * tone[: 64 * 200].reshape(-1, 64))
    facts = fp.inspect(tmp_path)
    assert (facts["overlapping_neighbours"], facts["accuracy_from_power"], len(facts["notes"])) == (1, 1, 2)
    assert np.argmax(facts["spectrum_db"]) == 24  # +1/4 of the sample rate, in 32 bins from −1/2
    assert facts["per_class"]["QPSK"]["median_power"] == pytest.approx(200, rel=0.05)
    fp.save(tmp_path / "fair.npz", fp.Frames(noise(400), np.arange(400) % 4))
    assert fp.inspect(tmp_path / "fair.npz")["notes"] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("I,Q\n1,2\n#DIV/0!,4\n5,6\n", "line 3 has '#DIV/0!'"),  # not a comment
        ("Time (ms),Voltage\n0,2\n1,4\n", "which are I and which Q"),
        ("Magnitude,Phase\n3,2\n1,4\n", "which are I and which Q"),
        ("time,I\n0,2\n1,4\n", "which are I and which Q"),
        ("Time (s),I,Q\n0,2,\n1,4,\n", "which are I and which Q"),
        ('I,Q\n668,"1,225"\n"-2,031",17\n', "1,225 may be thousands"),
        ("I;Q\n668;1.225\n-2.031;17\n", "1.225 may be thousands"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, cause):
    (tmp_path / "capture.csv").write_text(text)
    with pytest.raises(fp.InputError, match=cause):
        fp.load(tmp_path / "capture.csv", samples=2)


def test_three_decimals_are_not_taken_for_thousands(tmp_path):
    (tmp_path / "capture.csv").write_text("# a comment\nI;Q\n12;1,225\n-0,031;17\n")
    assert fp.load(tmp_path / "capture.csv", samples=2).samples[0].tolist() == pytest.approx(
        [12 + 1.225j, -0.031 + 17j]
    )


def test_a_numpy_file_of_labels_is_told_from_one_of_samples(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", np.arange(6))
    with pytest.raises(fp.InputError, match=r"y\.npy: .* If these are labels"):
        fp.load(tmp_path)
