import pytest
import torch
from torch import nn

import fadeproof as fp
from fadeproof.core.seeds import seeded
from fadeproof.evaluation.selfcheck import checked_model
from fadeproof.receivers import thinning
from fadeproof.receivers.fast import gradient_copy, logits_and_gradient
from fadeproof.receivers.kernels import Stack

from toys import noise


class Wide(nn.Module):
    """A residual layer of 192 channels, whose weights have exactly this rank."""

    def __init__(self, rank):
        super().__init__()
        self.first, self.wide = nn.Conv1d(2, 192, 31, padding=15), nn.Conv1d(192, 192, 5, padding=2)
        self.last = nn.Linear(192 * 16, 4)
        self.wide.weight.data = torch.einsum("ork,rc->ock", torch.randn(192, rank, 5), torch.randn(rank, 192)) / 99

    def forward(self, x):
        x = self.first(x).relu()
        return self.last(nn.functional.max_pool1d((x + self.wide(x)).relu(), 2).flatten(1))


def receiver_of(build, *options):
    with seeded("thin"):
        return fp.Receiver(build(*options), "a,b,c,d", "unit-power")


def thin_copy(receiver, frames=16):
    return thinning.thinned(gradient_copy(receiver, noise(frames), "float32"), noise(frames))


def errors(copy, frames):
    """Of each frame's logits and gradient, relative to the module's own."""
    expected = logits_and_gradient(copy.exact, frames)
    found = logits_and_gradient(copy, frames, expected[0])
    return [(ours - true).norm(dim=1) / true.norm(dim=1) for ours, true in zip(found, expected, strict=True)]


@pytest.mark.parametrize("frames", [2, 16])
def test_a_layer_of_low_rank_is_factored_without_loss(frames):
    copy = thin_copy(receiver_of(Wide, 12), frames)
    assert (copy.description, copy.is_precise) == ("a low-rank float32 copy", False)
    logits, gradients = errors(copy, noise(70, seed=1))
    assert logits.max() < 1e-3
    assert gradients.median() < 1e-3


def test_the_factors_are_exact_when_the_copy_plays_under_autocast():
    copy = gradient_copy(receiver_of(Wide, 12), noise(16), "float32")
    layer = next(call.function for call in copy.tape if isinstance(call.function, Stack)).layers[1][0]
    x = noise(32 * 192).real.view(32, 192, 1, 32)
    with torch.autocast("cpu", torch.bfloat16):
        factored = thinning._factored(layer, x, x)
    torch.testing.assert_close(factored.forward(x), layer.forward(x), atol=1e-3, rtol=1e-3)


def test_a_layer_of_full_rank_stays_as_it_is():
    assert not thin_copy(receiver_of(Wide, 192)).is_thin


def test_a_factoring_that_disagrees_is_dropped(monkeypatch):
    monkeypatch.setattr(thinning, "_MOST_ENERGY_LOST", 0.9)
    assert not thin_copy(receiver_of(Wide, 192)).is_thin


def test_a_filter_that_no_trial_frame_excites_is_kept():
    receiver = receiver_of(Wide, 12)
    first, wide = receiver.module.first, receiver.module.wide
    first.weight.data[0], first.bias.data[0] = 0, -5
    first.weight.data[0, 0, 15] = 1  # fires on a spike alone
    with seeded("spike"):
        wide.weight.data[:, 0] = torch.randn(192, 5)
    copy = thin_copy(receiver)
    assert copy.is_thin
    assert errors(copy, noise(9, seed=1) + 300 * torch.eye(32)[5])[1].median() < 1e-3


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_only_the_automatic_precision_thins(precision):
    assert checked_model(receiver_of(Wide, 12), noise(16), precision)[0].copy.is_thin == (precision == "auto")


@pytest.mark.usefixtures("short_far_search")
def test_a_layer_of_nearly_low_rank_needs_the_same_power_through_its_thin_copy():
    receiver, samples = receiver_of(Wide, 12), noise(24)
    receiver.module.wide.weight.data += 0.003 * receiver_of(Wide, 192).module.wide.weight.data
    frames = fp.Frames(samples, receiver.decide(samples), receiver.classes)
    options = {"threats": "worst-case", "effort": 0.5}
    thin, whole = (fp.audit(receiver, frames, precision=p, **options) for p in ("auto", "float32"))
    assert "low-rank" in thin.record["model"]["gradients"]
    assert thin.curve("worst-case")["db_at_half"] == pytest.approx(whole.curve("worst-case")["db_at_half"], abs=0.2)
