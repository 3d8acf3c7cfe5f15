import pytest
import torch

import fadeproof as fp
from fadeproof.attacks import ATTACKS
from fadeproof.core.seeds import Streams
from fadeproof.evaluation.threats import THREATS

from toys import CLASSES, half_db, tones, trained_cnn, worst_case

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
HALF = torch.full((32,), 0.5)  # on the CPU


def on_both(**options):
    options = {"count": 200, "estimators": "omp", "psr_db": range(-20, 13, 2)} | options
    return [worst_case(trained_cnn(), tones(600), device=device, **options) for device in ("cpu", "cuda")]


def test_draws_are_the_same():
    cpu, cuda = (Streams.of(3, "test", torch.arange(50, device=device)) for device in ("cpu", "cuda"))
    assert cuda.uniform(9).cpu().equal(cpu.uniform(9))
    torch.testing.assert_close(cuda.complex_normal(9).cpu(), cpu.complex_normal(9))


@pytest.mark.parametrize("threat", THREATS)
def test_each_threat_agrees_with_the_cpu(threat):
    cpu, cuda = on_both(threats=threat)
    # A surrogate is trained on other random batches there, and the searches in doubt amplify rounding.
    tolerance_db = 0.1 if threat in ("worst-case", "jammer") else 0.7
    assert half_db(cuda, threat) == pytest.approx(half_db(cpu, threat), abs=tolerance_db)


@pytest.mark.parametrize("threat", ["worst-case", "estimated-channel", "unknown-channel"])
def test_a_target_agrees_with_the_cpu(threat):
    cpu, cuda = on_both(threats=threat, target=CLASSES[0])
    assert half_db(cuda, threat) == pytest.approx(half_db(cpu, threat), abs=0.7)


@pytest.mark.parametrize("attack", [name for name in ATTACKS if name not in ("autoattack", "query")])
def test_each_attack_agrees_with_the_cpu(attack):
    cpu, cuda = on_both(attacks=attack, bandwidth=0.8, psr_db=[-9, 0])
    assert cuda.curve("worst-case")["success"] == pytest.approx(cpu.curve("worst-case")["success"], abs=0.04)


def test_a_run_repeats_exactly_and_leaves_the_module_on_the_cpu(tmp_path):
    module, other = (
        trained_cnn(),
        (fp.Receiver(trained_cnn(), CLASSES, "unit-power"), tones(60), lambda sent: HALF * sent),
    )
    first, second = (worst_case(module, tones(60), device="cuda", others=[other], evidence=True) for _ in range(2))
    first.save(tmp_path)
    assert first.frames == second.frames
    assert not next(module.parameters()).is_cuda


def test_training_learns():
    assert fp.train(tones(1000), epochs=20, device="cuda").record["test_accuracy"] > 0.95
