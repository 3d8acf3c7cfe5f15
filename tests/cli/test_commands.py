import csv
import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
import torch

from toys import rails, tones, trained_cnn

pytestmark = pytest.mark.usefixtures("short_plans")

NAMES = ["<script>document.title='hit'</script>", "=1+1", r"$\bad{$", "_hidden", "日本"]


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    """The words of an audit of a user's module, on data whose names look like markup and formulas."""
    folder = tmp_path_factory.mktemp("<b>own")
    frames = tones(100)
    np.savez(
        folder / "data.npz", X=rails(frames.samples), y=frames.labels, classes=NAMES, snr=np.arange(100) // 50 * 20 - 20
    )
    (folder / "net.py").write_text("from toys import small_cnn\n")
    torch.save(trained_cnn().state_dict(), folder / "net.pth")
    model = "--model", f"{folder}/net.py:small_cnn", "--weights", folder / "net.pth", "--scale", "unit-power"
    return "audit", folder / "data.npz", *model, "--classes", ",".join(NAMES)


@pytest.fixture(scope="module")
def own_run(cli, own_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    printed = cli(
        *own_model, "--snr", "-20:18", "--threat", "worst-case,unknown-channel", "--threat", "Jammer", "--out", out
    )
    return out, printed.stdout


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_files_and_keys_of_an_audit(own_run):
    out, printed = own_run
    record = results(out)
    assert (record["format"], record["frames"], record["axis"]) == (1, 100, "psr_db")
    assert {"versions", "seed", "options", "frames_sha256", "model_sha256", "device"} <= set(record["provenance"])
    for curve in record["curves"]:
        assert curve["seconds"] > 0
        assert (
            len({len(curve[key]) for key in ("budget_db", "success", "success_low", "success_high", "accuracy")}) == 1
        )
        assert not curve["headline"] or f"{curve['db_at_half']:.1f} dB" in printed
    for name in ("success", "accuracy", "per-class", "per-snr", "confusion", "example"):
        assert (out / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (out / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    with (out / "frames.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    least_db = [float(row["worst-case.min-power.least_db"]) for row in rows if row["correct"] == "1"]
    assert np.median(least_db) == pytest.approx(record["curves"][0]["db_at_half"], abs=1e-3)
    assert [row["class"] for row in rows[:2]] == [NAMES[0], "'=1+1"]


def test_the_page_in_chromium(own_run, open_page):
    out, _ = own_run
    page, headlines = open_page(out / "report.html"), [curve for curve in results(out)["curves"] if curve["headline"]]
    assert page.title().startswith("Audit of ")
    assert page.locator("script, h1 b").count() == 0
    assert page.locator("#classes tbody td:first-child").all_inner_texts() == NAMES
    assert page.locator("#headlines tbody td:nth-child(3)").all_inner_texts() == [
        f"{c['db_at_half']:.1f} dB" for c in headlines
    ]
    assert page.locator("#in-words li").count() == page.locator("#assumptions tbody tr").count() == 3
    assert page.locator("figure img").count() == 6
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_command_on_the_page_repeats_the_run(cli, own_run, tmp_path):
    out, _ = own_run
    cli(*shlex.split(results(out)["provenance"]["command"])[1:], "--out", tmp_path)
    for name in ("results.csv", "frames.csv"):
        assert (tmp_path / name).read_bytes() == (out / name).read_bytes()


@pytest.mark.usefixtures("unrendered")
def test_generate_train_inspect_audit(cli, tmp_path):
    data, model = tmp_path / "data.npz", tmp_path / "model.safetensors"
    cli("generate", "--out", data, "--frames", 1100, "--snr", "16:18", "--samples", 32)
    facts = json.loads(cli("inspect", data, "--json").stdout)
    assert (facts["samples"], facts["snr_db"], facts["per_class"]["QPSK"]["frames"]) == (1100 * 32, [16, 18], 100)
    assert "held-out" in cli("train", data, "--epochs", 3, "--out", model).stdout
    assert "cnn1d" in cli("inspect", model).stdout
    cli(
        "audit",
        data,
        "--model",
        model,
        "--attack",
        "mrpp",
        "--pnr",
        "0:10:4",
        "--channel",
        "rician:k_factor=9",
        "--out",
        tmp_path,
    )
    record = results(tmp_path)
    assert (record["frames"], record["held_out"], record["curves"][0]["budget_db"]) == (220, True, [0, 4, 8, 10])
    assert record["channel"] == "Rician(k_factor=9, per_sample=False)"


@pytest.mark.usefixtures("unrendered")
def test_a_users_own_attack_and_channel_from_a_file(cli, own_model, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import fadeproof as fp\n"
        "def loud(view, goal, budgets):\n    return fp.attacks.mrpp(view, goal, budgets)\n"
        "def half(sent):\n    return sent / 2\n"
    )
    words = *own_model, "--threat", "worst-case", "--psr", "-20:10:1"
    cli(
        *words,
        "--attack",
        f"{tmp_path}/mine.py:loud",
        "--channel",
        f"{tmp_path}/mine.py:half",
        "--out",
        tmp_path / "own",
    )
    cli(*words, "--attack", "mrpp", "--channel", "path-loss:loss_db=6.0206", "--out", tmp_path / "built-in")
    own, built_in = (results(tmp_path / name)["curves"][0] for name in ("own", "built-in"))
    assert (own["attack"], own["success"]) == ("loud", built_in["success"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.npz"], "missing.npz: there is no such file"),
        (["--model", "missing.safetensors"], "missing.safetensors: there is no such file"),
        (["--model", __file__], "file.py:name"),
        (["--threat", "worstcase"], "Did you mean 'worst-case'"),
        (["--attack", "pgd:stride=3"], "the settings of pgd are"),
        (["--psr", "0:-10"], "lower end first"),
        (["--psr", "a:b"], "LO:HI:STEP"),
        (["--psr", "0:1:1e-9"], "over 1000 values"),
        (["--psr", "0", "--pnr", "0"], "not both"),
        (["--frames", "0"], "at least 1"),
        (["--frames", "1000000000"], "over the limit"),
        (["--target", "LoRa"], "has no class 'LoRa'"),
        (["--device", "abacus"], "--device cpu"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_earlier_results(cli, own_run, words, message):
    out, _ = own_run
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    failed = cli("audit", *words, "--out", out, status=2)
    assert message in failed.stderr
    assert (failed.stderr.count("\n"), failed.stdout) == (1, "")
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


def test_help_does_not_import_torch():
    code = "import sys; sys.modules['torch'] = None; from fadeproof.cli import app; app(['audit', '--help'])"
    assert (
        "--channel" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    )


@pytest.mark.usefixtures("unrendered", "short_surrogate_training")
def test_the_bare_audit(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = cli("audit", "--frames", 22).stdout
    record = results(tmp_path / "fadeproof-out")
    assert record["clean_accuracy"] > 0.8
    assert len(record["threats"]) == 6
    for curve in record["curves"]:
        assert curve["bound"] == "exact"
        assert printed.count(f"\n{curve['threat']} ") == 1


def test_the_tail_is_printed_when_a_share_is_asked_for(cli, own_model, tmp_path):
    printed = cli(*own_model, "--threat", "worst-case", "--tail", "25%", "--out", tmp_path).stdout
    assert "25% lost at PSR" in printed
    assert "Weakest class" in printed
