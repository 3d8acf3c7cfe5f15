"""The walk-through in docs/sign-off.md, run as it stands, and the pages that it makes."""

import contextlib
import inspect
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer

from fadeproof.cli import app
from fadeproof.cli.subject import Subject

from toys import rails, tones

PAGE = Path(__file__).parents[2] / "docs" / "sign-off.md"
NAMES = ["<b>a</b>", "=1+1", r"$\bad{$", "d", "日本"]


@pytest.fixture(scope="module")
def walked(cli, tmp_path_factory):
    """The folder after every block has run, and each command's words and exit status."""
    folder, ran, printed = tmp_path_factory.mktemp("sign-off"), [], ""
    with contextlib.chdir(folder):
        for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
            if language == "python":
                exec(block, {})
            elif language == "toml":
                Path(block.split()[1]).write_text(block)
            elif language == "text":
                for line in block.splitlines():
                    assert " ".join(line.split()) in " ".join(printed.split())
            for line in block.splitlines() if language == "sh" else ():
                words, status = shlex.split(line, comments=True)[1:], int("# exit status 1" in line)
                printed = cli(*words, status=status).stdout
                ran.append((words[0], status))
    return folder, ran


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_page_reaches_a_passing_and_a_failing_check(walked):
    assert walked[1][:4] == [("audit", 0), ("stress", 0), ("check", 0), ("check", 1)]


def test_the_comparison_shows_what_rejecting_costs_and_gains(walked):
    verdicts = {change["measure"]: change["verdict"] for change in results(walked[0] / "change")["changes"]}
    assert (verdicts["noise at 0 dB"], verdicts["unknown ofdm not accepted"]) == ("worse", "better")


@pytest.mark.parametrize("run", ["sign-off/audit", "sign-off/stress", "change"])
def test_every_report_states_its_scope(walked, open_page, run):
    page = open_page(walked[0] / run / "report.html")
    scope = page.locator("#scope").inner_text()
    for words in ("Every class", "spread evenly", "training data is not known", "QAM16 and QAM64", "only ever show"):
        assert words in scope
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_no_verb_replaces_the_results_of_another(cli, walked):
    folder = walked[0] / "sign-off"
    before = (folder / "audit" / "results.json").read_bytes()
    assert "holds the results of `audit`" in cli("stress", "--out", folder / "audit", status=2).output
    assert "holds the results of `stress`" in cli("audit", "--out", folder / "stress", status=2).output
    refusal = cli("compare", folder / "audit", folder / "stress", "--out", folder / "new", status=2).output
    assert ("different kinds" in refusal, (folder / "new").exists()) == (True, False)
    assert (folder / "audit" / "results.json").read_bytes() == before


def test_audit_and_stress_share_their_options():
    for verb in ("audit", "stress"):
        parameters = typer.main.get_command(app).commands[verb].params
        assert {parameter.name for parameter in parameters} >= set(inspect.signature(Subject).parameters)


def test_levels_as_typed_and_names_that_look_like_markup(cli, open_page, tmp_path):
    frames, out = tones(50), tmp_path / "run"
    np.savez(tmp_path / "data.npz", X=rails(frames.samples), y=frames.labels, classes=NAMES)
    (tmp_path / "net.py").write_text("from toys import trained_cnn\nmodule = trained_cnn()")
    model = "--model", f"{tmp_path}/net.py:module", "--scale", "unit-power", "--classes", ",".join(NAMES)
    levels = "--impairment", "noise=-20,-10", "--impairment", "Noise=0:1,gain"
    cli("stress", tmp_path / "data.npz", *model, *levels, "--out", out)
    assert [curve["level"][:4] for curve in results(out)["curves"]] == [[-20, -10, 0, 1], [-6, -3, -1, -0.5]]
    assert open_page(out / "report.html").locator("#classes tbody td:first-child").all_inner_texts() == NAMES
    cli(*shlex.split(results(out)["provenance"]["command"])[1:], "--out", tmp_path / "again")
    cli("compare", out, tmp_path / "again", "--out", tmp_path / "change")
    changes = results(tmp_path / "change")["changes"]
    assert [change["measure"] for change in changes[1:6]] == [f"clean accuracy of {name}" for name in NAMES]
    assert {change["gained"] + change["lost"] for change in changes} == {0}
