import csv
import json
import shlex

import numpy as np
import pytest

import fadeproof as fp
from fadeproof.ofdm import link

PLUGIN = """
import numpy as np

def mean(received):
    return np.repeat(received.at_pilots.numpy().mean(1, keepdims=True), received.grid.used, 1)

def vandal(received):
    return received.symbols.zero_()

def short(received):
    return received.at_pilots

def broken(received):
    return received.symbols / 0
"""


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    return tmp_path / "mine.py"


def test_the_command_writes_figures_csv_json_and_a_page_that_repeats_it(cli, open_page, tmp_path):
    cli("estimate", "--snr", "-5:15:10", "--frames", 100, "--seed", 3, "--out", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["format"], results["provenance"]["seed"]) == (1, 3)
    assert [curve["estimator"] for curve in results["curves"]] == list(fp.ofdm.ESTIMATORS)
    assert {"figures/nmse.png", "figures/ber.pdf"} <= set(results["files"])
    rows = iter(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    for curve in results["curves"]:
        assert curve["snr_db"] == [-5, 5, 15]
        for k, row in zip(range(3), rows, strict=False):
            for name in ("nmse", "ber"):
                assert curve[f"{name}_low"][k] <= float(row[name]) == curve[name][k] <= curve[f"{name}_high"][k]
    page = open_page(tmp_path / "report.html")
    assert "data-aided has the lowest error" in " ".join(page.inner_text(".lead").split())
    cli(*shlex.split(page.inner_text("#command"))[1:])
    again = json.loads((tmp_path / "results.json").read_text())
    assert [curve["nmse"] for curve in again["curves"]] == [curve["nmse"] for curve in results["curves"]]


def test_a_users_estimator_plugs_in(plugin):
    (curve,) = fp.estimate(f"{plugin}:mean", "flat", snr_db=0, frames=4000).curves
    assert curve.nmse[0] == pytest.approx(1 / 32, rel=0.08)  # the mean of 32 pilots


def test_draws_are_the_same_whatever_the_other_estimators_snrs_and_batch(plugin, monkeypatch):
    alone = fp.estimate("omp", snr_db=10, frames=50)["omp"]
    monkeypatch.setattr(link, "_VALUES_AT_ONCE", 7 * 256)
    among = fp.estimate([f"{plugin}:vandal", "omp"], snr_db=[0, 10], frames=50)["omp"]
    assert (among.nmse[1], among.ber[1]) == pytest.approx((alone.nmse[0], alone.ber[0]), rel=1e-5)


def test_intervals_cover_the_truth():
    # One Rayleigh gain a frame: errors come in bursts, and at 30 dB some runs have none.
    settings = {"snr_db": [10, 30], "frames": 150, "subcarriers": 16, "pilots": 4}
    runs = [fp.estimate("dft,perfect", "flat", seed=seed, **settings) for seed in range(100)]
    snr = np.array([10, 1000])  # the truths: the mean of four pilots, and QPSK in Rayleigh fading
    for name, measure, truth in (
        ("dft", "nmse", 1 / (4 * snr)),
        ("perfect", "ber", (1 - np.sqrt(snr / (2 + snr))) / 2),
    ):
        low, high = (np.array([getattr(run[name], f"{measure}_{end}") for run in runs]) for end in ("low", "high"))
        assert (((low <= truth) & (truth <= high)).mean(0) >= 0.88).all()
        assert np.median(high[:, 0] / low[:, 0]) < 3


def test_one_frame_no_errors_and_odd_names_are_reported_as_they_are(open_page, tmp_path):
    name = "=<script>$x$"
    result = fp.estimate({name: "dft", "_": "perfect"}, "none", snr_db=40, frames=1)
    assert (result[name].ber, result[name].ber_high) == ([0], None)
    result.save(tmp_path)
    assert name in open_page(tmp_path / "report.html").inner_text(".lead")
    assert f"'{name}," in (tmp_path / "results.csv").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--estimator", "lmse"], "Did you mean 'lmmse'"),
        (["--estimator", "{plugin}:short"], "returned shape (5, 32), not (5, 256)"),
        (["--estimator", "{plugin}:broken"], "NaN or infinity"),
        (["--channel", "tdl-c"], "needs a delay spread"),
        (["--channel", "absent.npy"], "absent.npy: there is no such file"),
        (["--channel", "flat", "--taps", "3"], "multipath channel alone"),
        (["--taps", "4", "--sparsity", "5"], "active <= taps"),
        (["--guard", "x"], "--guard x"),
        (["--snr", "200"], "from -80 to 80"),
        (["--frames", "0"], "frames must be"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(cli, plugin, tmp_path, words, message):
    (tmp_path / "results.json").write_text(earlier := '{"format": 1, "files": []}')
    words = [word.format(plugin=plugin) for word in words]
    output = cli("estimate", "--frames", 5, *words, "--out", tmp_path, status=2).output
    assert message in output
    assert output.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.py", "results.json"]
    assert (tmp_path / "results.json").read_text() == earlier
