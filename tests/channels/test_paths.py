import numpy as np
import pytest
import torch

from fadeproof import InputError
from fadeproof.channels import TDL, Multipath, PathLoss, Paths, as_channel
from fadeproof.core.seeds import Streams

RATE_HZ = 15.36e6


def streams(count):
    return Streams.of(0, "paths", torch.arange(count))


@pytest.fixture(scope="module")
def sionna():
    with torch.random.fork_rng():
        from sionna.phy import channel
    return channel


@pytest.mark.parametrize("model", "ABCDE")
def test_tdl_profiles_and_fading_are_sionnas(model, sionna):
    theirs = sionna.tr38901.TDL(model, 300e-9, 3.5e9, device="cpu")
    ours = as_channel(f"tdl-{model.lower()}:delay_spread_s=300e-9:sample_rate_hz={RATE_HZ}")
    delays, powers = ours.profile()
    if theirs.los:  # Sionna counts the line of sight and the Rayleigh path at its delay as one tap
        assert powers[0] / powers[1] == pytest.approx(float(theirs.k_factor), rel=1e-4)
        delays, powers = delays[1:], torch.cat([powers[:2].sum(0, keepdim=True), powers[2:]])
    assert delays.numpy() == pytest.approx(theirs.delays.numpy() * RATE_HZ, rel=1e-5)
    assert powers.numpy() == pytest.approx(theirs.mean_powers.numpy(), rel=1e-4)

    gains = ours.draw(streams(8000), 32).gains
    frequencies = torch.fft.fftfreq(32) * RATE_HZ
    wanted = sionna.cir_to_ofdm_channel(frequencies, *theirs(8000, 1, RATE_HZ)).reshape(8000, 32)
    assert (gains.mH @ gains - wanted.mH @ wanted).abs().max() / 8000 < 0.08
    # The fourth moment tells Rayleigh fading (2) from a line of sight (near 1.2).
    assert gains.abs().pow(4).mean() == pytest.approx(float(wanted.abs().pow(4).mean()), rel=0.08)


def test_sionnas_paths_give_sionnas_response(sionna):
    a, tau = sionna.tr38901.TDL("C", 300e-9, 3.5e9, num_rx_ant=2, device="cpu")(3, 2, RATE_HZ)
    paths = Paths(a, tau, RATE_HZ)
    wanted = sionna.cir_to_ofdm_channel(torch.fft.fftfreq(64) * RATE_HZ, a, tau)[..., 0, :].reshape(6, 64)
    drawn = (paths * PathLoss(paths.loss_db)).draw(streams(60), 64).gains
    distance, nearest = (drawn[:, None] - wanted).abs().amax(2).min(1)
    assert distance.max() < 1e-4
    assert len(nearest.unique()) == 6


def test_whole_delays_are_a_circular_convolution():
    sent = streams(2).complex_normal(16)
    arrived = Paths([3, 4j], delay_samples=[1, 19]).draw(streams(2), 16).apply(sent)
    assert torch.allclose(arrived, 0.6 * sent.roll(1, 1) + 0.8j * sent.roll(3, 1), atol=1e-5)


def test_a_ray_tracers_padding_and_scale_count_for_nothing():
    a = np.array([[1e-7, 2e-7j, 0], [3e-7, 0, 0]]).reshape(2, 1, 1, 1, 3, 1)
    tau = np.array([[0, 1e-7, -1], [2e-7, -1, -1]]).reshape(2, 1, 3)
    delays, powers = Paths(a, tau, 25e6).profile()
    assert delays.tolist() == pytest.approx([0, 2.5, 5])
    assert powers.tolist() == pytest.approx([1 / 14, 4 / 14, 9 / 14])


@pytest.mark.parametrize(
    "channel", [Multipath(), TDL("D", 1e-7, RATE_HZ), Paths([[1, 2], [3, 4j]], delay_samples=[[0, 0.5], [1.5, 9]])]
)
def test_a_draw_does_not_depend_on_its_batch(channel):
    assert torch.allclose(channel.draw(streams(9), 32).gains[4:5], channel.draw(streams(9)[4:5], 32).gains, atol=1e-6)


def test_paths_come_from_a_file(tmp_path):
    np.savez(tmp_path / "rays.npz", a=[1, 1j], tau=[0, 1e-6])
    assert as_channel(f"{tmp_path}/rays.npz:sample_rate_hz=2.5e6").profile()[0].tolist() == pytest.approx([0, 2.5])
    with pytest.raises(InputError, match=r"rays\.npz: it needs sample_rate_hz"):
        as_channel(tmp_path / "rays.npz")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_channel("tdl-c"), "needs a delay spread and a sample rate"),
        (lambda: as_channel("tdl-c:delay_spread_s=300:sample_rate_hz=1e6"), "in seconds"),
        (lambda: Paths([1, 2], delay_samples=[0]), "one delay"),
        (lambda: Paths([1], delay_samples=[-2]), "must lie from 0"),
        (lambda: Paths([0], delay_samples=[0]), "every path gain is zero"),
        (lambda: Paths([np.nan], delay_samples=[0]), "NaN"),
    ],
)
def test_bad_paths_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
