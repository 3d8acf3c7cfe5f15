import numpy as np
import pytest
import torch
from ofdm_peers import plain_omp, sionna_estimator

import fadeproof as fp
from fadeproof.channels import Paths
from fadeproof.core.power import power, squared_magnitude
from fadeproof.ofdm import ESTIMATORS, Link, as_estimator, estimate_response
from fadeproof.ofdm.decisions import evidence
from fadeproof.ofdm.modulation import MODULATIONS
from fadeproof.ofdm.omp import Omp

CPU = torch.device("cpu")
TDL_C = "tdl-c:delay_spread_s=300e-9:sample_rate_hz=15.36e6"


def nmse_db(result, name):
    return 10 * np.log10(result[name].nmse)


@pytest.fixture(scope="module")
def paper():
    return fp.estimate(snr_db=[0, 2, 5, 10, 15, 20, 30], frames=4000, seed=11)


def test_linear_estimators_and_the_genie_match_their_closed_forms(paper):
    # 32 even pilots see each of 32 taps in noise σ²/32. A tap's mean power is 1/32, or 1/6 if known to be active.
    noise = 10 ** (-np.array(paper["dft"].snr_db) / 10)
    assert paper["dft"].nmse == pytest.approx(noise, rel=0.03)
    assert paper["lmmse"].nmse == pytest.approx(noise / (1 + noise), rel=0.03)
    assert paper["genie"].nmse == pytest.approx(6 / (6 + 32 / noise), rel=0.03)


def test_shipped_sdrnet_beats_omp_and_not_the_genie(paper):
    gain = nmse_db(paper, "omp") - nmse_db(paper, "sdrnet")
    assert gain[0] >= 1.5
    assert gain.min() >= -0.1
    assert nmse_db(paper, "omp")[0] - nmse_db(paper, "sdnet")[0] >= 1.5
    assert (nmse_db(paper, "sdrnet") > nmse_db(paper, "genie")).all()


def test_data_aided_beats_sdrnet_and_nears_the_perfect_channel(paper):
    gain, high = nmse_db(paper, "sdrnet") - nmse_db(paper, "data-aided"), np.array(paper["omp"].snr_db) >= 10
    assert gain.min() > 0
    assert gain[high].min() >= 7
    assert (np.array(paper["data-aided"].ber) / paper["perfect"].ber)[high].max() <= 1.06
    # It cannot beat one who knows all 256 symbols and the six active taps.
    snr = 10 ** (np.array(paper["omp"].snr_db) / 10)
    assert (paper["data-aided"].nmse > 0.97 * 6 / (6 + 256 * snr)).all()


@pytest.mark.parametrize("channel", [TDL_C, "bcm43455c0.npy", "bcm4366c0.npy", "bcm43455c0.npy:block=1"])
def test_data_aided_beats_every_pilot_only_estimator_between_samples(request, channel):
    if ".npy" in channel:
        channel = str(request.getfixturevalue("public_data") / "csi-nexmon" / channel)
    result = fp.estimate("ls,dft,lmmse,omp,data-aided", channel, snr_db=20, frames=400)
    assert (result.link["used"], len(result.link["pilots"])) == ((256, 32) if channel == TDL_C else (52, 13))
    assert nmse_db(result, "data-aided") <= min(nmse_db(result, name) for name in ("ls", "dft", "lmmse", "omp")) - 3


@pytest.mark.parametrize(
    "settings",
    [
        {"modulation": "16-qam"},
        {"modulation": "64-qam"},
        {"guard": 16, "null_dc": True},
        {"guard": 16, "modulation": "16-qam"},
        {"pilots": 16},
        {"channel": "multipath:active=32"},
        {"channel": "tdl-d:delay_spread_s=1e-7:sample_rate_hz=2e5"},
    ],
    ids=str,
)
def test_data_aided_gains_on_other_links(settings):
    result = fp.estimate("lmmse,omp,data-aided", snr_db=[20, 40], frames=100, **settings)
    assert (nmse_db(result, "data-aided") < np.minimum(nmse_db(result, "lmmse"), nmse_db(result, "omp")) - 2).all()


@pytest.mark.parametrize("channel", ["multipath", TDL_C])
def test_data_aided_is_stable_at_the_ends_of_the_snr_range(streams, channel):
    sent = Link(channel).transmit(streams(60))
    estimator = as_estimator("data-aided", sent.link, CPU)
    lowest, highest = (power(estimator(sent.at(snr_db)) - sent.truth.response) for snr_db in (-10, 80))
    assert lowest.mean() < 1.5
    assert highest.median() < 1e-7
    assert highest.max() < 0.1  # between samples, a rare frame keeps a short stretch a quarter turn off


@pytest.mark.parametrize("name", MODULATIONS)
def test_soft_decisions_give_the_exact_posterior(streams, name):
    y, mean = streams(1).fork("y").complex_normal(50), streams(1).complex_normal(50)
    variance, noise, symbols = 0.2, 0.1, MODULATIONS[name].points
    # Given the symbol, H is Gaussian; the posterior is the mixture of those, weighted by how likely y is.
    spread, missed = noise + variance * squared_magnitude(symbols), y[0, :, None] - symbols * mean[0, :, None]
    weights = (-squared_magnitude(missed) / spread - spread.log()).softmax(1)
    shifts = variance * symbols.conj() * missed / spread
    shift = (weights * shifts).sum(1)
    left = (weights * (variance * noise / spread + squared_magnitude(shifts - shift[:, None]))).sum(1)
    slope, curvature = evidence(y, mean, torch.tensor([[variance]]), torch.tensor([[noise]]), MODULATIONS[name])
    assert torch.allclose(variance * slope[0], shift, atol=1e-5)
    assert torch.allclose(variance * (1 - variance * curvature[0]), left, atol=1e-5)


@pytest.mark.parametrize("name", ["ls", "lmmse"])
@pytest.mark.parametrize("settings", [{}, {"channel": TDL_C, "guard": (8, 7)}], ids=["paper", "tdl-c"])
def test_ls_and_lmmse_agree_with_sionna(streams, name, settings):
    link = Link(**settings)
    received = link.transmit(streams(8)).at(10)
    assert torch.allclose(as_estimator(name, link, CPU)(received), sionna_estimator(link, name)(received), atol=1e-3)


@pytest.mark.parametrize("stop", ["sparsity", "residual"])
@pytest.mark.parametrize("settings", [{}, {"pilots": 20}, {"channel": TDL_C}], ids=["even", "irregular", "tdl-c"])
def test_omp_agrees_with_a_plain_version(streams, stop, settings):
    link = Link(**settings)
    received = link.transmit(streams(50)).at(15)
    dictionary = np.exp(-2j * np.pi * np.outer(link.grid.frequencies[link.grid.pilots], link.statistics.delays) / 256)
    sparsity, noise = (6, None) if stop == "sparsity" else (16, 10**-1.5)
    wanted = np.stack([plain_omp(pilots, dictionary, sparsity, noise) for pilots in received.at_pilots.numpy()])
    assert Omp(sparsity, stop).taps(received).numpy() == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1, 300])
@pytest.mark.parametrize("name", ESTIMATORS[:-2])
def test_each_estimator_works_on_a_users_own_symbols_at_any_scale(paper, no_training, name, scale):
    generator = np.random.default_rng(0)

    def normal(*shape):
        return generator.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)

    taps = normal(600, 32) * generator.permuted(np.tile(np.arange(32) < 6, (600, 1)), axis=1) / np.sqrt(6)
    response = scale * np.fft.fftshift(np.fft.fft(taps, 256), 1)
    symbols = np.exp(0.5j * np.pi * (generator.integers(4, size=(600, 256)) + 0.5))
    symbols[:, 4::8] = 1
    received = response * symbols + scale * np.sqrt(0.1) * normal(600, 256)
    link = Link(pilots=range(4, 256, 8), pilot_symbols=1)
    given = received if name == "data-aided" else received[:, 4::8]
    estimate = estimate_response(given, link, name, noise_power=0.1 * scale**2).numpy()
    error = np.sum(np.abs(estimate - response) ** 2) / np.sum(np.abs(response) ** 2)
    assert error == pytest.approx(paper[name].nmse[3], rel=0.1)
    alone = estimate_response(given[7], link, name, noise_power=0.1 * scale**2, gain=scale**2).numpy()
    assert alone == pytest.approx(estimate[7], abs=0.01 * scale)


@pytest.mark.parametrize("paths", [3, 50])
def test_given_paths_have_their_true_covariance_and_a_genie(streams, paths):
    # One fixed response has a covariance of rank 1, so LMMSE fits a single gain to 32 pilots.
    channel = Paths(streams(1).complex_normal(paths), delay_samples=20 * streams(1).fork("delays").uniform(paths))
    result = fp.estimate("dft,lmmse,genie", channel, snr_db=20)
    gain = float(power(channel.draw(streams(1), 256).gains))
    assert result["lmmse"].nmse[0] == pytest.approx(0.01 / 32 / gain, rel=0.15)
    assert result["lmmse"].nmse < result["genie"].nmse < result["dft"].nmse


def test_boosted_pilots_are_trusted_more():
    link = Link(pilot_symbols=2)
    assert fp.estimate("lmmse", link, snr_db=0)["lmmse"].nmse[0] == pytest.approx(0.25 / 1.25, rel=0.03)


@pytest.mark.parametrize(
    ("received", "estimator", "noise_power", "message"),
    [
        (np.ones((2, 31)), "ls", 1, "32 pilots and 256 used"),
        (np.full((2, 32), np.nan), "ls", 1, "NaN"),
        (np.ones((2, 32)), "ls", 0, "above zero"),
        (np.ones((2, 32)), "data-aided", 1, "data subcarriers too"),
        (np.ones((2, 32)), "genie", 1, "is a bound"),
        (np.ones((2, 32)), "omp:sparsity=33", 1, "cannot exceed"),
    ],
)
def test_bad_symbols_and_settings_are_refused(received, estimator, noise_power, message):
    with pytest.raises(fp.InputError, match=message):
        estimate_response(received, Link(), estimator, noise_power=noise_power)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    "settings", [{}, {"channel": TDL_C, "prefix": 20}, {"guard": 8, "modulation": "16-qam"}], ids=str
)
def test_cuda_agrees_with_the_cpu(settings):
    names = [name for name in ESTIMATORS if not (settings and name.endswith("net"))]
    on_cpu, on_gpu = (
        fp.estimate(names, snr_db=[0, 20], frames=500, device=where, **settings) for where in ("cpu", "cuda")
    )
    for name in names:
        assert on_gpu[name].nmse == pytest.approx(on_cpu[name].nmse, rel=0.01)
        assert on_gpu[name].ber == pytest.approx(on_cpu[name].ber, rel=0.01)
