import numpy as np
import pytest
import torch

import fadeproof as fp
from fadeproof.channels import Measured, Multipath, PathLoss, Paths, Shadowing, as_channel
from fadeproof.core.power import energy
from fadeproof.core.seeds import Streams
from fadeproof.ofdm import can_sound, sound, sounding_nmse

CHANNELS = [
    "none",
    "flat",
    "rician",
    "multipath,shadowing",
    "tdl-c:delay_spread_s=300e-9:sample_rate_hz=15.36e6",
    Paths([1, 0.5j], delay_samples=[0, 2.5]),
    Measured(1 + 0.5 * np.exp(-0.3j * np.arange(64)), sample_rate_hz=5e6),
    lambda x: x + 0.5j * x.roll(3, -1),
]


@pytest.mark.parametrize("samples", [16, 100])
@pytest.mark.parametrize("channel", CHANNELS, ids=range(len(CHANNELS)))
def test_the_estimate_acts_like_the_channel(streams, channel, samples):
    drawn, sent = as_channel(channel).draw(streams(32), samples), streams(32).fork("sent").complex_normal(samples)
    assert can_sound(channel, samples)
    for estimator, most in (("lmmse", 2e-3), ("perfect", 1e-10)):
        estimated = sound(channel, drawn, estimator, 30, streams(32).fork("pilots"))
        assert energy(estimated.apply(sent) - drawn.apply(sent)).sum() < most * energy(drawn.apply(sent)).sum()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("channel", CHANNELS, ids=range(len(CHANNELS)))
def test_cuda_gives_the_same_estimate(streams, channel):
    on_cpu, on_gpu = (
        sound(channel, as_channel(channel).draw(some, 128), "data-aided", 20, some.fork("pilots")).gains
        for some in (streams(32), Streams(streams(32).keys.cuda()))
    )
    assert on_gpu.is_cuda
    assert energy(on_gpu.cpu() - on_cpu).sum() < 1e-6 * energy(on_cpu).sum()


def test_a_network_is_trained_for_frames_shorter_than_the_channel():
    assert sounding_nmse("sdnet", 0, samples=8) < 0.8 * sounding_nmse("omp", 0, samples=8)


def test_the_nmse_is_the_closed_form():
    assert sounding_nmse("lmmse", 10) == pytest.approx(0.1 / 1.1, rel=0.03)  # 32 taps from 32 pilots
    assert sounding_nmse("lmmse", 0, "flat") == pytest.approx(1 / 33, rel=0.08)  # one tap from 32 pilots


@pytest.mark.parametrize("estimator", ["lmmse", "sdrnet", "data-aided"])
def test_path_loss_and_the_batch_change_nothing(streams, no_training, estimator):
    near, far = Multipath() * Shadowing(), Multipath() * Shadowing() * PathLoss(120)
    wanted = sound(near, near.draw(streams(16), 128), estimator, 10, streams(16)).gains
    scaled = sound(far, far.draw(streams(16)[5:7], 128), estimator, 10, streams(16)[5:7]).gains
    assert torch.allclose(1e6 * scaled, wanted[5:7], atol=1e-3)


@pytest.mark.parametrize("channel", ["rayleigh", "rician:per_sample=true", "multipath,carrier-error"])
def test_a_channel_that_changes_within_a_frame_cannot_be_sounded(streams, channel):
    assert not can_sound(channel, 128)
    with pytest.raises(fp.InputError, match="changes within a frame"):
        sound(channel, as_channel(channel).draw(streams(2), 128), "ls", 10, streams(2))
