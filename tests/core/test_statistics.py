import numpy as np
import pytest
import torch
from scipy import stats

from fadeproof.core.intervals import wilson
from fadeproof.core.training import Schedule, fit
from fadeproof.evaluation.crossings import Losses, independent_frames, interval, resampled_crossings

GRID = np.arange(-10.0, 11.0, 2.0)


def losses(least_db, is_least_power):
    return Losses(GRID, least_db <= GRID[:, None], least_db if is_least_power else None)


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (3, 7), (128, 256), (40, 40)])
def test_wilson_agrees_with_scipy(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson(successes / trials, trials), expected, atol=1e-12)


@pytest.mark.parametrize("is_least_power", [False, True])
def test_the_interval_of_a_crossing_covers_the_true_median(is_least_power):
    generator, covered = np.random.default_rng(0), 0
    for seed in range(150):
        rows = [losses(generator.normal(1, 4, 100), is_least_power)]
        low, high = interval(resampled_crossings(rows, np.arange(100), seed)[0])
        covered += low <= 1 <= high
    assert 0.90 <= covered / 150 <= 0.99


def test_a_burst_counts_once():
    least_db = np.random.default_rng(1).normal(0, 4, 30)
    repeated, bursts = losses(least_db.repeat(20), True), np.arange(30).repeat(20)
    alone = interval(resampled_crossings([losses(least_db, True)], np.arange(30), 0)[0])
    assert interval(resampled_crossings([repeated], bursts, 0)[0]) == pytest.approx(alone)
    assert independent_frames(repeated.fooled, bursts) == pytest.approx(30)


def test_the_first_upward_crossing_is_interpolated_and_later_falls_are_ignored():
    shares = np.array([0.0, 0.2, 0.8, 0.1, 0.9])
    fooled = np.arange(10) < 10 * shares[:, None]
    assert Losses(GRID[:5], fooled, None).db_at(0.5) == pytest.approx([-7])


def test_training_keeps_the_best_epoch():
    module, seen, scores = torch.nn.Linear(1, 1), [], iter([0.2, 0.9, 0.5])

    def score():
        seen.append(module.weight.item())
        return next(scores)

    assert fit(module, lambda rows: module.weight.sum(), 8, score, Schedule(3, 2), seed=0) == [0.2, 0.9, 0.5]
    assert module.weight.item() == seen[1] != seen[2]
