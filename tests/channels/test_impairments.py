"""Each impairment against its closed form."""

import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.channels.impairments import IMPAIRMENTS, Signal
from fadeproof.core.power import energy, power, unit
from fadeproof.core.seeds import Streams

from toys import noise

TIME = np.arange(128)
FREQUENCIES = np.array([[0.013], [-0.11], [0.3]])


def impaired(name, level, frames, neighbours=None):
    frames = torch.as_tensor(frames, dtype=torch.complex64)
    signal = Signal(frames, neighbours, Streams.of(0, "test", torch.arange(len(frames))))
    return IMPAIRMENTS[name].apply(signal, level).numpy()


def tones_at(time):
    """Tones that do not fit the frame, so that wrapping round would show."""
    return np.exp(2j * np.pi * FREQUENCIES * time) + 0.5 * np.exp(2j * np.pi * 0.21 * time)


def db(ratio):
    return 10 * np.log10(ratio)


@pytest.mark.parametrize(
    ("name", "level", "expected"),
    [
        ("gain", 20 * np.log10(2), 2 * tones_at(TIME)),
        ("phase", 90, 1j * tones_at(TIME)),
        ("carrier-offset", 0.25, 1j**TIME * tones_at(TIME)),
        ("timing", 0.25, tones_at(TIME - 0.25)),
        ("timing", -4, tones_at(TIME + 4)),
        ("sample-rate", 50000, tones_at(63.5 + (TIME - 63.5) / 1.05)),
        ("sample-rate", -50000, tones_at(63.5 + (TIME - 63.5) / 0.95)),
        ("multipath", 0, tones_at(TIME)),
    ],
)
@pytest.mark.parametrize("scale", [1e-6, 300])
def test_tones_come_out_as_the_formula_says_right_up_to_the_edges(name, level, expected, scale):
    error = abs(impaired(name, level, scale * tones_at(TIME)) / scale - expected)
    assert error.max() < 0.02


def test_a_frequency_in_hertz_is_over_the_sample_rate():
    signal = Signal(torch.ones(1, 400, dtype=torch.complex64), None, None)
    turned = IMPAIRMENTS["carrier-offset"].in_hertz(200e3).apply(signal, 500)
    assert turned[0, [100, 200]].tolist() == pytest.approx([1j, -1], abs=1e-5)  # one turn in 400 samples


def test_what_is_added_has_the_stated_power_and_shape():
    x, other = 3 * noise(200, 128), 0.1 * noise(200, 128, seed=1)
    shapes = {"dc-offset": torch.ones_like(x), "co-channel": other, "noise": None}
    for name, shape in shapes.items():
        added = torch.from_numpy(impaired(name, -10, x, other)) - x
        assert db((energy(added) / energy(x)).mean().item()) == pytest.approx(-10, abs=0.07)
        if shape is not None:
            turn = torch.linalg.vecdot(unit(shape), unit(added))
            assert turn.abs().numpy() == pytest.approx(1, abs=1e-4)
            assert stats.kstest(turn.angle(), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.01


def test_an_echo_is_a_late_copy_also_at_the_start_of_the_frame():
    gains = (impaired("echo", -6, tones_at(TIME)) - tones_at(TIME)) / tones_at(TIME - 4)
    assert abs(gains - gains[:, -1:]).max() < 0.01
    assert abs(gains[:, -1]) == pytest.approx(10 ** (-6 / 20), abs=1e-4)


@pytest.mark.parametrize("spread", [0.2, 1, 3])
def test_multipath_has_unit_energy_and_the_stated_delay_spread(spread):
    impulses = torch.zeros(30, 128)
    impulses[:, 40] = 1
    profiles = abs(impaired("multipath", spread, impulses + 0j)[:, 40:]) ** 2
    assert profiles.sum(1) == pytest.approx(1, abs=0.01)
    delay, profile = np.arange(88), profiles.mean(0)
    assert np.sqrt(profile @ delay**2 - (profile @ delay) ** 2) == pytest.approx(spread, rel=0.01)


def test_iq_imbalance_puts_an_image_at_the_mirrored_frequency():
    spectrum = abs(np.fft.fft(impaired("iq-imbalance", -20, np.exp(2j * np.pi * 9 / 128 * TIME)[None])[0] / 128)) ** 2
    assert (db(spectrum[-9] / spectrum[9]), spectrum[9] + spectrum[-9]) == pytest.approx((-20, 1), abs=1e-3)


def test_clipping_gaussian_samples_follows_bussgang():
    # Clipped at c standard deviations, the gain of the linear part is erf(c / √2), the share that is not clipped.
    x = noise(20, 4096)
    clipped, kept = impaired("clipping", 3, x), 1 - 2 * stats.norm.sf(10 ** (3 / 20))
    assert (clipped.real == x.numpy().real).mean() == pytest.approx(kept, abs=0.005)
    assert np.vdot(x.numpy(), clipped).real / energy(x).sum().item() == pytest.approx(kept, abs=0.005)


@pytest.mark.parametrize("bits", [5, 8])
def test_a_full_scale_tone_is_quantised_at_six_decibels_a_bit(bits):
    tone = np.exp(2j * np.pi * np.e / 100 * np.arange(8192))[None]
    rounded = impaired("quantisation", bits, tone)
    assert len(np.unique(rounded.real)) == 2**bits
    assert -db((abs(rounded - tone) ** 2).mean()) == pytest.approx(6.02 * bits + 1.76, abs=0.4)  # the textbook SQNR


def test_predicted_samples_keep_the_power_of_noise():
    signal = Signal(noise(2000, 128), None, Streams.of(0, "test", torch.arange(2000)))
    assert power(signal.around(8)[:, :8]).mean().item() == pytest.approx(1, abs=0.05)
    assert signal.around(8).clone().equal(signal.around(100)[:, 92:-92])


def test_a_model_is_not_blamed_for_the_edges():
    # The truth is the same window cut 4 samples earlier from a longer frame. Zeros or a wrap are what to beat.
    long, receiver = fp.generate(440, snr_db=[18], samples=160), fp.load_receiver()
    frames, truth = long.samples[:, 16:144], long.samples[:, 12:140]
    ours, wrapped = torch.from_numpy(impaired("timing", 4, frames)), frames.roll(4, 1)
    right = [(receiver.decide(x) == long.labels).double().mean().item() for x in (truth, ours)]
    assert right[1] == pytest.approx(right[0], abs=0.005)
    assert energy(ours - truth).median() < energy(wrapped - truth).median() / 8
