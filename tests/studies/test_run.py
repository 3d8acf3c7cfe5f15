import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from scipy import stats
from torch import nn

import fadeproof as fp
from fadeproof.core.errors import InputError
from fadeproof.formats.data import save
from fadeproof.formats.study_file import read_study
from fadeproof.studies import work
from fadeproof.studies.files import Folder
from fadeproof.studies.grid import lay_out
from fadeproof.studies.runner import Runner

import toys

WORST = 'channels = "none"\nthreats = "worst-case"\n'


def test_the_figures_are_those_of_the_closed_form_and_of_audit(study, run, tmp_path):
    path = study('channels = ["none", "flat"]\nattacks = ["min-power", "fgsm", "noise"]\nframes = 200\nseeds = 4')
    rows = {(row["channel"], row["attack"]): row for row in run(path).record["rows"]}
    module, frames = toys.linear(), fp.load(tmp_path / "frames.npz")
    least = toys.least_energy(module, frames.samples, frames.labels, [np.eye(toys.SAMPLES)] * 200)
    exact_db = np.median(10 * np.log10(least / frames.samples.abs().square().sum(1).numpy()))
    assert rows["none", "min-power"]["db_at_half"] == pytest.approx(exact_db, abs=0.1)
    receiver = fp.Receiver(module, toys.CLASSES, "none")
    audit = fp.audit(receiver, frames, channel="flat", attacks=["min-power", "fgsm", "noise"], seed=4)
    for curve in audit.record["curves"]:
        row = rows["flat", curve["attack"]]
        assert row["headline"] == curve["headline"]
        assert (row["db_at_half"], row["gain_db"]) == pytest.approx((curve["db_at_half"], curve["gain_db"]), abs=0.01)


def test_differences_are_paired(study, run):
    """A loss of 6 dB on the same frames costs exactly 6 dB, however widely the frames' own powers spread."""
    record = run(study('channels = ["flat", "flat,path-loss:loss_db=6"]\nthreats = "worst-case"\nframes = 64')).record
    (difference,), row = record["differences"], record["rows"][0]
    assert (difference["varies"], difference["against"]) == ("channel", "flat")
    assert [difference[f"difference_db{end}"] for end in ("", "_low", "_high")] == pytest.approx([6] * 3, abs=0.05)
    assert row["db_at_half_high"] - row["db_at_half_low"] > 2


def test_an_interval_covers_the_spread_over_seeds(study, run):
    (curve,) = run(study('channels = "flat"\nthreats = "worst-case"\nframes = 64\nseeds = [0, 1, 2]')).record["curves"]
    low, high = stats.ttest_1samp(curve["per_seed_db"], 0).confidence_interval()
    assert curve["db_at_half"] == pytest.approx(np.mean(curve["per_seed_db"]))
    assert curve["db_at_half_low"] <= low + 1e-9 < high - 1e-9 <= curve["db_at_half_high"]


def test_a_curve_that_never_crosses_is_a_bound(study, run):
    result = run(study('threats = "jammer"\nattacks = "noise"\npsr = [-80, -70]'))
    assert "above -70 dB" in repr(result)


def test_only_what_changed_is_run_again(study, run, tmp_path):
    first = run(path := study(WORST)).record
    assert run(path).record["cells"]["computed"] == 0
    assert run(study(WORST + 'attacks = ["min-power", "mrpp"]')).record["cells"]["computed"] == 1
    (tmp_path / "gain.py").write_text("GAIN = 8.0")  # imported by the model's file
    skewed = run(study(WORST, models=["linear", "skewed"])).record["ranking"]
    assert skewed[0]["db_at_half"] == skewed[1]["db_at_half"] != first["rows"][0]["db_at_half"]
    torch.save({key: 2 * value for key, value in toys.linear().state_dict().items()}, tmp_path / "linear.pt")
    assert run(study(WORST)).record["cells"]["cached"] == 0


def test_a_failed_cell_leaves_the_rest_in_the_report(study, cli, tmp_path, open_page):
    path = study('threats = "worst-case"\nattacks = ["mine.py:broken", "mrpp"]\ntitle = "<i>Mine</i>"')
    result = cli("run", path, "--workers", 0, "--out", out := tmp_path / "out", status=2)
    assert "out of ideas" in result.stderr
    record = json.loads((out / "results.json").read_text())
    assert [row["attack"] for row in record["rows"]] == ["mrpp"]
    assert not record["ranking"]  # the attack that failed may be the stronger
    page = open_page(out / "report.html")
    assert page.inner_text("h1") == "<i>Mine</i>"
    assert "out of ideas" in page.inner_text("#failed-table")
    assert "fadeproof run" in page.inner_text("#command")


def test_a_run_that_yields_nothing_names_the_first_cause_and_keeps_the_old_report(study, cli, tmp_path):
    (tmp_path / "results.json").write_text(earlier := '{"format": 1, "files": []}')
    path = study(WORST, '[data.few]\ngenerate = 22\n[models.a]\narch = "cnn1d"\ntrained_on = "few"', models=())
    assert "too few to split" in cli("run", path, "--workers", 0, "--out", tmp_path, status=2).stderr
    assert (tmp_path / "results.json").read_text() == earlier


def test_trained_and_given_models_are_ranked_on_frames_that_none_saw(study, run, tmp_path, open_page):
    path = study(WORST + "frames = 200", '[models."=Own/1"]\narch = "cnn1d"\nepochs = 1')
    (result := run(path)).save(tmp_path / "out")
    ranking, curves = result.record["ranking"], result.record["curves"]
    assert curves[0]["frames_sha256"] == curves[1]["frames_sha256"]
    (saved,) = (tmp_path / "out" / "models").iterdir()
    _, unseen = fp.load_receiver(saved).split.partition(fp.load(tmp_path / "frames.npz"))
    assert ranking[0]["frames"] == len(unseen) < 50
    assert ranking[1]["behind_db"] == pytest.approx(ranking[1]["db_at_half"] - ranking[0]["db_at_half"])
    assert ranking[1]["behind_db"] < 0
    linear = next(entry for entry in ranking if entry["model"] == "linear")
    assert (linear["accuracy"], linear["parameters"], linear["multiply_adds"]) == (1, 64 * 5 + 5, 64 * 5)
    assert "=Own/1" in open_page(tmp_path / "out" / "report.html").inner_text("#ranking-1-table")


def test_a_hardened_model_is_what_harden_gives(study, run, tmp_path, monkeypatch):
    hard = '[models.hard]\nharden = "linear"\nepochs = 2\npsr = -12\nchannel = "none"\nimpairments = "none"'
    (result := run(study(WORST, hard))).save(tmp_path / "out")
    curves = {curve["model"]: curve for curve in result.record["curves"]}
    assert curves["hard"]["frames_sha256"] == curves["linear"]["frames_sha256"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.py").write_text((tmp_path / "nets.py").read_text().replace("from gain import GAIN", "GAIN = 1"))
    plain, frames = fp.load_receiver("plain.py:linear", classes=toys.CLASSES, scale="none"), fp.load("frames.npz")
    direct = fp.harden(plain, frames, epochs=2, psr_db=-12, channel="none", impairments="none").receiver
    weights = min((tmp_path / "out" / "models").iterdir())
    assert curves["linear"]["model_sha256"] != curves["hard"]["model_sha256"] == [direct.digest()]
    assert fp.load_receiver("plain.py:linear", weights).digest() == direct.digest()


def test_recurrent_layers_are_counted(study, run, tmp_path):
    (tmp_path / "nets.py").write_text(
        "from torch import nn\nclass recurrent(nn.LSTM):\n"
        "    def __init__(self): super().__init__(2, 5, batch_first=True)\n"
        "    def forward(self, x): return super().forward(x.mT)[0][:, -1]\n"
    )
    path = study('threats = "jammer"\nattacks = "noise"\npsr = 0', 'layout = "2xn"', models=["recurrent"])
    (entry,) = run(path).record["ranking"]
    assert entry["multiply_adds"] == toys.SAMPLES * 4 * 5 * (2 + 5)  # four gates, each of the input and the state
    assert entry["parameters"] == sum(weight.numel() for weight in nn.LSTM(2, 5).parameters())


@pytest.mark.parametrize(
    ("above", "below", "message"),
    [
        ('chanels = "none"', "", r"chanels: there is no such key\. Did you mean 'channels'"),
        ('channels = "raleigh"', "", r"channels: .*Did you mean 'rayleigh'"),
        ('channels = "site.npz"', "", r"channels: .*site\.npz: there is no such file"),
        ('threats = ["jamer"]', "", r"threats: .*Did you mean 'jammer'"),
        ('attacks = "fgsn"', "", r"attacks: .*Did you mean 'fgsm'"),
        ('attacks = "mine.py:missing"', "", r"attacks: mine\.py: it defines nothing named"),
        ('estimators = "sdrnett"', "", r"estimators: .*Did you mean 'sdrnet'"),
        ('estimators = "sdrnet:sze=paper"', "", r"estimators: .*Did you mean 'size'"),
        ("pnr = 0", "", r"pnr: the frames of data\.noise carry no SNR"),
        ("", '[models.b]\nfile = "bundled"', r"models\.b: .*takes frames of 128 samples"),
        ('estimators = "omp"\nthreats = "jammer"', "", "estimators: no threat estimates"),
        ('surrogate = "Linaer"', "", r"surrogate: .*Did you mean 'linear'"),
        ('target = "bb"', "", r"target: linear has no class 'bb'\. Did you mean 'b'"),
        ("seeds = [1, 1]", "", "seeds: it names one of them twice"),
        ("frames = true", "", "frames: Input should be a valid integer"),
        ('psr = "0:-10"', "", "psr: .*put the lower end first"),
        ("psr = 0\npnr = 0", "", "psr: .*not both"),
        ("format = 2\nnew = 1", "", "its format is newer"),
        (f"seeds = {list(range(3000))}", "", "cells are over the limit"),
        ("", "frames = 8", r"models\.linear\.frames: .*Move it above"),
        ("", 'wieghts = "w.pt"', r"models\.linear\.wieghts: .*Did you mean 'weights'"),
        ("", "epochs = 3", r"models\.linear: epochs does not go with file"),
        ("", '[models.b]\narch = "cnn1"', r"models\.b\.arch: .*Did you mean 'cnn1d'"),
        ("", '[models.b]\narch = "cnn1d"\ntrained_on = "nose"', r"models\.b\.trained_on: .*Did you mean 'noise'"),
        ("", '[models.b]\nharden = "liner"', r"models\.b\.harden: .*Did you mean 'linear'"),
        ("", '[models.b]\nharden = "b"', r"models\.b\.harden: there is no plain model"),
        ("", '[models.b]\nfile = "b.onnx"', r"models\.b\.file: .*no such file"),
        ("", '[[models.b]]\nfile = "b.onnx"', r"models\.b: write a table for each"),
        ("", '[data.b]\npath = "frames.npz"\nsnr = "0:18"', r"data\.b: .*carry no SNR"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_by_its_key_before_any_work(study, run, tmp_path, above, below, message):
    with pytest.raises(InputError, match=rf"study\.toml: .*{message}"):
        run(study(above, below))
    assert not (tmp_path / "cache").exists()


def test_a_file_saved_on_windows_is_the_same_study(study):
    clean = read_study(path := study(WORST))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert read_study(path) == clean


def test_the_stored_study_opens():
    stored = Path(__file__).parents[1] / "stored"
    grid = lay_out(read_study(stored / "study-1.toml"), Folder(stored), "cpu")
    assert sum(map(len, grid.attacks.values())) == 2 * 2 * len(grid.study.models) * (2 + 2 * 2) * 3


def test_a_study_picks_no_gpu_by_itself(study, run, monkeypatch):
    monkeypatch.setattr("fadeproof.studies.runner.choose_device", lambda name: torch.device(name or "cuda"))
    assert run(study(WORST)).record["provenance"]["device"] == "cpu"
    counts = []
    monkeypatch.setattr("fadeproof.studies.runner.local_workers", counts.append)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    for runner in (Runner(), Runner(device="cuda"), Runner(workers=2, device="cuda")):
        runner._workers()
    assert counts == [4, 1, 2]


def test_only_a_clusters_workers_need_the_gpu():
    assert Runner(scheduler="tcp://127.0.0.1:8786", device="cuda").provenance(0, {})["device"] == "cuda"
    with pytest.raises(InputError, match="give cpu or cuda"):
        Runner(scheduler="tcp://127.0.0.1:8786", device="gpu")


def test_weights_that_an_onnx_file_keeps_beside_it_are_in_the_key(study, run, tmp_path):
    """torch's exporter writes them to MODEL.onnx.data, and after retraining the .onnx file is the same."""
    module, path = toys.linear(), study(WORST, '[models.a]\nfile = "a.onnx"', models=())
    graphs, halves = [], []
    for gain in (1, 8):
        module[1].bias.data *= gain
        fp.export(fp.Receiver(module, toys.CLASSES, "none", layout="2xn", samples=toys.SAMPLES), tmp_path / "a.onnx")
        (tmp_path / "a.data").unlink(missing_ok=True)
        beside = {"save_as_external_data": True, "location": "a.data", "size_threshold": 0}
        onnx.save(onnx.load(tmp_path / "a.onnx"), tmp_path / "a.onnx", **beside)
        graphs.append((tmp_path / "a.onnx").read_bytes())
        halves.append(run(path).record["rows"][0]["db_at_half"])
    assert graphs[0] == graphs[1]
    assert halves[0] != halves[1]


def test_weights_at_a_computed_path_are_in_the_key_and_must_not_change_midway(study, run, tmp_path):
    (tmp_path / "nets.py").write_text((tmp_path / "nets.py").read_text().replace('"linear.pt"', '"linear." + "pt"'))
    run(path := study(WORST))
    earlier = lay_out(read_study(path), Folder(tmp_path), "cpu").cells
    torch.save({key: 2 * value for key, value in toys.linear().state_dict().items()}, tmp_path / "linear.pt")
    assert run(path).record["cells"]["cached"] == 0
    assert "weights are not what they were" in Runner(tmp_path / "other", workers=0).run(earlier).first_failure()


def test_a_search_that_another_attack_beats_is_noted(study, run, monkeypatch):
    path = study(WORST + 'attacks = ["min-power", "pgd"]\nframes = 64')
    assert "search is weak" not in repr(run(path))
    attacked = work.attacked

    def with_a_weak_search(**options):
        value = attacked(**options)
        return value | {"least_db": value["least_db"] + 6 * (options["attacks"] == ["min-power"])}

    monkeypatch.setattr(work, "attacked", with_a_weak_search)
    assert "search is weak" in repr(run(path))


def test_a_model_is_ranked_by_its_lowest_row(study, run):
    record = run(study('channels = "none"\nattacks = "pgd"\npsr = "-45:15:15"\nframes = 64')).record
    rows = {row["attack"]: row["db_at_half"] for row in record["rows"]}
    assert record["ranking"][0]["db_at_half"] == min(rows.values()) == rows["best"]


def test_best_covers_the_grid_of_every_attack(study, run, tmp_path):
    """Each cell grows its own grid, and the last one's may stop short of where another loses half."""
    module, samples = toys.linear(), toys.noise(200)
    weight, labels = module[1].weight.detach(), torch.arange(200) % 5
    wanted = (
        0.004 * nn.functional.one_hot(labels) * (1 + toys.noise(200, 1).abs()) - module(toys.rails(samples)).detach()
    )
    samples = samples + torch.complex(*(wanted @ torch.linalg.pinv(weight).T).chunk(2, 1))
    save(tmp_path / "frames.npz", fp.Frames(samples, labels, toys.CLASSES))
    record = run(study('channels = "rayleigh"\nthreats = "worst-case"\nattacks = ["pgd", "fta"]\nframes = 32')).record
    curves = {curve["attack"]: curve for curve in record["curves"]}
    assert curves["pgd"]["db_at_half"] < curves["fta"]["budget_db"][0]
    assert record["ranking"][0]["db_at_half"] == curves["best"]["db_at_half"] <= curves["pgd"]["db_at_half"]


def test_best_loses_a_frame_at_a_budget_that_frames_csv_rounds_up(study, run):
    budgets = [-33 - 1 / 3 + 4 * k for k in range(7)]
    record = run(study(WORST + f'attacks = ["pgd", "fgsm"]\npsr = {budgets}\nframes = 32')).record
    success = {curve["attack"]: np.array(curve["success"]) for curve in record["curves"]}
    assert success["pgd"].any()
    assert (success["best"] >= success["pgd"]).all()


def test_one_seed_that_no_attack_halved_does_not_rank_a_model_first(study, run, monkeypatch):
    attacked = work.attacked

    def weaker_but_once_unfooled(**options):
        value = attacked(**options)
        if options["model"].file.endswith("skewed"):
            value["least_db"] = value["least_db"] + (np.inf if options["seed"] == 0 else -60)
        return value

    monkeypatch.setattr(work, "attacked", weaker_but_once_unfooled)
    ranking = run(study(WORST + "seeds = [0, 1, 2]\nframes = 32", models=["skewed", "linear"])).record["ranking"]
    assert [(entry["model"], entry["bound"]) for entry in ranking] == [("linear", "exact"), ("skewed", "above")]
