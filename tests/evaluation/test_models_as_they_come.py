"""A model's packaging must never change how strong it looks."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import fadeproof as fp
from fadeproof.attacks.least_power import SOFTNESS
from fadeproof.attacks.objectives import Objective
from fadeproof.core.seeds import seeded
from fadeproof.receivers.outputs import to_logits

from toys import CLASSES, Wrapped, half_db, linear, noise, own_labels, tones, trained_cnn, worst_case

pytestmark = pytest.mark.usefixtures("short_far_search")

FRAMES = tones(60)


@pytest.fixture(scope="module")
def plain_db():
    return half_db(worst_case(trained_cnn(), FRAMES))


def notes(result):
    return " ".join(result.record["notes"])


def by_hand_softmax(z):
    weights = (z - z.amax(1, keepdim=True)).exp()
    return weights / weights.sum(1, keepdim=True)


OUTPUTS = {
    "probabilities": lambda z: z.softmax(1),
    "saturated probabilities": lambda z: nn.functional.softmax(1000 * z, dim=1),
    "saturated, by hand": lambda z: by_hand_softmax(1000 * z),
    "log-probabilities": lambda z: z.log_softmax(1),
    "the log of saturated probabilities": lambda z: (1000 * z).softmax(1).log(),
    "a sigmoid for each class": lambda z: torch.sigmoid(z / 4),
    "a softmax after squeezing": lambda z: z.squeeze().log_softmax(1),
    "huge logits": lambda z: 1e4 * z,
    "tiny logits": lambda z: 1e-6 * z,
    "a tuple": lambda z: (z, z.mean()),
    "a dict": lambda z: {"features": z.sum(1), "logits": z},
    "squeezed": lambda z: z.squeeze(),
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_every_kind_of_output_gives_the_strength_of_logits(kind, plain_db):
    result = worst_case(Wrapped(trained_cnn(), after=OUTPUTS[kind]), FRAMES)
    assert half_db(result) == pytest.approx(plain_db, abs=0.1)
    assert not notes(result)


@pytest.mark.parametrize("mask", [-1e4, -1e9, -torch.inf])
def test_an_output_that_is_masked_off_leaves_the_search_aiming_at_the_leading_rival(mask):
    logits, wanted = torch.tensor([[5, 4, 2, 1, mask]]), torch.tensor([[False, True, True, True, True]])
    assert Objective(wanted, wanted, SOFTNESS).weights(to_logits(logits, "logits"))[0, 1] > 0.85


def test_an_output_that_is_masked_off_does_not_hide_that_a_model_is_random():
    module = Wrapped(trained_cnn(), after=lambda z: (z + torch.randn_like(z)).masked_fill(torch.arange(5) == 4, -1e9))
    assert "is random" in notes(worst_case(module, FRAMES, count=8, psr_db=[-10], device="cpu"))


@pytest.mark.parametrize(
    "after", [lambda z: z, torch.sigmoid, lambda z: torch.sigmoid(1000 * z)[:, 0], lambda z: z / 100 + 0]
)
def test_one_logit_or_one_sigmoid(after):
    two = linear(2)
    frames = own_labels(two, noise(60), ("noise", "signal"))
    one = worst_case(Wrapped(two, after=lambda z: after(z[:, 1:] - z[:, :1])), frames, frames.classes, "none")
    assert one.record["clean_accuracy"] == 1
    assert half_db(one) == pytest.approx(half_db(worst_case(two, frames, frames.classes, "none")), abs=0.1)


def taking(shape, to_rails):
    def before(x):
        assert x.shape[1:] == shape
        return to_rails(x)

    return Wrapped(trained_cnn(), before)


INPUTS = {
    "(B,N,2)": lambda: taking((32, 2), lambda x: x.mT),
    "(B,1,2,N)": lambda: taking((1, 2, 32), lambda x: x[:, 0]),
    "(B,2,N,1)": lambda: taking((2, 32, 1), lambda x: x[..., 0]),
    "complex": lambda: taking((32,), lambda x: torch.stack([x.real, x.imag], 1)),
    "anything, read as (B,N,2)": lambda: Wrapped(trained_cnn(), lambda x: x.reshape(len(x), 32, 2).mT),
    "float64": lambda: trained_cnn().double(),
    "float16": lambda: trained_cnn().half(),
    "changed in place": lambda: Wrapped(trained_cnn(), lambda x: x.mul_(2) / 2),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_input_layout_and_type_gives_the_same_result(kind, plain_db):
    assert half_db(worst_case(INPUTS[kind](), FRAMES)) == pytest.approx(plain_db, abs=0.1)


def test_a_module_in_training_mode_is_judged_in_evaluation_mode_and_left_as_it_was(plain_db):
    module = trained_cnn().train()
    module[2].eval()
    module[0].weight.requires_grad_(False)
    before = copy.deepcopy(module)
    assert half_db(worst_case(module, FRAMES)) == plain_db
    assert [layer.training for layer in module.modules()] == [layer.training for layer in before.modules()]
    assert all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))
    assert [(p.requires_grad, p.grad) for p in module.parameters()] == [
        (p.requires_grad, None) for p in before.parameters()
    ]


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_models_have_gradients(kind, device):
    with seeded("recurrent"):
        inner = nn.Sequential(
            Wrapped(kind(2, 8, 2, dropout=0.5, batch_first=True), after=lambda out: out[0]),
            nn.Flatten(),
            nn.Linear(256, 5),
        )
    result = fp.audit(
        fp.Receiver(inner, CLASSES, "unit-power"),
        fp.Frames(noise(24)),
        threats="worst-case",
        psr_db=[20],
        device=device,
    )
    assert result.curve("worst-case")["success"] == [1]
    assert "gradients" not in notes(result)
    assert inner.training


def test_it_works_inside_no_grad_and_inference_mode(plain_db):
    module = trained_cnn()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            result = worst_case(module, FRAMES)
        assert (half_db(result), notes(result)) == (plain_db, "")


MASKS = {
    "rounding": (lambda x: torch.round(8 * x) / 8, "straight through"),
    "fine rounding": (lambda x: (x * 128).floor() / 128, "straight through"),
    "detach": (lambda x: x.detach(), "straight through"),
    "a misleading gradient": (lambda x: x.detach() + 1e-3 * (x.flip(2) - x.flip(2).detach()), "straight through"),
    "an integer cast": (lambda x: (8 * x + 64.5).to(torch.uint8).float() / 8 - 8, "straight through"),
    "floor division": (lambda x: (8 * x + 0.5) // 1 / 8, "straight through"),
    "a look-up table": (lambda x: torch.linspace(-8, 8, 129)[(8 * x + 64.5).long()], "through its scores"),
    "rounding in NumPy": (lambda x: torch.from_numpy(np.round(8 * x.data.numpy()) / 8), "through its scores"),
    "a shattered gradient": (lambda x: x + 0.01 * torch.sin(1e5 * x), "through its scores"),
}


@pytest.mark.parametrize("kind", MASKS)
def test_useless_gradients_are_detected_and_cost_under_3_db(kind, plain_db):
    before, note = MASKS[kind]
    result = worst_case(Wrapped(trained_cnn(), before), FRAMES)
    assert note in notes(result)
    assert half_db(result) < plain_db + 3


def test_a_model_that_gives_only_its_decision_is_still_attacked(plain_db):
    result = worst_case(Wrapped(trained_cnn(), after=lambda z: nn.functional.one_hot(z.argmax(1), 5).float()), FRAMES)
    assert "through its scores" in notes(result)
    assert half_db(result) < plain_db + 3


def test_a_model_that_depends_on_its_batch_is_run_one_frame_at_a_time():
    result = worst_case(Wrapped(trained_cnn(), lambda x: 2 * x / x.abs().max()), FRAMES[:20], scale="none")
    alone = Wrapped(trained_cnn(), lambda x: 2 * x / x.abs().amax((1, 2), keepdim=True))
    assert "one frame at a time" in notes(result)
    assert half_db(result) == pytest.approx(half_db(worst_case(alone, FRAMES[:20], scale="none")), abs=0.1)


def test_a_random_model_is_detected_attacked_and_repeatable(plain_db):
    module = Wrapped(trained_cnn(), lambda x: x + 0.2 * torch.randn_like(x))
    result = worst_case(module, FRAMES, psr_db=range(-20, 1, 2))
    assert "random" in notes(result)
    assert half_db(result) < plain_db + 1.5
    assert result.curve("worst-case")["success"][-1] > 0.9
    assert worst_case(module, FRAMES, psr_db=range(-20, 1, 2)).frames == result.frames


def test_the_scaling_and_class_order_are_found_from_the_labels():
    module = Wrapped(trained_cnn(), lambda x: x * 32)  # as if trained with the magnitudes summing to 1
    bumped = Wrapped(module, lambda x: x * (x.abs().amax((1, 2), keepdim=True) < 0.1))
    shuffled = fp.Frames(FRAMES.samples * 50, [CLASSES[label] for label in FRAMES.labels], CLASSES[::-1])
    result = worst_case(bumped, shuffled, classes=(), scale=None)
    assert (result.record["model"]["scale"], result.record["classes"]) == ("unit-l1", list(CLASSES))
    assert "scale unit-l1" in notes(result)


def test_when_no_scaling_fits_or_there_are_no_labels_the_run_says_what_to_pass():
    with pytest.raises(fp.InputError, match=r"no usual setting.*--scale"):
        worst_case(trained_cnn(), fp.Frames(noise(100) * 30, torch.arange(100) % 5, CLASSES), scale=None)
    with pytest.raises(fp.InputError, match="--scale"):
        worst_case(trained_cnn(), fp.Frames(FRAMES.samples), scale=None)


def test_classes_are_matched_by_name():
    some = FRAMES.select(classes=["b", "e"])
    frames = fp.Frames(some.samples, some.labels // 4, ["16qam", "am_dsb"])
    result = worst_case(trained_cnn(), frames, ["8PSK", "QAM16", "QAM64", "BPSK", "AM-DSB"])
    assert [(group["name"], group["clean_accuracy"]) for group in result.record["per_class"]] == [
        ("QAM16", 1),
        ("AM-DSB", 1),
    ]
    with pytest.raises(fp.InputError, match="has no class 'am_dsb'"):
        worst_case(trained_cnn(), frames, ["8PSK", "QAM16", "QAM64", "BPSK", "FM"])
    with pytest.raises(fp.InputError, match="5 scores a frame, but 2 classes"):
        worst_case(trained_cnn(), frames, frames.classes)
