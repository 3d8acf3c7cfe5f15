"""The reproduction of the surrogate paper: its geometry, its tests on curves whose truth is known, and a small run."""

import numpy as np
import pytest

import fadeproof as fp
from fadeproof.studies.papers import surrogate
from fadeproof.studies.papers.surrogate.experiment import PLACES, PNR_DB, Reading, Size
from fadeproof.studies.reproduction import Request, carry_out
from fadeproof.studies.runner import Runner

TINY = Size(seeds=3, frames=40, training_frames=2048, epochs=4, readings=(Reading(10, 8),))
PNR = np.array(PNR_DB)


def as_the_paper_draws_them():
    def hump(height, at_db=-10):
        return height * np.exp(-(((PNR - at_db) / 6) ** 2))

    curves = {f"A{k} mrpp-full": hump(0.4, at_db) for k, at_db in zip((1, 2, 3, 4), (-10, 0, 2, 6), strict=True)}
    curves |= {f"A{k} mrpp-full": hump(height) for k, height in zip((5, 6, 7), (0.3, 0.25, 0.2), strict=True)}
    curves |= {"A1 mrpp-white-box": 0.6 * (PNR > -10), "A1 mrpp-full depth 3": hump(0.405)}
    curves |= {f"{place} mrpp-least": 0.15 * (PNR > -10) for place in ("A1", "A5")}
    return curves | {f"A{k} overheard-{rule}": hump(0.05, -20) for k in (1, 5) for rule in ("full", "least")}


def verdicts(curves):
    paper = surrogate.plan(Request())
    return [claim.judged({cell: {"curves": curves} for cell in paper.cells})["verdict"] for claim in paper.claims]


def test_the_papers_own_shapes_pass_every_test():
    assert set(verdicts(as_the_paper_draws_them())) == {"holds"}


def test_the_opposite_shapes_fail_every_test():
    curves = {name: 1 - curve for name, curve in as_the_paper_draws_them().items()}
    heights = {"A1": 0.1, "A2": 0.1, "A3": 0.1, "A5": 0.2, "A7": 0.3}
    curves |= {f"{place} mrpp-full": height * (PNR == 30) for place, height in heights.items()}
    curves |= {"A4 mrpp-full": 0.1 * (PNR == 0), "A1 mrpp-white-box": 0.05 * (PNR == 30)}
    curves |= {f"{place} mrpp-least": 0.5 * (PNR > 0) for place in ("A1", "A5")}
    assert set(verdicts(curves)) == {"fails"}


def test_every_place_can_be_built():
    """Each pair of distances closes a triangle with the emitter and the sensor, 1 apart."""
    for to_emitter, to_sensor in PLACES.values():
        assert abs(to_emitter - to_sensor) <= 1 <= to_emitter + to_sensor


def test_a_small_run_draws_the_figures_and_judges_the_claims(tmp_path, open_page):
    report = carry_out("surrogate", surrogate.plan(Request(), TINY), Request(), Runner(tmp_path / "cache", workers=0))
    report.save(tmp_path)
    page = open_page(tmp_path / "report.html")
    assert all(page.locator(f"#figure-{number}").count() for number in (5, 6, 7, 8))
    assert page.locator("#claims-table tbody tr").count() == len(report.record["claims"]) == 17
    later = [claim["setting"] for claim in report.record["claims"] if claim["added_later"]]
    assert page.inner_text("#claims-table").count("†") == len(later) == 4
    assert all(setting.startswith("at A5, overheard") for setting in later)
    assert "Each test was fixed" not in page.inner_text("body")

    def curve(name):
        return {row["pnr_db"]: row["success"] for row in report.record["rows"] if row["curve"] == name}

    # A2 is twice as far from the sensor as A1, which on the amplitude costs 16.3 dB.
    near, far = curve("A1 mrpp-full"), curve("A2 mrpp-full")
    assert [far[db + 16] for db in range(-40, 15, 2)] == pytest.approx([near[db] for db in range(-40, 15, 2)], abs=0.04)
    assert 0 < max(near.values()) < 0.5 < curve("A1 cancel")[10]


def test_data_is_refused():
    with pytest.raises(fp.InputError, match="Leave DATA out"):
        surrogate.plan(Request(data=("frames.npz",)))
