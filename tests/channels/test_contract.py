"""What every channel must do."""

import numpy as np
import pytest
import torch
from scipy import stats

import fadeproof as fp
from fadeproof.channels import Flat, Multipath, PathLoss, Rayleigh, Rician, Shadowing, as_channel
from fadeproof.core.power import energy
from fadeproof.core.seeds import Streams

from toys import matrices, noise

N = 16


def named(value):
    """A test id without the address, which differs between processes."""
    return str(value).partition(" at 0x")[0]


class Echo:
    """A user's fixed channel."""

    def apply(self, sent):
        return 0.8 * sent + 0.6j * sent.roll(3, -1)


def own_fading(streams, samples):
    """A user's random channel, which draws from torch's global generator."""
    gains = torch.randn(len(streams), samples, dtype=torch.complex64)
    return lambda sent: gains * sent


BUILT_IN = [
    *(
        "none",
        "flat",
        "rayleigh",
        "rician",
        "rician:k_factor=0.5:per_sample=true",
        "multipath",
        "multipath:taps=4:active=2",
    ),
    *(
        "timing-offset",
        "carrier-phase",
        "carrier-error",
        "flat,multipath,timing-offset",
        "carrier-error,multipath,rayleigh",
    ),
]
UNIT_GAIN = [*BUILT_IN, Echo(), own_fading]
EVERY = [*UNIT_GAIN, "multipath,path-loss:loss_db=20,shadowing"]


def draw(spec, count=5, samples=N):
    return as_channel(spec).draw(Streams.of(0, "test", torch.arange(count)), samples)


@pytest.mark.parametrize("spec", EVERY, ids=named)
def test_apply_adjoint_solve_and_largest_gain_agree_with_the_dense_matrix(spec):
    drawn = draw(spec)
    dense, x = matrices(drawn), noise(5, N)
    column, hermitian = x.numpy()[..., None], dense.conj().swapaxes(1, 2)
    np.testing.assert_allclose(drawn.apply(x), (dense @ column)[..., 0], atol=1e-4)  # which is linearity
    np.testing.assert_allclose(drawn.adjoint(x), (hermitian @ column)[..., 0], atol=1e-4)
    solution = np.linalg.solve(hermitian @ dense + 0.1 * np.eye(N), hermitian @ column)
    np.testing.assert_allclose(drawn.solve(x, 0.1), solution[..., 0], atol=2e-3)
    np.testing.assert_allclose(drawn.largest_gain(), np.linalg.norm(dense, 2, axis=(1, 2)), rtol=5e-3)


@pytest.mark.parametrize("spec", EVERY, ids=named)
def test_rows_may_be_chosen_and_repeated(spec):
    rows = torch.tensor([3, 0, 3, 3, 1])
    np.testing.assert_allclose(matrices(draw(spec)[rows]), matrices(draw(spec))[rows], atol=1e-6)


@pytest.mark.parametrize("spec", UNIT_GAIN, ids=named)
def test_unit_mean_gain(spec):
    x = noise(20_000, N)
    assert energy(draw(spec, len(x)).apply(x)).sum() / energy(x).sum() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("spec", BUILT_IN)
def test_a_draw_does_not_depend_on_its_batch(spec):
    alone = as_channel(spec).draw(Streams.of(0, "test", torch.tensor([4])), N)
    np.testing.assert_allclose(matrices(alone)[0], matrices(draw(spec))[4], atol=1e-6)


def gains(channel, count=4000):
    return draw(channel, count).apply(torch.ones(count, N, dtype=torch.complex64))


@pytest.mark.parametrize(
    ("channel", "magnitude"),
    [
        (Flat(), stats.rayleigh(scale=0.5**0.5)),
        (Rayleigh(), stats.rayleigh(scale=0.5**0.5)),
        (Multipath(), stats.rayleigh(scale=0.5**0.5)),  # at any one frequency
        (Rician(4), stats.rice(8**0.5, scale=0.1**0.5)),  # ν² = K / (K + 1), 2σ² = 1 / (K + 1)
        (Shadowing(8), stats.lognorm(8 * np.log(10) / 20)),
    ],
    ids=named,
)
def test_the_distribution_of_the_gain(channel, magnitude):
    assert stats.kstest(gains(channel)[:, 0].abs(), magnitude.cdf).pvalue > 0.001


def test_flat_fading_holds_for_a_frame_and_rayleigh_does_not():
    assert gains(Flat()).diff().abs().max() == 0
    fast = gains(Rayleigh())
    assert (fast[:, 0] * fast[:, 1].conj()).mean().abs() < 0.06


def test_multipath_is_a_circular_convolution_with_sparse_taps():
    dense = matrices(draw(Multipath(8, 3), 300))
    active = abs(dense[:, :, 0]) > 1e-5
    assert (active.sum(1) == 3).all()
    assert not active[:, 8:].any()
    assert stats.chisquare(active[:, :8].sum(0)).pvalue > 0.001
    np.testing.assert_allclose(dense[:, :, 5], np.roll(dense[:, :, 0], 5, 1), atol=1e-6)


def test_path_loss_scales_the_same_fading():
    lossy = gains(Rayleigh() * PathLoss(loss_db=10, distance=10, exponent=3))
    np.testing.assert_allclose(lossy, gains(Rayleigh()) * 10 ** (-40 / 20), rtol=1e-5)


def test_timing_offsets_and_carrier_errors_cover_their_ranges():
    delays = abs(matrices(draw("timing-offset:max_delay_samples=3", 200))[:, :, 0]).argmax(1)
    assert set(delays) == {0, 1, 2, 3}
    cycles = gains("carrier-error:max_cycles_per_sample=0.01")[:, 1].angle() / (2 * np.pi)
    assert stats.kstest(cycles, stats.uniform(-0.01, 0.02).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("raleigh", "Did you mean 'rayleigh'"),
        ("multipath:tap=3", "does not take these settings"),
        ("multipath:taps=3", "active <= taps"),
        (lambda sent: sent + torch.randn_like(sent), "not linear"),
        (lambda sent: sent[:, :3], "turns shape"),
    ],
)
def test_a_bad_channel_is_named(spec, message):
    with pytest.raises(fp.InputError, match=message):
        draw(spec)
