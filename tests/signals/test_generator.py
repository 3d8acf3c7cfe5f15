import numpy as np
import pytest
import torch
from scipy import integrate, stats

import fadeproof as fp
from fadeproof.core.power import mean_spectrum, power
from fadeproof.core.runs import overlap_reach
from fadeproof.core.seeds import Streams
from fadeproof.signals import modulators
from fadeproof.signals.constellations import pam, psk, qam
from fadeproof.signals.modulators import MODULATORS, SAMPLES_PER_SYMBOL

from toys import noise

STREAMS, LENGTH = Streams.of(0, "test", torch.arange(200)), 2048
Q = stats.norm.sf


# Symbol error rates at Es/N0 = g, from Proakis, Digital Communications, chapter 4; PSK by Craig's integral.
def pam_ser(order, g):
    return 2 * (1 - 1 / order) * Q(np.sqrt(6 * g / (order**2 - 1)))


def psk_ser(order, g):
    integrand = lambda angle: np.exp(-g * (np.sin(np.pi / order) / np.sin(angle)) ** 2) / np.pi  # noqa: E731
    return integrate.quad(integrand, 1e-9, np.pi - np.pi / order)[0]


def qam_ser(order, g):
    return 1 - (1 - pam_ser(order**0.5, g / 2)) ** 2


@pytest.mark.parametrize(
    ("name", "points", "snr_db", "ser"),
    [
        ("BPSK", psk(2), 2, psk_ser),
        ("QPSK", psk(4), 6, psk_ser),
        ("8PSK", psk(8), 11, psk_ser),
        ("PAM4", pam(4), 9, pam_ser),
        ("QAM16", qam(16), 13, qam_ser),
        ("QAM64", qam(64), 19, qam_ser),
    ],
)
def test_symbol_error_rate_after_a_matched_filter(name, points, snr_db, ser):
    snr = 10 ** (snr_db / 10)
    received = MODULATORS[name](STREAMS, LENGTH) + noise(len(STREAMS), LENGTH) * (SAMPLES_PER_SYMBOL / snr) ** 0.5
    matched = torch.fft.ifft(torch.fft.fft(received) * modulators.root_raised_cosine(LENGTH))[:, ::SAMPLES_PER_SYMBOL]
    wrong = points[(matched[..., None] - points).abs().argmin(2)] != modulators.draw_symbols(points, STREAMS, LENGTH)
    assert wrong.double().mean() == pytest.approx(ser(len(points), snr), rel=0.08)


@pytest.mark.parametrize("name", MODULATORS)
def test_unit_power(name):
    assert power(MODULATORS[name](STREAMS, LENGTH)).mean() == pytest.approx(1, abs=0.04)


def occupied_bandwidth(name, share=0.99):
    """In cycles per sample, about zero."""
    spectrum = mean_spectrum(MODULATORS[name](STREAMS, LENGTH) * torch.hann_window(LENGTH))
    frequency, order = torch.fft.fftfreq(LENGTH).abs().sort()
    return 2 * float(frequency[(spectrum[order].cumsum(0) >= share).int().argmax()])


@pytest.mark.parametrize(
    ("name", "share", "expected"),
    [
        *((name, 0.99, 1.17 / 8) for name in ("BPSK", "8PSK", "QAM64", "PAM4")),  # a raised cosine of roll-off 0.35
        ("QPSK", 0.99999, 1.33 / 8),  # ... which ends at 1.35 times the symbol rate
        ("CPFSK", 0.99, 1.2 / 8),  # MSK, from Murota and Hirade (1981), table 1
        ("AM-DSB", 0.9999, 2 * 5e3 / 200e3),
        ("AM-SSB", 0.999, 2 * 5e3 / 200e3),
        ("WBFM", 0.99, 2 * 2.576 * 25e3 / 200e3),  # Woodward's theorem: the spectrum is the deviation's distribution
    ],
)
def test_bandwidth(name, share, expected):
    assert occupied_bandwidth(name, share) == pytest.approx(expected, rel=0.04)


def test_gaussian_fsk_has_the_bandwidth_of_gmsk_at_index_one_half(monkeypatch):
    for bt, expected in {0.25: 0.86, 0.5: 1.04}.items():  # Murota and Hirade (1981), table 1, 99%
        monkeypatch.setitem(MODULATORS, "GMSK", lambda *arguments, bt=bt: modulators.fsk(0.5, bt, *arguments))
        assert occupied_bandwidth("GMSK") == pytest.approx(expected / 8, rel=0.03)


def test_ssb_has_one_sideband_and_frequency_modulations_a_constant_envelope():
    assert mean_spectrum(MODULATORS["AM-SSB"](STREAMS, LENGTH))[LENGTH // 2 :].sum() < 1e-8
    for name in ("CPFSK", "GFSK", "WBFM"):
        assert (MODULATORS[name](STREAMS, LENGTH).abs() - 1).abs().max() < 1e-5


@pytest.mark.parametrize("snr_db", [-10, 0, 18])
def test_the_label_is_the_true_snr(snr_db):
    noisy, signal = fp.generate(1100, snr_db=[snr_db]), fp.generate(1100, snr_db=[200]).samples
    for label in range(11):
        own = noisy.labels == label
        measured = power(signal[own]).mean() / power(noisy.samples[own] - signal[own]).mean()
        assert 10 * measured.log10() == pytest.approx(snr_db, abs=0.15)
    np.testing.assert_allclose(noisy.noise_power, 10 ** (-snr_db / 10))


def test_frames_are_balanced_independent_and_keyed_by_seed_and_index():
    frames = fp.generate(220, seed=3)
    assert frames.labels.bincount().tolist() == [20] * 11
    assert overlap_reach(frames) == 0
    np.testing.assert_allclose(fp.generate(30, seed=3).samples, frames.samples[:30], atol=1e-5)
    assert not torch.isclose(fp.generate(220, seed=4).samples, frames.samples).any()
