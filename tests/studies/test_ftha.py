"""The whole experiment on linear networks, for which the order of some attacks is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import fadeproof as fp
from fadeproof.core.training import Schedule
from fadeproof.formats.data import save
from fadeproof.receivers.networks import ARCHITECTURES, Architecture
from fadeproof.studies.papers import ftha
from fadeproof.studies.papers.ftha import experiment
from fadeproof.studies.reproduction import Request

import toys

TINY = replace(
    experiment.DEFAULT,
    examples=dict.fromkeys(experiment.NETWORKS, 2000),
    judged=48,
    transforms=":copies=1:steps=1:rho=0:noise=0",
    repeated_transforms=":copies=1:steps=1:rho=0:noise=0",
    autoattack=":apgd_only=true:targets=1",
    estimators=("lmmse", "sdrnet"),
    pnr_db=(-60, 0, 3, 6, 9),
)


def linear(classes, samples):
    return nn.Sequential(nn.Flatten(), nn.Linear(2 * samples, classes))


@pytest.fixture(scope="module")
def out(tmp_path_factory, cli, short_far_search):
    folder, labels = tmp_path_factory.mktemp("ftha"), torch.arange(900) % 2
    samples = toys.noise(2, seed=1)[labels] + 0.3 * toys.noise(900)
    save(folder / "two.npz", fp.Frames(samples, labels, ("a", "b"), snr_db=10.0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ftha, "DEFAULT", TINY)
        patch.setattr("fadeproof.receivers.training.rotation", torch.ones_like)  # a linear network needs the phase
        for name in experiment.NETWORKS:
            patch.setitem(ARCHITECTURES, name, Architecture(linear, Schedule(1, learning_rate=0.05)))
        cli("reproduce", "ftha", folder / "two.npz", "--workers", 0, "--out", folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def record(out):
    return json.loads((out / "results.json").read_text())


def means(record, **where):
    return [row["mean"] for row in record["rows"] if where.items() <= row.items()]


def test_the_budget_is_where_the_best_attack_fools_nine_in_ten(record):
    """On so simple a network the reference AutoAttack is near the best."""
    (mr,) = means(record, part="table 2", attack="autoattack", measure="mr")
    (psr_db,) = means(record, part="table 2", attack="fta", measure="psr_sent_db")
    assert mr == pytest.approx(0.9, abs=0.1)
    assert psr_db == pytest.approx(means(record, part="networks", network="cnn1d", measure="psr_db")[0], abs=0.01)


def test_a_rival_gets_the_energy_that_the_paper_says_it_takes(record):
    usual, raised = means(record, part="table 3", attack="fgsm", measure="l2")
    assert usual / raised == pytest.approx(1 - 0.198, abs=0.002)


def test_waveforms_transfer_between_networks_that_are_alike(record):
    own, other = (means(record, part="table 2", attack="pgd", measure=name)[0] for name in ("mr", "transfer"))
    assert other == pytest.approx(own, abs=0.25)


def test_known_orders_get_their_verdicts(record):
    verdicts = {(claim["claim"], claim["setting"]): claim["verdict"] for claim in record["claims"]}
    assert len(verdicts) == len(record["claims"])
    assert verdicts["Fig. 12: MRPP beats inversion on cnn1d", "any wrong class"] == "holds"  # more of it arrives
    assert verdicts["Fig. 12: FTHA beats MRPP on cnn1d", "any wrong class"] == "undecided"  # here they are one attack
    assert verdicts["Table 4: FTHA far outdoes FTA on cnn1d", "Rayleigh gains, a blind rival"] == "holds"
    assert verdicts["Table 4: FTHA far outdoes FTA on cnn1d", "noise alone"] == "fails"
    assert np.allclose(means(record, part="figure 12", pnr_db=-60), 1)


def test_the_page_has_every_table(out, open_page):
    page = open_page(out / "report.html")
    assert all("FT" in page.inner_text(f"#table-{number}-table") for number in range(2, 8))
    assert (out / "figures" / "figure-12.pdf").is_file()


def test_the_full_size_cuts_nothing_down():
    cells = ftha.plan(Request(full=True)).cells
    attacks = {attack for cell in cells for attack in cell.inputs.get("attacks", ())}
    assert {"ftha", "fta", "autoattack"} <= attacks
    assert {cell.inputs["data"].generated for cell in cells} == {220_000}
