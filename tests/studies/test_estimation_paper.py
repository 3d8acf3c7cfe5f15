"""The reproduction of the estimation paper: its tests on curves whose truth is known, and a small run."""

import numpy as np
import pytest

from fadeproof.ofdm.learned import _problem
from fadeproof.studies.papers import estimation
from fadeproof.studies.papers.estimation.experiment import COUNT_FIXED, DEFAULT, PER_ACTIVE_TAP, SNR_DB, SWEEPS, Size
from fadeproof.studies.reproduction import Request, carry_out
from fadeproof.studies.runner import Runner

TINY = Size(seeds=3, frames=200, training_frames=64, epochs=1)
AT_0_DB = {"ls": 0, "dft": -1, "lmmse": -3, "omp": -8, "sdnet": -20, "sdrnet": -25}


def as_the_paper_tells_it(setup):
    """Errors in dB: SDNet minds every change of the link, and SDRNet hardly any."""
    sdnet = {8: 2.5, 16: 2, 32: 0, 64: 0.5, None: 3}[setup.pilots] + {128: -0.5, 256: 0, 384: 2}[setup.subcarriers]
    sdrnet = {8: 0.6, 16: 0.3, 32: 0, 64: -0.2, None: 0}[setup.pilots]
    more = {"sdnet": sdnet + {3: 0.3, 6: 0, 9: 2, 12: 3}[setup.active], "sdrnet": sdrnet + 0.3 * (setup.active == 3)}
    curves = {name: 10 ** ((level + more.get(name, 0) - np.array(SNR_DB)) / 10) for name, level in AT_0_DB.items()}
    return {"nmse": curves, "ber": curves, "ber_at_eb_n0": 1e-3}


def test_the_papers_own_account_passes_every_test():
    paper = estimation.plan(Request())
    done = {cell: list(map(as_the_paper_tells_it, cell.inputs["setups"])) for cell in paper.cells}
    others = {claim.setting for claim in paper.claims if claim.judged(done)["verdict"] != "holds"}
    assert others == {PER_ACTIVE_TAP}  # no curve is level under both measures
    assert all(claim.added_later == (claim.setting == PER_ACTIVE_TAP) for claim in paper.claims)


def test_an_error_that_grows_with_the_active_taps_is_level_per_tap():
    """At high SNR each active tap errs by the noise over the pilots, as it would for one who knew the taps."""
    paper = estimation.plan(Request())

    def genie(setup):
        return {"nmse": {"sdrnet": setup.active / 32 / 10 ** (np.array(SNR_DB) / 10)}}

    done = {cell: list(map(genie, cell.inputs["setups"])) for cell in paper.cells}
    whole, per_tap = (claim.judged(done) for claim in paper.claims if "level from 6" in claim.claim)
    assert (whole["mean"], per_tap["mean"]) == pytest.approx((3.01, 0), abs=0.001)
    assert (whole["verdict"], per_tap["verdict"]) == ("fails", "holds")


def test_networks_are_shared_only_between_links_that_pose_one_problem():
    for setup in SWEEPS[COUNT_FIXED].values():
        assert setup.trained_on == DEFAULT
        assert _problem(setup.link()) == _problem(DEFAULT.link())
    for name in (name for name in SWEEPS if name != COUNT_FIXED):
        assert all(setup.trained_on == setup for setup in SWEEPS[name].values())
    for interval, setup in (*SWEEPS[COUNT_FIXED].items(), *next(iter(SWEEPS.values())).items()):
        assert set(setup.link().grid.pilots.diff().tolist()) == {interval}


def test_a_small_run_meets_the_closed_forms(tmp_path, open_page, monkeypatch):
    monkeypatch.setattr("fadeproof.ofdm.training._VALIDATION_FRAMES", 64)
    report = carry_out("estimation", estimation.plan(Request(), TINY), Request(), Runner(tmp_path / "cache", workers=0))
    rows = {row["estimator"]: row for row in report.record["rows"] if row["snr_db"] == 10}
    assert rows["dft"]["nmse"] == pytest.approx(1 / 10, rel=0.08)
    assert rows["lmmse"]["nmse"] == pytest.approx(1 / 11, rel=0.08)
    # QPSK in Rayleigh fading (Proakis): (1 − sqrt(γ / (1 + γ))) / 2, with γ = Eb/N0 = 5.
    assert rows["perfect"]["ber"] == pytest.approx((1 - (5 / 6) ** 0.5) / 2, rel=0.1)
    assert {claim["verdict"] for claim in report.record["claims"] if "under 0.01" in claim["claim"]} == {"fails"}
    report.save(tmp_path)
    page = open_page(tmp_path / "report.html")
    assert all(page.locator(f"#figure-{number}").count() for number in range(7, 12))
