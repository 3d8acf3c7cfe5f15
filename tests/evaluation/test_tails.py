import numpy as np
import pytest
from scipy import stats

from fadeproof.core.power import energy
from fadeproof.evaluation.tails import independent_bursts, tail

from toys import CLASSES, least_energy, linear, noise, own_labels, worst_case

GRID = np.arange(-40.0, 1, 2)


@pytest.mark.parametrize(("count", "share"), [(72, 0.05), (256, 0.1), (1000, 0.01), (6, 0.5)])
def test_the_interval_is_that_of_scipys_quantile_test(count, share):
    least_db = np.random.default_rng(0).normal(-20, 5, count)
    entry = tail(share, GRID, None, least_db, count)
    assert (entry["db_low"], entry["db_high"]) == tuple(stats.quantile_test(least_db, p=share).confidence_interval())
    assert entry["db"] == pytest.approx(np.quantile(least_db, share, method="averaged_inverted_cdf"))


def test_with_one_frame_too_few_there_is_no_figure():
    assert 0.95**71 > 0.025 > 0.95**72
    entry = tail(0.05, GRID, None, np.linspace(-30, -10, 71), 71)
    assert (entry["bound"], entry["db"], entry["db_low"]) == ("too-few", None, None)


@pytest.mark.parametrize("on_a_grid", [False, True])
@pytest.mark.parametrize("within_db", [0, 4])
def test_the_low_end_is_too_high_at_most_one_time_in_forty_with_uneven_bursts(on_a_grid, within_db):
    generator, truth_db, misses = np.random.default_rng(1), stats.norm.ppf(0.1, -20, np.hypot(4, within_db)), 0
    blocks = np.repeat(np.arange(80), np.tile([1, 2, 3, 10], 20))
    for _ in range(400):
        least_db = generator.normal(-20, 4, 80)[blocks] + generator.normal(0, within_db, len(blocks))
        success = (least_db <= GRID[:, None]).mean(1)
        low = tail(0.1, GRID, success, None if on_a_grid else least_db, independent_bursts(blocks))["db_low"]
        misses += low is not None and low > truth_db
    assert misses <= 10


def test_a_tail_off_the_grid_says_so():
    below, above = (tail(0.1, GRID, np.full(len(GRID), level), None, 100) for level in (0.3, 0))
    assert [below[key] for key in ("bound", "db", "db_low", "db_high")] == ["below", -40, None, -40]
    assert [above[key] for key in ("bound", "db", "db_low", "db_high")] == ["above", 0, 0, None]
    assert tail(0.1, GRID, None, np.full(100, np.inf), 100) == above


def test_the_tail_and_the_weakest_groups_of_a_linear_classifier():
    snr_db = np.arange(300) % 3 * 10
    frames = own_labels(linear(), noise(300), snr_db=snr_db)
    optimum = least_energy(linear(), frames.samples, frames.labels, [np.eye(32)] * 300) / energy(frames.samples).numpy()
    result = worst_case(linear(), frames, scale="none", channel="none", tail=0.25)
    few, *entries = result.curve("worst-case")["tail"]
    expected = np.quantile(10 * np.log10(optimum), [0.05, 0.1, 0.25], method="averaged_inverted_cdf")
    assert [entry["db"] for entry in entries] == pytest.approx(expected, abs=0.05)
    assert (few["bound"], result.tail().rows[0][1]) == ("too-few", "too few frames (needs 368)")
    weakest, labels = result.record["weakest"]["worst-case"], frames.labels.numpy()
    assert weakest["class"]["name"] == CLASSES[np.argmin([np.median(optimum[labels == k]) for k in range(5)])]
    assert weakest["snr"]["name"] == min((0, 10, 20), key=lambda level: np.median(optimum[snr_db == level]))


def test_frames_of_a_few_bursts_are_too_few():
    frames = own_labels(linear(), noise(300), bursts=np.arange(300) // 10)
    result = worst_case(linear(), frames, scale="none")
    assert {entry["bound"] for entry in result.curve("worst-case")["tail"]} == {"too-few"}
    assert "They come from 30 bursts." in repr(result)
