"""The paper's claims and their tests.

"Level with" is within five points. Where the paper rests a claim on a wide gap, at least half of that gap must show.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fadeproof.studies.cells import Done
from fadeproof.studies.claims import Claim
from fadeproof.studies.papers.ftha.experiment import (
    NETWORKS,
    PILOT_SNRS_DB,
    SAVINGS,
    SWEPT,
    Experiment,
    Row,
    with_saving,
)

MARGIN_POINTS = 5
NAMES = {"fta-sign": "FTA with sign steps", "autoattack": "AutoAttack", "inversion": "inversion"}
AIMS = {True: "one target class", False: "any wrong class"}
# Readings of the "Gaussian channel": ours, and whether the rival knows it.
_GAUSSIAN = {
    "noise alone": ("none", "nothing"),
    "Rayleigh gains, a blind rival": ("rayleigh", "nothing"),
    "Rayleigh gains, a rival that knows them": ("rayleigh", "exact"),
}


def named(attack: str) -> str:
    return NAMES.get(attack, attack.upper())


def claims_of(experiment: Experiment) -> list[Claim]:
    parts = _with_no_channel, _against_power, _through_a_channel, _by_estimator
    return [claim for part in parts for claim in part(experiment)]


def _gap(experiment: Experiment, claim: str, paper: str, ours: Row, rival: Row, of: str = "mr", **test: Any) -> Claim:
    """A claim on a share's difference between two rows, on the same frames and draws."""

    def measure(done: Done) -> list[float]:
        return (100 * (experiment.metric(done, ours, of) - experiment.metric(done, rival, of))).tolist()

    sides = [named(row.attack) if ours.attack != rival.attack else f"with {row.knows}" for row in (ours, rival)]
    statistic = f"{'MR' if of == 'mr' else 'MR on the other network'}, {' less '.join(sides)}"
    return Claim(claim, paper, statistic, measure, unit="points", resolution=100 / experiment.size.judged, **test)


def _with_no_channel(experiment: Experiment) -> Iterator[Claim]:
    gap = partial(_gap, experiment)
    for table, network, paper in zip((2, 3), NETWORKS, ("2.3% above it", "slightly below it"), strict=True):
        fta, auto = Row(network, "fta"), Row(network, "autoattack")
        for ours, setting in {fta: "normalised steps", Row(network, "fta-sign"): "sign steps"}.items():
            claim = f"Table {table}: FTA is level with AutoAttack on {network}"
            yield gap(claim, paper, ours, auto, setting=setting, above=-MARGIN_POINTS, below=MARGIN_POINTS)
        for rival in (attack for own, attack in SAVINGS if own == network):
            less = f"{SAVINGS[network, rival]:.1%} less"
            claim = f"Table {table}: FTA does as well as {named(rival)} on {network} with {less} L2"
            yield gap(claim, less, fta, with_saving(network, rival), above=-MARGIN_POINTS)
        claim = f"Table {table}: FTA transfers from {network} better than AutoAttack"
        yield gap(claim, "better, with no figure", fta, auto, "transfer", above=0)
    for name, end, test in (("acac", 1, {"above": 0.9}), ("actc", 0, {"below": 0.1})):

        def measure(done: Done, name: str = name) -> list[float]:
            return experiment.metric(done, Row("cnn1d", "fta"), name).tolist()

        claim = f"Table 2: FTA's {name.upper()} on cnn1d is near {end}"
        yield Claim(claim, f"close to {end}", name.upper(), measure, **test)  # type: ignore[arg-type]


def _against_power(experiment: Experiment) -> Iterator[Claim]:
    size = experiment.size
    for network, pair, is_targeted in itertools.product(size.swept_networks, itertools.pairwise(SWEPT), AIMS):

        def measure(done: Done, sweep: Any = (network, is_targeted), pair: Any = pair) -> list[float]:
            stronger, weaker = (experiment.accuracy(done, *sweep, attack).mean(1) for attack in pair)
            return (100 * (weaker - stronger)).tolist()

        ours, rival = map(named, pair)
        claim, paper = f"Fig. 12: {ours} beats {rival} on {network}", "FTHA, MRPP, inversion and FTA, in that order"
        statistic = f"mean accuracy over the budgets, under {rival} less under {ours}"
        resolution = 100 / size.swept_frames / len(size.pnr_db)
        yield Claim(
            claim, paper, statistic, measure, 0, unit="points", setting=AIMS[is_targeted], resolution=resolution
        )


def _through_a_channel(experiment: Experiment) -> Iterator[Claim]:
    for table, network, rival, paper, above in (
        (4, "cnn1d", "fta", "79.9% against 68.7%", (79.9 - 68.7) / 2),
        (4, "cnn1d", "pgd", "it beats every other attack", 0),
        (5, "cnn2d", "fgsm", "80.5% against 28.0%", (80.5 - 28.0) / 2),
        (5, "cnn2d", "pgd", "it beats every other attack", 0),
    ):
        for setting, (channel, knows) in _GAUSSIAN.items():
            # With no channel FTHA is FTA, and an FTA that knows the channel is FTHA.
            ours = Row(network, "fta") if channel == "none" else Row(network, "ftha", channel, "exact")
            if (rival, knows) != ("fta", "exact"):
                claim = f"Table {table}: FTHA {'far outdoes' if above else 'beats'} {named(rival)} on {network}"
                found = _gap(experiment, claim, paper, ours, Row(network, rival, channel, knows), above=above)
                yield replace(found, setting=setting, statistic=f"MR, FTHA less {named(rival)}")


def _by_estimator(experiment: Experiment) -> Iterator[Claim]:
    for table, network, paper in zip((6, 7), NETWORKS, ("it does", "80.5% against 77.5%"), strict=True):
        for snr_db in PILOT_SNRS_DB:
            rows = (Row(network, "ftha", "multipath", estimator, snr_db) for estimator in ("sdrnet", "lmmse"))
            claim = f"Table {table}: FTHA fools {network} more with SDRNet's estimate than with MMSE's"
            yield _gap(experiment, claim, paper, next(rows), next(rows), above=0, setting=f"pilots at {snr_db} dB")
