import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from study_cells import crash, draw, length, rewrite, total

from fadeproof.core.errors import InputError
from fadeproof.report.figures import new_figure
from fadeproof.report.sections import Section
from fadeproof.studies import cells
from fadeproof.studies.cache import checked
from fadeproof.studies.cells import cell
from fadeproof.studies.claims import Claim, over_seeds
from fadeproof.studies.files import File
from fadeproof.studies.reproduction import Findings, Paper, Request, carry_out
from fadeproof.studies.runner import Runner
from fadeproof.studies.values import unpack


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path / "cache", workers=0)


def test_a_shared_cell_runs_once_and_never_again(runner, tmp_path):
    log = tmp_path / "log"
    shared = [cell(name, total, parts=[1, 2], log=str(log)) for name in "ab"]
    ends = [cell("end", total, parts=[one, 10 * k]) for k, one in enumerate(shared)]
    for cached in (0, 3):
        done = runner.run(ends)
        assert [done[end] for end in ends] == [3, 13]
        assert (log.read_text(), done.record()["cached"]) == ("ran\n", cached)


def test_a_damaged_value_is_computed_again(runner):
    one = cell("one", total, parts=[1, 2])
    runner.run([one])
    (path,) = runner.cache.iterdir()
    path.write_bytes(path.read_bytes().replace(b'"value": 3', b'"value": 4'))
    done = runner.run([one])
    assert (done[one], done.cached) == (3, set())


def test_a_stored_value_opens():
    value = unpack(checked((Path(__file__).parents[1] / "stored" / "value-1.cell").read_bytes()))["value"]
    assert (value["text"], value["bytes"], value["list"]) == ("é", b"\0", [1, None, math.inf])
    assert torch.equal(value["tensor"], torch.tensor([1 + 2j]))
    assert np.array_equal(value["array"], [[True, False]])


def test_keys_follow_the_code_and_the_content_of_files(tmp_path, monkeypatch):
    script, helper = tmp_path / "mine.py", tmp_path / "helper.py"
    script.write_text("def attack():\n    from helper import GAIN\n")
    helper.write_text("GAIN = 1")

    def key():
        return cell("own", length, file=File(script)).key

    first = key()
    script.touch()
    (tmp_path / "unrelated.py").write_text("x = 1")
    assert key() == first
    helper.write_text("GAIN = 22")
    second = key()
    monkeypatch.setattr(cells, "code_digest", lambda: "0.2.0")
    assert len({first, second, key()}) == 3


@pytest.mark.parametrize(
    ("given", "edited"),
    [("a.sigmf-meta", "a.sigmf-data"), ("a.sigmf-data", "a.sigmf-meta"), ("x.csv", "labels.csv"), (".", "in/b.npy")],
)
def test_files_that_are_read_along_count_as_content(tmp_path, given, edited):
    (tmp_path / "in").mkdir()
    for name in (given, edited):
        if name != ".":
            (tmp_path / name).write_text('{"global": {}, "captures": [], "annotations": []}')
    before = File(tmp_path / given).digest
    (tmp_path / edited).write_text('{"global": {}, "captures": [], "annotations": [] }')
    assert File(tmp_path / given).digest != before


def test_a_file_edited_during_a_cell_leaves_no_value(runner, tmp_path):
    (path := tmp_path / "model.txt").write_text("old")
    done = runner.run([cell("edit", rewrite, file=File(path))])
    assert "not what it was" in next(iter(done.failures.values()))
    assert not done.seconds


def test_an_error_or_a_crash_loses_only_what_needs_it(runner, tmp_path):
    dead, wrong, fine = cell("dead", crash), cell("wrong", total, parts=["a"]), cell("fine", draw, count=3)
    after = cell("after", total, parts=[dead])
    done = Runner(tmp_path / "other", workers=1).run([after, wrong, fine])
    assert "status 7" in done.failures[dead]
    assert "TypeError" in done.failures[wrong]
    assert done.failures[after] == "it needs dead, which failed."
    assert done[fine]["threads"] == 1
    assert torch.equal(done[fine]["numbers"], runner.run([fine])[fine]["numbers"])


def test_the_interval_over_seeds_is_students():
    values = [1.0, 2.5, 2.0, 4.0]
    assert over_seeds(values)[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


@pytest.mark.parametrize(
    ("values", "test", "verdict"),
    [
        ([4, 5, 6], {"above": 0}, "holds"),  # 5 ± 2.48
        ([4, 5, 6], {"above": 3}, "undecided"),
        ([4, 5, 6], {"above": 7}, "undecided"),
        ([4, 5, 6], {"above": 8}, "fails"),
        ([4, 5, 6], {"above": -2, "below": 2}, "fails"),
        ([-1, 0, 1], {"above": -2, "below": 2}, "undecided"),
        ([-1, 0, 1], {"above": -3, "below": 3}, "holds"),
        ([0, 0, 0], {"above": 0}, "undecided"),
        ([1, 1, 1], {"above": 0, "resolution": 2}, "undecided"),
        ([1, 1, math.inf], {"above": 0}, "undecided"),
        ([1, 1, math.nan], {"below": 0}, "undecided"),
    ],
)
def test_a_claim_is_decided_only_by_an_interval_wholly_on_one_side(values, test, verdict):
    record = Claim("claim", "paper", "statistic", lambda done: values, **test).judged(None)
    assert record["verdict"] == verdict
    json.dumps(record, allow_nan=False)


def test_two_seeds_decide_nothing():
    with pytest.raises(ValueError, match="needs 3 seeds"):
        Claim("claim", "paper", "statistic", lambda done: [1, 1.1], above=0).judged(None)


def test_a_reproduction_writes_its_page_claims_and_rows(runner, tmp_path, open_page):
    runs = [cell(f"seed {seed}", total, parts=[seed, 4]) for seed in range(3)]

    def present(done):
        figure = new_figure()
        figure.subplots().plot([done[run] for run in runs])
        rows = [{"name": "=1+1", "value": np.float32(2)}, {"value": math.inf, "more": 1}]
        return Findings([Section("<b>Sums</b>", figure=figure, name="sums")], rows)

    claim = Claim("Sums are large", "they are", "the sum", lambda done: [done[run] for run in runs], above=8)
    carry_out("sums", Paper("Sums", "", runs, [claim], present), Request(), runner).save(out := tmp_path / "out")
    (record,) = json.loads((out / "results.json").read_text())["claims"]
    assert (record["measured"], record["verdict"]) == ("5 (2.52 to 7.48)", "fails")
    rows = list(csv.reader((out / "results.csv").read_text().splitlines()))
    assert rows == [["name", "value", "more"], ["'=1+1", "2.0", ""], ["", "", "1"]]
    page = open_page(out / "report.html")
    assert "fails" in page.inner_text("#claims-table")
    assert "<b>Sums</b>" in page.inner_text("body")
    with pytest.raises(InputError, match=r"wrong: TypeError.*other 3 are kept"):
        carry_out("sums", Paper("", "", [cell("wrong", total, parts=["a"]), *runs], [], present), Request(), runner)
