from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import fadeproof as fp
from fadeproof.core.power import inner, unit
from fadeproof.core.seeds import seeded
from fadeproof.evaluation import selfcheck
from fadeproof.receivers import fast, tracing
from fadeproof.receivers.fast import gradient_copy
from fadeproof.receivers.kernels import Stack
from fadeproof.receivers.networks import MCLDNN, cnn1d, cnn2d
from fadeproof.receivers.recurrent import frozen
from fadeproof.receivers.rewrites import Accelerated

from toys import noise


class Awkward(nn.Module):
    """Control flow, `view`, in-place operations, strides, groups, weight norm, and a branch around a batch norm."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv1d(2, 8, 3, padding="same"), nn.BatchNorm1d(8)
        self.second, self.fold = nn.Conv1d(8, 8, 3, stride=2, dilation=2, groups=2), nn.BatchNorm1d(8)
        self.dense = nn.utils.parametrizations.weight_norm(nn.Linear(56, 16))
        self.last = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 4))

    def forward(self, x):
        x = self.first(x)
        x = self.norm(x) + x
        if x.abs().sum() > 0:
            x = nn.functional.max_pool1d(self.fold(self.second(x)).relu_(), kernel_size=2)
        return self.last(self.dense(x.view(x.size(0), -1)))


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.conv, self.last = nn.Conv1d(2, 8, 3), nn.Linear(12, 4)
        self.rnn = kind(8, 12, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, x):
        return self.last(self.rnn(self.conv(x).transpose(1, 2))[0][:, -1])


class SharedConvolution(nn.Module):
    """One weight with two different batch norms after it, which cannot be folded."""

    def __init__(self):
        super().__init__()
        self.conv, self.norms = nn.Conv1d(2, 2, 3, padding=1), nn.ModuleList([nn.BatchNorm1d(2), nn.BatchNorm1d(2)])
        self.last = nn.Linear(64, 4)

    def forward(self, x):
        for norm in self.norms:
            x = norm(self.conv(x)).tanh()
        return self.last(x.flatten(1))


class Branched(nn.Module):
    """A skip that is read twice, even kernels, a stride, in-place sums, a size taken from the batch, and a softmax."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 6, (2, 4), padding=(0, 3)), nn.Conv2d(6, 6, (1, 3), padding="same")
        self.third, self.strided = nn.Conv1d(6, 6, 5, padding=2, bias=False), nn.Conv1d(6, 6, 3, stride=2)
        self.dense, self.norm, self.last = nn.Linear(6 * 17 + 6, 9), nn.BatchNorm1d(9), nn.Linear(9, 4)

    def forward(self, x):
        skip = self.first(x[:, None]).relu_()
        x = self.second(skip)
        x += skip
        x = nn.functional.relu(x).view(x.size(0), 6, -1)
        x = torch.cat([self.strided(self.third(x) + x).flatten(1), skip.mean((2, 3))], dim=1)
        return self.last(nn.functional.gelu(self.norm(self.dense(x)))).softmax(1)


class Gated(nn.Module):
    """Takes another path on batches that hold a spike, as no probe frame does."""

    def __init__(self):
        super().__init__()
        self.usual, self.spiked = nn.Linear(64, 4), nn.Linear(64, 4)

    def forward(self, x):
        return (self.spiked if x.abs().max() > 4 else self.usual)(x.flatten(1))


def receiver_of(build):
    with seeded("fast"):
        module = build()
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm1d):
                for values in (layer.running_mean, layer.running_var, layer.weight.data, layer.bias.data):
                    values.uniform_(0.3, 1.5)
    return fp.Receiver(module, "a,b,c,d", "unit-power")


def logits_and_gradient(function, frames):
    frames = frames.clone().requires_grad_()
    logits = function(frames)
    return logits.detach(), torch.autograd.grad(logits[:, 0].sum(), frames)[0]


BUILDERS = {
    "cnn1d": lambda: cnn1d(4, 32),
    "cnn2d": lambda: cnn2d(4, 32),
    "awkward": Awkward,
    "shared": SharedConvolution,
    "lstm": lambda: Recurrent(nn.LSTM),
    "gru": lambda: Recurrent(nn.GRU),
}


@pytest.mark.parametrize(("precision", "error", "cosine"), [("float32", 1e-4, 0.9999), ("bfloat16", 0.05, 0.95)])
@pytest.mark.parametrize("name", BUILDERS)
def test_the_copy_agrees_with_the_module_on_other_frames(name, precision, error, cosine):
    receiver = receiver_of(BUILDERS[name])
    copy = gradient_copy(receiver, noise(16), precision)
    assert copy.rewrite is not None
    logits, gradient = logits_and_gradient(copy, noise(9, seed=1))
    expected = logits_and_gradient(lambda x: receiver.module.eval()(receiver.inputs(x)), noise(9, seed=1))
    assert (logits - expected[0]).norm() <= error * expected[0].norm()
    assert inner(unit(gradient), unit(expected[1])).median() >= cosine


@pytest.mark.parametrize("frames", [1, 3, 70])
@pytest.mark.parametrize("build", [*map(BUILDERS.get, ("cnn1d", "cnn2d", "lstm", "gru")), Branched, partial(MCLDNN, 4)])
def test_a_tape_gives_every_frame_the_modules_own_gradient_at_any_batch_size(build, frames, monkeypatch):
    monkeypatch.setitem(tracing._MAX_BATCH, "cpu", 32)  # so that 70 frames are split
    receiver = replace(receiver_of(build), output="probabilities" if build is Branched else "logits")
    copy = gradient_copy(receiver, noise(3), "float32")
    assert any(isinstance(call.function, Stack) for call in copy.tape)
    for found, expected in zip(
        *(logits_and_gradient(f, noise(frames, seed=1)) for f in (copy, copy.exact)), strict=True
    ):
        assert ((found - expected).norm(dim=1) <= 1e-3 * expected.norm(dim=1)).all()


@pytest.mark.parametrize(
    "options", [{}, {"num_layers": 2, "bidirectional": True}, {"bias": False, "batch_first": True}]
)
@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_a_frozen_recurrent_layer_is_torchs(kind, options):
    with seeded("recurrent"):
        layer, x = kind(3, 5, **options), torch.randn(7, 7, 3, requires_grad=True)
        first = torch.randn(2, layer.num_layers * (1 + layer.bidirectional), 7, 5, requires_grad=True)
    function, start = (torch.gru, first[0]) if kind is nn.GRU else (torch.lstm, first.unbind())
    settings = layer.bias, layer.num_layers, 0.0, False, layer.bidirectional, layer.batch_first
    states, last = layer(x, start)
    expected = (states, last) if kind is nn.GRU else (states, *last)
    results = expected, frozen(function, torch.float32, x, start, list(layer.parameters()), *settings)
    losses = [sum(part.cumsum(2).sin().sum() for part in result) for result in results]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(loss, (x, first), retain_graph=True) for loss in losses))


@pytest.mark.parametrize("size", [2, 8])
def test_a_model_that_splits_its_own_batches_is_not_recorded(size):
    receiver = receiver_of(lambda: Around(lambda net, x: torch.cat([net.a(part) for part in x.split(size)])))
    copy = gradient_copy(receiver, noise(4), "float32")
    torch.testing.assert_close(copy(noise(20)), receiver.logits(noise(20)))


def test_a_path_that_depends_on_the_samples_is_not_recorded():
    copy, spiked = gradient_copy(receiver_of(Gated), noise(16)), noise(2) * torch.eye(32)[0]
    assert copy.tape is None
    torch.testing.assert_close(copy(spiked), copy.receiver.logits(spiked))


def test_a_copy_that_disagrees_is_dropped(monkeypatch):
    monkeypatch.setattr(Accelerated, "has_folded", lambda *_: True)  # drops every batch norm
    assert gradient_copy(receiver_of(Awkward), noise(16)).rewrite is None


class Rounding(torch.autograd.Function):
    forward = staticmethod(lambda context, x: (8 * x).round() / 8)
    backward = staticmethod(lambda context, gradient: gradient)


class Around(nn.Module):
    """last(body(self, x)), with a batch norm so mild that leaving it out would pass the check of agreement."""

    def __init__(self, body):
        super().__init__()
        self.body, self.mild, self.last = body, nn.BatchNorm1d(2), nn.Linear(64, 4)
        self.a, self.b = nn.Conv1d(2, 2, 3, padding=1), nn.Conv1d(2, 2, 1)

    def forward(self, x):
        return self.last(self.body(self, x).flatten(1))


def clips_a_view(net, x):
    x[:, 0].clamp_(-3, 3)
    return net.a(x)


def clips_the_data(net, x):
    x.data.clamp_(-3, 3)
    return net.a(x)


def clips_behind_a_view(net, x):
    flat = x.flatten(1)
    x.clamp_(-3, 3)
    return flat


# Each with whether it should still get a tape.
NEAR_MISSES = {
    "clips a view": (clips_a_view, False),
    "clips the data": (clips_the_data, False),
    "clips behind a view": (clips_behind_a_view, False),
    "a gradient of its own": (lambda net, x: x + 0.05 * Rounding.apply(net.a(x)), False),
    "a sum of convolutions": (lambda net, x: x + 0.01 * (net.a(x) + net.b(x)), True),
    "a projected skip": (lambda net, x: (net.mild(net.a(x)) + net.b(x)).relu_(), True),
    "a shared norm": (lambda net, x: net.mild(net.a(net.mild(x))), True),
    "a shared convolution": (lambda net, x: net.mild(net.a(x)) + net.a(x.flip(2)).tanh(), True),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_copy_is_exact_where_an_error_would_be_too_small_or_rare_for_the_probe(name):
    body, has_tape = NEAR_MISSES[name]
    with seeded("near"):
        module = Around(body)
    module.mild.running_var.fill_(0.96)
    copy = gradient_copy(fp.Receiver(module, "a,b,c,d", "unit-power"), noise(16), "float32")
    spiked = noise(9, seed=1) + 30 * torch.eye(32)[5]
    torch.testing.assert_close(*(logits_and_gradient(f, spiked) for f in (copy, copy.exact)), rtol=1e-3, atol=1e-5)
    assert (copy.tape is not None) == has_tape


@pytest.mark.parametrize("mask", [-1e4, -1e9, -1e30])
def test_a_copy_is_measured_on_the_outputs_that_are_not_masked_and_an_offset_is_no_error(mask):
    logits, error, slope = noise(16, 4).real, 0.2 * noise(16, 4, seed=1).real, noise(16)
    expected = (error - error.mean(1, keepdim=True)).norm() / (logits - logits.mean(1, keepdim=True)).norm()
    answers = ((torch.cat([own, torch.full((16, 1), mask)], 1), slope) for own in (logits + error + 7, logits))
    assert fast.agreement(*answers)[0] == pytest.approx(float(expected), rel=1e-4)


def test_noise_from_outside_torch_is_not_frozen_into_the_copy():
    draw = np.random.default_rng(0).normal
    receiver = receiver_of(lambda: Around(lambda net, x: x + torch.tensor(draw(0, 1e-3, 32)).float()))
    copy = gradient_copy(receiver, noise(16), "float32")
    assert not copy(noise(2)).equal(copy(noise(2)))


def test_a_model_is_not_blamed_for_the_rounding_of_its_copy(monkeypatch):
    monkeypatch.setattr(fast, "has_fast_bfloat16", lambda _: True)
    monkeypatch.setattr(selfcheck, "_MIN_CORRELATION", 0.999_999)  # which only float32 reaches
    monkeypatch.setattr(fast, "_BFLOAT16_PAYS_FROM", 0)
    # Not a recurrent network, whose bfloat16 copy needs AVX-512.
    receiver = receiver_of(
        lambda: nn.Sequential(
            nn.Conv1d(2, 12, 3), nn.Tanh(), nn.Conv1d(12, 12, 3), nn.Tanh(), nn.Conv1d(12, 4, 28), nn.Flatten()
        )
    )
    assert gradient_copy(receiver, noise(16)).description == "a bfloat16 copy"
    assert not selfcheck.checked_model(receiver, noise(16), "bfloat16")[0].trusted
    model, notes = selfcheck.checked_model(receiver, noise(16), "auto")
    assert (model.trusted, model.copy.description, notes) == (True, "a float32 copy", [])
