"""The paper's claims, each as a statistic of what one seed measured."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fadeproof.core.intervals import Floats
from fadeproof.studies.cells import Done
from fadeproof.studies.claims import Claim
from fadeproof.studies.papers.estimation.experiment import (
    BAND_FIXED,
    COUNT_FIXED,
    DEFAULT,
    NETWORKS,
    PER_ACTIVE_TAP,
    SNR_DB,
    SWEEPS,
    TAPS,
    WHOLE_CHANNEL,
    Setup,
)

Seed = dict[Setup, dict[str, Any]]
Statistic = Callable[[Seed], Any]

NAMES = {"ls": "LS", "dft": "DFT", "lmmse": "MMSE", "omp": "OMP", "sdnet": "SDNet", "sdrnet": "SDRNet"}
_TIE_DB, _TIE_PERCENT = 0.01, 0.1  # a smaller gap is no order
_MUCH_DB = 1  # the least that counts as a clear change
_INSENSITIVE_DB = 3
_ORDER = (
    ("sdrnet", "sdnet", ""),
    ("sdnet", "omp", ""),
    ("omp", "lmmse", ""),
    ("lmmse", "ls", "LS joined by straight lines"),
    ("lmmse", "dft", "LS interpolated in delay"),
)


def error_db(seed: Seed, estimator: str, setup: Setup = DEFAULT) -> Floats:
    """NMSE against SNR."""
    return 10 * np.log10(seed[setup]["nmse"][estimator])


def swept_db(seed: Seed, estimator: str, sweep: str) -> Floats:
    """For each value of a sweep, the mean over SNRs of the NMSE in dB."""
    whole = np.array([error_db(seed, estimator, setup).mean() for setup in SWEEPS[sweep].values()])
    return whole - 10 * np.log10(list(SWEEPS[sweep])) if sweep == PER_ACTIVE_TAP else whole


def _error_gap(better: str, worse: str) -> Statistic:
    return lambda seed: (error_db(seed, worse) - error_db(seed, better)).mean()


def _ber_gap(better: str, worse: str) -> Statistic:
    return lambda seed: 100 * np.mean(1 - np.divide(*map(seed[DEFAULT]["ber"].get, (better, worse))))


def _at_20_db(taps: int) -> Statistic:
    return lambda seed: seed[DEFAULT]["nmse"]["sdrnet"][SNR_DB.index(20)] / taps


def _rise(estimator: str, sweep: str, start: int, end: int) -> Statistic:
    places = [list(SWEEPS[sweep]).index(value) for value in (start, end)]
    return lambda seed: np.diff(swept_db(seed, estimator, sweep)[places])[0]


def _steadier(sweep: str) -> Statistic:
    return lambda seed: np.ptp(swept_db(seed, "sdnet", sweep)) - np.ptp(swept_db(seed, "sdrnet", sweep))


def all_claims(seeds: Callable[[Done], list[Seed]]) -> Iterator[Claim]:
    def claim(text: str, paper: str, words: str, statistic: Statistic, unit: str = "dB", **test: Any) -> Claim:
        return Claim(text, paper, words, lambda done: list(map(statistic, seeds(done))), unit=unit, **test)

    def steadier(figure: int, what: str, sweep: str, setting: str = "") -> Claim:
        return claim(
            f"Fig. {figure}: SDRNet is the less sensitive to {what}",
            "SDRNet's curve is the smoother.",
            "the range of SDNet's error less that of SDRNet's",
            _steadier(sweep),
            above=_TIE_DB,
            setting=setting,
            added_later=sweep == PER_ACTIVE_TAP,
        )

    def ordered(
        figure: int, what: str, words: str, gap: Callable[[str, str], Statistic], **test: Any
    ) -> Iterator[Claim]:
        for better, worse, setting in _ORDER:
            text = f"Fig. {figure}: {NAMES[better]} has {what} than {'LS' if setting else NAMES[worse]}"
            yield claim(text, "SDRNet < SDNet < OMP < MMSE < LS.", words, gap(better, worse), setting=setting, **test)

    yield from ordered(7, "less error", "the gap in error, averaged over SNRs", _error_gap, above=_TIE_DB)
    yield claim(
        "Fig. 7: SDRNet is clearly below OMP at every SNR",
        "The networks' error is significantly lower over the whole range.",
        "the least gap in error over SNRs",
        lambda seed: (error_db(seed, "omp") - error_db(seed, "sdrnet")).min(),
        above=_MUCH_DB,
    )
    for setting, taps in {"over the channel's energy": 1, f"per tap, of {TAPS}": TAPS}.items():
        text, paper = "Fig. 7: SDRNet's error at 20 dB is 4e-5", "An MSE as low as 0.00004."
        yield claim(text, paper, "that error", _at_20_db(taps), "", below=4.5e-5, setting=setting)
    words = "the share of bit errors saved, averaged over SNRs"
    yield from ordered(8, "fewer bit errors", words, _ber_gap, unit="%", above=_TIE_PERCENT)
    readings: dict[str, Statistic] = {
        "SNR is Es/N0": lambda seed: seed[DEFAULT]["ber"]["sdrnet"][SNR_DB.index(10)],
        "SNR is Eb/N0": lambda seed: seed[DEFAULT]["ber_at_eb_n0"],
    }
    for setting, ber in readings.items():
        text = "Fig. 8: SDRNet's BER at 10 dB is under 0.01"
        yield claim(text, "So says the abstract.", "that BER", ber, "", below=0.01, setting=setting)

    for sweep in (BAND_FIXED, COUNT_FIXED):
        of_sweep, words = partial(claim, setting=sweep), "the error at an interval of 12 less that at 4"
        text, paper = "Fig. 9: SDNet's error rises clearly with the pilot interval", "It is much higher at 12."
        yield of_sweep(text, paper, words, _rise("sdnet", sweep, 4, 12), above=_MUCH_DB)
        text, paper = "Fig. 9: SDRNet's error hardly changes with it", "The change is not significant."
        yield of_sweep(text, paper, words, _rise("sdrnet", sweep, 4, 12), above=-_MUCH_DB, below=_MUCH_DB)
        yield steadier(9, "the interval", sweep, sweep)

    yield claim(
        "Fig. 10: SDRNet's error falls with every doubling of the pilots",
        "It falls steadily from 8 to 64.",
        "the least fall",
        lambda seed: -np.diff(swept_db(seed, "sdrnet", "pilots")).max(),
        above=_TIE_DB,
    )
    text, paper = "Fig. 10: SDNet's error rises again at 64 pilots", "It rebounds slightly."
    yield claim(text, paper, "the error at 64 less that at 32", _rise("sdnet", "pilots", 32, 64), above=_TIE_DB)
    yield claim(
        "Fig. 10: neither network is sensitive to the number of pilots",
        "Both vary within a limited range.",
        "the wider of the two ranges of error",
        lambda seed: max(np.ptp(swept_db(seed, name, "pilots")) for name in NETWORKS),
        below=_INSENSITIVE_DB,
    )
    yield steadier(10, "the number of pilots", "pilots")

    for sweep in (WHOLE_CHANNEL, PER_ACTIVE_TAP):
        of_sweep = partial(claim, setting=sweep, added_later=sweep == PER_ACTIVE_TAP)
        words = "the error at 6 less that at 3"
        for name in NETWORKS:
            text, paper = f"Fig. 11: {NAMES[name]}'s error falls from 3 taps to 6", "It falls slightly."
            yield of_sweep(text, paper, words, _rise(name, sweep, 3, 6), below=-_TIE_DB)
        words = "the error at 12 less that at 6"
        text, paper = "Fig. 11: SDNet's error rises clearly from 6 taps to 12", "It rises significantly."
        yield of_sweep(text, paper, words, _rise("sdnet", sweep, 6, 12), above=_MUCH_DB)
        text, paper = "Fig. 11: SDRNet's error is level from 6 taps to 12", "It stays stable."
        yield of_sweep(text, paper, words, _rise("sdrnet", sweep, 6, 12), above=-_MUCH_DB, below=_MUCH_DB)
        yield steadier(11, "sparsity", sweep, sweep)
