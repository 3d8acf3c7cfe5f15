import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.formats.results import read_run

from toys import CLASSES, linear, noise, own_labels, worst_case

STORED = Path(__file__).parents[1] / "stored"
FRAMES = own_labels(linear(), noise(200))
WORST = '[[attack]]\nthreat = "worst-case"\nlost = "10%"\n'
OFFSET = '[[stress]]\nimpairment = "carrier-offset"\n'


def audit(**options):
    return worst_case(linear(), FRAMES, scale="none", channel="none", **options)


@pytest.fixture(scope="module")
def runs():
    levels = {"carrier-offset": [10, 500], "quantisation": [2, 12]}
    stress = fp.stress(fp.Receiver(linear(), CLASSES, "none"), FRAMES, impairments=levels, sample_rate_hz=200e3)
    return [audit(threats="worst-case,jammer"), stress]


@pytest.fixture
def check(runs, tmp_path):
    def judge(text, results=runs, encoding="utf-8"):
        (tmp_path / "needs.toml").write_bytes(text.encode(encoding))
        return fp.check(results, tmp_path / "needs.toml")

    return judge


def verdicts(result):
    return [finding.verdict for finding in result.findings]


def test_a_power_is_judged_at_the_low_end_of_its_interval(check, runs):
    least_db = runs[0].frames["worst-case.min-power.least_db"]
    low = stats.quantile_test(least_db, p=0.1).confidence_interval().low
    assert low + 0.01 < np.quantile(least_db, 0.1)
    result = check(f"{WORST}min_psr = {low - 0.01}\n{WORST}min_psr = {low + 0.01}")
    assert (verdicts(result), bool(result)) == (["pass", "FAIL"], False)


def test_a_threat_is_judged_by_its_strongest_attack_at_that_share(check, runs):
    lows = [c["tail"][2]["db_low"] for c in runs[0].record["curves"] if c["threat"] == "jammer"]
    assert check(WORST.replace("worst-case", "Jammer") + "min_psr = -99").findings[0].cautious == min(lows)


def test_an_accuracy_is_judged_at_its_low_end_at_the_worst_level_up_to_the_next_measured(check, runs):
    worst = min(runs[1].curve("carrier-offset")["accuracy"])
    low = stats.binomtest(round(200 * worst), 200).proportion_ci(method="wilson").low
    for level in ("500 Hz", "0.5 kHz", "-500hz", "±11 Hz"):
        finding = check(f'{OFFSET}level = "{level}"\nmin_accuracy = "{100 * worst - 1}%"').findings[0]
        assert (finding.verdict, finding.cautious) == ("FAIL", pytest.approx(low))
    assert check(f'{OFFSET}level = "10 Hz"\nmin_accuracy = "{100 * worst}%"')
    bits = '[[stress]]\nimpairment = "quantisation"\nmin_accuracy = "90%"\nlevel = '
    assert verdicts(check(f"{bits}12\n{bits}11\n{bits}1")) == ["pass", "FAIL", "NOT MEASURED"]


def test_one_class_is_judged_on_its_own_frames(check):
    count = int((FRAMES.labels == 4).sum())
    (finding, _) = check('[clean]\nclass = "E"\nmin_accuracy = "50%"').findings
    assert finding.cautious == pytest.approx(stats.binomtest(count, count).proportion_ci(method="wilson").low)


@pytest.mark.parametrize(
    ("text", "options", "why"),
    [
        (
            WORST.replace("10%", "1%") + "min_psr = -99",
            None,
            "too few frames: 200 independent ones, where it takes 368",
        ),
        (WORST.replace("worst-case", "universal") + "min_psr = -99", None, "ran only worst-case, jammer"),
        (WORST + "min_pnr = -99", None, "budgets are PSR"),
        (WORST + 'min_psr = -99\nrun = "fading"', None, "no audit run named fading"),
        (WORST + 'min_psr = -99\nclass = "z"', None, "no frame of class z"),
        (WORST + "min_psr = -99", {"attacks": "fgsm", "psr_db": [-99, 0]}, "min-power did not run"),
        (WORST + "min_psr = -99", {"target": "a"}, "taken for a"),
        (WORST + "min_psr = -99", {"attacked_classes": ["e"]}, "attacked only e"),
        (WORST + 'min_psr = -99\nattack = "mrpp"', {"attacks": "mrpp", "psr_db": [0]}, "start too high"),
        (WORST + 'min_psr = -30\nattack = "mrpp"', {"attacks": "mrpp", "psr_db": [-90]}, "end too low"),
        (OFFSET + 'level = "501 Hz"\nmin_accuracy = "0%"', None, "--impairment carrier-offset=501"),
        (OFFSET + 'level = "0.001 cycles/sample"\nmin_accuracy = "0%"', None, "measured in Hz"),
        (OFFSET + 'level = "1 Hz"\nmin_accuracy = "0%"', {}, "no stress run"),
        ('[unknown]\nkind = "drone"\nmax_accepted = "100%"', None, "tried only noise"),
    ],
)
def test_what_was_not_measured_never_passes(check, runs, text, options, why):
    result = check(text, runs if options is None else audit(**options))
    assert (verdicts(result), result.passed) == (["NOT MEASURED"], False)
    assert why in result.findings[0].measured


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"bandwidth": 0.25}, "in 0.25 of the band"),
        ({"others": [(fp.Receiver(linear(), CLASSES, "none", name="spare"), FRAMES, "none")]}, "fooling spare too"),
        ({"effort": 0.5}, "at an effort of 0.5"),
    ],
)
def test_an_adversary_that_was_held_back_passes_only_where_its_run_is_named(check, options, why):
    result = check(f'{WORST}min_psr = -99\n{WORST}min_psr = 99\n{WORST}min_psr = -99\nrun = "audit"', audit(**options))
    assert verdicts(result) == ["NOT MEASURED", "FAIL", "pass"]
    assert why in result.findings[0].measured


@pytest.mark.parametrize(
    ("threat", "attack", "missing"),
    [
        ("estimated-channel", "fgsm", "min-power"),
        ("unknown-channel", "tone", "pgd"),
        ("jammer", "tone", "shaped-noise"),
    ],
)
def test_a_weaker_attack_can_fail_a_threat_but_passes_only_by_name(check, threat, attack, missing):
    result = audit(threats=threat, attacks=attack, estimators="lmmse", psr_db=range(-60, 21, 20))
    needs = WORST.replace("worst-case", threat)
    found = check(f'{needs}min_psr = -60\n{needs}min_psr = 19\n{needs}min_psr = -60\nattack = "{attack}"', result)
    assert verdicts(found) == ["NOT MEASURED", "FAIL", "pass"]
    assert f"{missing} did not run" in found.findings[0].measured


def test_poor_pilots_hold_back_only_the_adversary_that_needs_them(check):
    result = audit(threats="worst-case,estimated-channel", estimators="lmmse", pilot_snr_db=0, psr_db=[-99, -20, 10])
    found = check(f"{WORST}min_psr = -99\n{WORST.replace('worst-case', 'estimated-channel')}min_psr = -99", result)
    assert verdicts(found) == ["pass", "NOT MEASURED"]
    assert "at a pilot SNR of 0 dB" in found.findings[1].measured
    assert "by lmmse" in found.runs[0]


@pytest.mark.parametrize(
    ("own", "options", "limit"),
    [
        ({"pilot_snr_db": -2.5}, {}, "at a pilot SNR of -2.5 dB"),
        ({"pilot_snr_db": 20}, {"pilot_snr_db": 0}, None),
        ({"model": "surrogate", "decisions": 1024}, {}, "with 1,024 decisions"),
        ({"model": "surrogate"}, {"decisions": 100}, "with 100 decisions"),
    ],
)
@pytest.mark.usefixtures("short_surrogate_training")
def test_a_threat_is_held_back_by_the_values_that_it_ran_with(check, own, options, limit):
    threat = fp.Threat("mine", channel="estimated", estimator="lmmse", **own)
    result = audit(threats=threat, psr_db=[-99, -20], **options)
    (finding,) = check(f"{WORST.replace('worst-case', 'mine')}min_psr = -99", result).findings
    assert finding.verdict == ("NOT MEASURED" if limit else "pass")
    assert (limit or "low end") in finding.measured


def test_unlabelled_frames_have_no_accuracy_to_pass(check):
    result = fp.stress(fp.Receiver(linear(), CLASSES, "none"), FRAMES.unlabelled(), impairments="gain")
    assert verdicts(check('[clean]\nmin_accuracy = "1%"', result)) == ["NOT MEASURED"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet", "holds no requirement"),
        ("[clean]\nmin_accuracy = 80%", "not valid TOML"),
        ("[clean]\nmin_accuracy = 1", "percent sign"),
        ('[clean]\nmin_acuracy = "80%"', "number 1, min_acuracy: there is no such key. Choose from: .*min_accuracy"),
        ('[claen]\nmin_accuracy = "80%"', "claen: there is no such key"),
        ('format = 2\n[clean]\nmin_accuracy = "80%"', "format: Input should be 1"),
        (WORST, "either min_psr or min_pnr"),
        (WORST + 'min_psr = "-30 dBm"', "power ratio"),
        (WORST + "min_psr = nan", "not a number"),
        (OFFSET + 'level = 500\nmin_accuracy = "80%"', '"500 Hz"'),
        (OFFSET + 'level = "1,500 Hz"\nmin_accuracy = "80%"', "not a number"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(check, text, message):
    with pytest.raises(fp.InputError, match=f"needs.toml: .*{message}"):
        check(text)


def test_a_file_from_windows_and_a_word_processor(check):
    typed = (WORST + 'min_psr = "−60dB"\n').replace("\n", "\r\n").replace("10%", "10 %").replace(" ", "\xa0")
    assert check(typed, encoding="utf-8-sig").findings == check(WORST + "min_psr = -60").findings


def test_runs_of_two_models_or_rules_are_not_signed_off_together(check, runs):
    for other in (audit(rule=fp.Rule("a,b")), worst_case(linear(bias=False), FRAMES, scale="none", count=4)):
        with pytest.raises(fp.InputError, match="its model or decision rule"):
            check(WORST + "min_psr = -60", [runs[1], other])


def test_functions_whose_weights_no_hash_sees_are_told_apart_by_their_answers(check):
    def stress(function):
        return fp.stress(fp.Receiver(function, CLASSES, "none"), FRAMES, count=20, impairments={"gain": [1]})

    old, new, needs = linear(), linear(), '[clean]\nmin_accuracy = "1%"'
    new[1].weight.data += 0.2 * new[1].weight.data.roll(1, 1)
    first = stress(lambda x: old(x))
    assert check(needs, [first, stress(lambda x: old(x).half())])
    with pytest.raises(fp.InputError, match="its model or decision rule"):
        check(needs, [first, stress(lambda x: new(x))])
    assert check(needs, [stress(lambda x: old(x) + 0.2 * torch.randn(len(x), 5)), first])  # chance proves nothing


def test_stored_results_of_format_1_open():
    assert verdicts(fp.check(STORED, STORED / "requirements-1.toml")) == ["pass"] * 5
    for name in ("audit-1", "stress-1"):
        assert {change["change"] for change in fp.compare(STORED / name, STORED / name).record["changes"]} == {0}
    assert len(np.unique(read_run(STORED / "audit-1").blocks)) == 48  # made in bursts of 2, which its table omits


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("results.json", lambda text: text[:100], "damaged"),
        ("results.json", lambda text: json.dumps(json.loads(text) | {"format": 2}), "Upgrade"),
        ("results.json", lambda text: json.dumps(json.loads(text) | {"curves": 3}), "damaged"),
        ("frames.csv", lambda text: "\n".join(text.splitlines()[:50]), "49 frames, not 96"),
        ("frames.csv", lambda text: text.replace(",", ";"), "not as fadeproof wrote it"),
    ],
)
def test_damaged_results_are_named(check, tmp_path, name, change, message):
    folder = shutil.copytree(STORED / "audit-1", tmp_path / "run")
    (folder / name).write_text(change((folder / name).read_text()))
    with pytest.raises(fp.InputError, match=message):
        check(WORST + "min_psr = -60", folder)
