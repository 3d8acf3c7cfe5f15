import pytest
import torch
from torch import nn

import fadeproof as fp
from fadeproof.core.power import inner, unit
from fadeproof.core.seeds import seeded
from fadeproof.receivers.fast import gradient_copy
from fadeproof.receivers.networks import cnn1d, cnn2d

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


def test_a_copy_that_disagrees_is_dropped():
    assert gradient_copy(receiver_of(SharedConvolution), noise(16)).rewrite is None
