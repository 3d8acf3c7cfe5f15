"""What can be checked of the GPU path without a GPU: where tensors are, and how often the host waits for them."""

import pytest
import torch

import fadeproof as fp
from fadeproof.evaluation import surrogates
from fadeproof.evaluation.threats import THREATS

from pretend_gpu import pretend_gpu
from toys import CLASSES, tones, trained_cnn

pytestmark = pytest.mark.usefixtures("short_far_search")


@pytest.fixture
def receiver():
    return fp.Receiver(trained_cnn(), CLASSES, "unit-power")


def on_gpu(verb, *args, **options):
    with pretend_gpu() as gpu:
        return verb(*args, device="cuda", **options), gpu.waits


def test_every_threat_gives_the_cpus_verdicts(receiver, monkeypatch):
    monkeypatch.setattr(surrogates, "_STEPS", 5)
    options = {"threats": list(THREATS), "count": 8, "effort": 0.05, "psr_db": [-9, 3], "precision": "float32"}
    there, _ = on_gpu(fp.audit, receiver, tones(200), **options)
    here = fp.audit(receiver, tones(200), device="cpu", **options)
    assert there.record["provenance"]["device"] == "cuda"
    assert [one["success"] for one in there.record["curves"]] == [one["success"] for one in here.record["curves"]]
    assert not next(receiver.module.parameters()).is_cuda


@pytest.mark.parametrize(
    ("threat", "attack"), [("worst-case", "pgd"), ("worst-case", "ftha"), ("unknown-channel", "pgd"), ("blind", "bim")]
)
def test_more_steps_of_an_attack_make_no_more_trips_to_the_host(receiver, threat, attack):
    options = {"threats": threat, "attacks": attack, "count": 4, "psr_db": [-9]}
    few, more = (on_gpu(fp.audit, receiver, tones(20), effort=effort, **options)[1] for effort in (0.1, 0.3))
    assert 0 < few == more


def test_more_batches_make_no_more_trips_in_training_or_estimation():
    few, more = (on_gpu(fp.train, tones(count), "cnn2d", epochs=1)[1] for count in (200, 600))
    assert 0 < few == more
    few, more = (on_gpu(fp.estimate, snr_db=[10], frames=count)[1] for count in (4, 40))
    assert 0 < few == more


def test_the_other_verbs_keep_their_tensors_together(receiver):
    stressed, _ = on_gpu(fp.stress, receiver, tones(20), count=5)
    hardened, _ = on_gpu(fp.harden, receiver, tones(200), epochs=1)
    certified, _ = on_gpu(fp.certify, receiver, tones(200), count=3, votes=50, effort=0.05)
    assert stressed.record["clean_accuracy"] == 1
    assert hardened.receiver.digest() != receiver.digest()
    assert certified.record["frames"] == 3


def test_sensing_keeps_its_tensors_together():
    site = fp.sensing.Site()
    sensor, _ = on_gpu(fp.sensing.train_sensor, site, frames=2000, epochs=2)
    with pretend_gpu():
        surrogate = fp.sensing.train_surrogate(sensor, site, (0.5, 0), decisions=200, epochs=1, device="cuda")
        assert next(surrogate.module.parameters()).is_cuda


class HoldsALooseTensor(torch.nn.Module):
    """`to` leaves a tensor that is neither a parameter nor a buffer where it is."""

    def __init__(self):
        super().__init__()
        self.inner, self.window = trained_cnn(), torch.ones(32)

    def forward(self, x):
        return self.inner(x * self.window)


def test_the_gpu_is_the_default_unless_the_users_code_may_not_run_there(receiver, monkeypatch):
    def own(view, goal, budgets):
        return torch.ones(*budgets.shape, view.samples, dtype=torch.complex64) * budgets[..., None] / 100

    def device(receiver, attack):
        with pretend_gpu():
            result = fp.audit(receiver, tones(5), threats="worst-case", attacks=attack, psr_db=[0])
        return result.record["provenance"]["device"]

    loose = fp.Receiver(HoldsALooseTensor(), CLASSES, "unit-power")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [device(receiver, "fgsm"), device(receiver, own), device(loose, "fgsm")] == ["cuda", "cpu", "cpu"]
