import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fadeproof.core.seeds import Streams, mix, seeded


def test_the_mixer_is_splitmix64():
    # The first outputs for state 0, from Vigna's reference splitmix64.c.
    states = torch.tensor([(k * 0x9E3779B97F4A7C15 + 2**63) % 2**64 - 2**63 for k in (1, 2, 3)])
    assert [value % 2**64 for value in mix(states).tolist()] == [
        0xE220A8397B1DCDAF,
        0x6E789E6AA1B965F4,
        0x06C45D188009454F,
    ]


def test_draws_follow_their_distributions():
    streams = Streams.of(1, "test", torch.arange(400))
    assert stats.kstest(streams.uniform(50).flatten(), "uniform").pvalue > 0.001
    assert stats.kstest(streams.normal(51).flatten(), "norm").pvalue > 0.001
    assert stats.kstest(streams.complex_normal(50).abs().square().flatten(), "expon").pvalue > 0.001
    assert stats.chisquare(streams.integers(7, 50).flatten().bincount()).pvalue > 0.001


def test_seeds_purposes_frames_and_copies_are_independent():
    index = torch.arange(2)
    streams = Streams.of(0, "a", index)
    sources = [streams, Streams.of(1, "a", index), Streams.of(0, "b", index), streams.fork("x"), streams.repeat(2)]
    correlations = np.corrcoef(torch.cat([source.normal(10_000) for source in sources]))
    assert abs(correlations - np.eye(len(correlations))).max() < 0.04  # four standard errors


@given(st.lists(st.integers(0, 2**40), min_size=1, max_size=20), st.integers(-5, 2**70))
def test_a_draw_depends_only_on_its_own_index(index, seed):
    together = Streams.of(seed, "p", torch.tensor(index)).uniform(3)
    assert together[-1].equal(Streams.of(seed, "p", torch.tensor(index[-1:])).uniform(3)[0])


def test_seeded_restores_the_global_generator():
    before = torch.get_rng_state()
    with seeded(1):
        first = torch.rand(3)
    with seeded(1):
        assert torch.rand(3).equal(first)
    assert torch.get_rng_state().equal(before)
