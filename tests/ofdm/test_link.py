import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfc

import fadeproof as fp
from fadeproof.channels import Paths
from fadeproof.core.power import power
from fadeproof.core.seeds import Streams
from fadeproof.ofdm import Link
from fadeproof.ofdm.media import through_paths

TDL_C = "tdl-c:delay_spread_s=300e-9:sample_rate_hz=15.36e6"


def q_function(x):
    return erfc(x / np.sqrt(2)) / 2


@pytest.mark.parametrize("channel", ["multipath", TDL_C])
def test_perfect_channel_ber_is_the_rayleigh_closed_form(channel):
    curve = fp.estimate("perfect", channel, snr_db=[0, 10, 20], frames=6000)["perfect"]
    per_bit = 10 ** (np.array(curve.snr_db) / 10) / 2
    wanted = (1 - np.sqrt(per_bit / (1 + per_bit))) / 2  # Gray-coded QPSK in Rayleigh fading
    assert curve.ber == pytest.approx(wanted, rel=0.04)


@pytest.mark.parametrize(
    ("modulation", "energy", "terms"),
    [  # The exact BER of Gray-coded square QAM in white noise, as weights of Q(k·d) for k = 1, 3, 5, ...
        ("qpsk", 1, [1]),
        ("QAM16", 5, [3 / 4, 2 / 4, -1 / 4]),
        ("64-qam", 21, [7 / 12, 6 / 12, -1 / 12, 0, 1 / 12, 0, -1 / 12]),
    ],
)
def test_ber_without_fading_is_the_gray_closed_form(modulation, energy, terms):
    curve = fp.estimate("perfect", "none", snr_db=[0, 7], frames=1000, modulation=modulation)["perfect"]
    distance = np.sqrt(10 ** (np.array(curve.snr_db) / 10) / energy)
    assert curve.ber == pytest.approx(
        sum(w * q_function((2 * k + 1) * distance) for k, w in enumerate(terms)), rel=0.04
    )


@pytest.mark.parametrize("snr_db", [0, 20, 60])
def test_ls_error_at_the_pilots_is_the_noise_power(streams, snr_db):
    link = Link(guard=(6, 5), null_dc=True)
    sent = link.transmit(streams(2000))
    estimate = fp.ofdm.as_estimator("ls", link, torch.device("cpu"))(sent.at(snr_db))
    error = (estimate - sent.truth.response)[:, link.grid.pilots]
    assert power(error).mean() == pytest.approx(10 ** (-snr_db / 10), rel=0.02)


@given(prefix=st.integers(0, 16), delays=st.lists(st.integers(0, 62), min_size=1, max_size=4), whole=st.booleans())
def test_the_channel_delays_the_continuous_signal(prefix, delays, whole):
    delays = np.array(delays) // 2 if whole else np.array(delays) / 2
    streams = Streams.of(0, "delays", torch.arange(1))
    link = Link(
        Paths(streams.complex_normal(len(delays)), delay_samples=delays), subcarriers=32, guard=2, prefix=prefix
    )
    symbols, paths = streams.complex_normal(2 * 28).reshape(1, 2, 28), link.channel.draw_paths(streams)

    def signal(t):  # two symbols with their prefixes; t = 0 is where the second one's prefix ends
        which, t = (1, t) if t >= -prefix else (0, t + 32 + prefix)
        return symbols[0, which].numpy() @ np.exp(2j * np.pi * np.arange(-14, 14) * t / 32) / np.sqrt(32)

    wanted = [
        sum(g * signal(n - delay) for g, delay in zip(paths.gains[0].numpy(), delays, strict=True)) for n in range(32)
    ]
    assert through_paths(link.grid, symbols, paths)[0].numpy() == pytest.approx(np.array(wanted), abs=2e-5)


@pytest.mark.parametrize("prefix", [0, 8, 20])
def test_a_short_prefix_gives_the_interference_that_it_should(prefix):
    # Of one path 20 samples late, the first 20 − prefix samples come from another symbol: an error of power 2 in each.
    link = Link(Paths([1], delay_samples=[20]), subcarriers=64, pilots=1, prefix=prefix)
    assert link.interference_power == pytest.approx(2 * (20 - prefix) / 64, rel=0.03)
    result = fp.estimate("perfect", link, snr_db=60, frames=200)
    assert (result["perfect"].ber[0] > 0.001) == (prefix < 20) == any("prefix" in note for note in result.notes)


@pytest.mark.parametrize("channel", ["multipath", TDL_C])
def test_a_long_enough_prefix_leaves_one_product_per_subcarrier(streams, channel):
    link = Link(channel, modulation="16-qam")
    sent = link.transmit(streams(20))
    symbols = link.grid.fill(link.modulation.modulate(sent.bits))
    assert torch.allclose(sent.signal, sent.truth.response * symbols, atol=2e-5)


def test_too_few_pilots_are_placed_so_that_no_two_taps_alias():
    def coherence(link):
        atoms = link.statistics.pilot_atoms
        return (atoms @ atoms.mH / atoms.shape[1]).fill_diagonal_(0).abs().max()

    assert coherence(Link(pilots=32)) < 1e-5
    assert coherence(Link(pilots=16)) < 0.5
    assert coherence(Link(pilot_interval=16)) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pilots": 300}, "256 subcarriers are used"),
        ({"pilots": 0}, "pilots must be a whole number from 1"),
        ({"pilots": 256}, "no bits are sent"),
        ({"pilots": [3, 3]}, "must rise"),
        ({"pilots": 32, "pilot_interval": 4}, "only one of the two"),
        ({"guard": 128}, "leave none"),
        ({"prefix": -1}, "prefix must be"),
        ({"subcarriers": 16}, "longer than a symbol"),
        ({"subcarriers": 10**9}, "from 1 to 8192"),
        ({"pilots": 2, "pilot_symbols": [1, 0]}, "one magnitude"),
        ({"modulation": "8psk"}, "no modulation named"),
        ({"channel": "rayleigh"}, "changes within a frame"),
    ],
)
def test_an_impossible_link_is_refused_with_the_reason(settings, message):
    with pytest.raises(fp.InputError, match=message):
        fp.estimate("ls", frames=1, **settings)


@pytest.mark.parametrize("amplitude", [0.1, 10])
def test_the_snr_holds_at_the_mean_gain_of_a_users_own_channel(amplitude):
    curve = fp.estimate("perfect", lambda sent: amplitude * sent, snr_db=[4], frames=500)["perfect"]
    assert curve.ber == pytest.approx([q_function(10**0.2)], rel=0.04)
