import csv
import json
import shlex
from pathlib import Path

import pytest
import torch

import fadeproof as fp
from fadeproof.formats.results import read_record

from toys import tones, trained_cnn

NAMES = ["<b>a</b>", "=1+1", r"$\bad{$", "d", "日本"]


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("certify"), tones(140)
    fp.save(folder / "frames.npz", fp.Frames(frames.samples, frames.labels, NAMES))
    torch.save(trained_cnn().state_dict(), folder / "net.pth")
    model = f"{Path(__file__).parents[1] / 'toys.py'}:small_cnn", "--weights", folder / "net.pth"
    return folder / "frames.npz", "--model", *model, "--classes", ",".join(NAMES), "--scale", "unit-power"


def test_the_report_brackets_the_truth_and_disowns_the_plain_model(cli, subject, open_page, tmp_path):
    printed = cli("certify", *subject, "--frames", 40, "--votes", 200, "--out", tmp_path).stdout
    page, record = open_page(tmp_path / "report.html"), json.loads((tmp_path / "results.json").read_text())
    for text in (printed, page.locator("#warning").inner_text()):
        assert "The plain model is not certified" in text
    assert "broke 0 of" in page.locator("#broken").inner_text()
    assert all(name in page.locator("#classes").inner_text() for name in NAMES)
    certified, attacked = record["curves"]
    assert all(low <= high for low, high in zip(certified["accuracy"], attacked["accuracy"], strict=True))
    assert (attacked["accuracy"][0], certified["accuracy"][-1]) == (record["smoothed_accuracy"], 0)
    rows = list(csv.DictReader((tmp_path / "frames.csv").open(encoding="utf-8")))
    held = [row for row in rows if row["smoothed_correct"] == "1" and row["certified_db"]]
    for budget, share in zip(certified["budget_db"], certified["accuracy"], strict=True):
        assert sum(float(row["certified_db"]) > budget for row in held) / len(rows) == pytest.approx(share)

    cli(*shlex.split(page.locator("#command").inner_text())[1:])
    assert json.loads((tmp_path / "results.json").read_text())["curves"] == record["curves"]
    assert "holds the results of `certify`" in cli("stress", "--out", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sigma 0", "above zero"),
        ("--sigma nan", "above zero"),
        ("--sigma 1e-9", "Leave it out"),
        ("--confidence 99.9", "such as 0.999"),
        ("--votes 10", "from 11 to"),
        ("--votes 1000000000", "10,000,000"),
    ],
)
def test_bad_settings_are_named(cli, subject, tmp_path, words, message):
    assert message in cli("certify", *subject, *words.split(), "--out", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_certification_of_format_1_opens():
    record = read_record(Path(__file__).parents[1] / "stored" / "certify-1")
    assert (record["kind"], [curve["name"] for curve in record["curves"]]) == ("certify", ["certified", "attacked"])
