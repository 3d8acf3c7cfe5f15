import pytest
import torch

import fadeproof as fp
from fadeproof.core import progress
from fadeproof.ofdm import Link, learned
from fadeproof.ofdm.networks import Refiner

SMALL = {"channel": "multipath:taps=8:active=3", "subcarriers": 16, "pilots": 8}


def test_shipped_weights_are_small_and_need_no_training(no_training, cache):
    assert all(path.stat().st_size <= 10**6 for path in learned.SHIPPED.iterdir())
    result = fp.estimate("sdnet,sdrnet", "multipath,path-loss:loss_db=90,shadowing", snr_db=10, frames=10)
    assert result.provenance["networks"].keys() == {"sdnet", "sdrnet"}
    assert not cache.exists()


def test_a_new_grid_is_trained_once_with_progress_and_cached(cache, request):
    activities = set()
    with progress.listening(lambda activity, _: activities.add(activity)):
        first = fp.estimate("omp,sdrnet", snr_db=0, **SMALL)
    assert "training sdrnet" in activities
    assert first["sdrnet"].nmse[0] < 0.8 * first["omp"].nmse[0]
    assert len(list(cache.iterdir())) == 1
    request.getfixturevalue("no_training")
    assert fp.estimate("sdrnet", snr_db=0, **SMALL)["sdrnet"].nmse == first["sdrnet"].nmse
    with pytest.raises(pytest.fail.Exception, match="a network was trained"):
        fp.estimate("sdrnet", **SMALL | {"pilots": 6})


def test_the_command_trains_weights_that_estimate_uses(cli, tmp_path):
    file, grid = tmp_path / "net.safetensors", ["--taps", 8, "--sparsity", 3, "--subcarriers", 16, "--pilots", 8]
    cli("train-estimator", "--arch", "sdnet", "--frames", 8000, "--epochs", 3, *grid, "--out", file)
    omp, sdnet = fp.estimate(["omp", f"sdnet:weights={file}"], snr_db=0, **SMALL).curves
    assert sdnet.nmse[0] < 0.9 * omp.nmse[0]
    for spec, message in ((f"sdrnet:weights={file}", "holds sdnet"), (f"sdnet:weights={file}", "for the delays")):
        assert message in cli("estimate", "--estimator", spec, "--out", tmp_path / "out", status=2).output


def test_test_draws_are_not_training_draws():
    link, cpu = Link(), torch.device("cpu")
    training, test = (
        torch.cat([s.keys for s in link.batches(0, purpose, 5000, cpu)]) for purpose in ("training", "test")
    )
    assert not torch.isin(test, training).any()


@pytest.mark.parametrize(("architecture", "deep_layers"), [("sdnet", 5), ("sdrnet", 6)])
def test_the_paper_size_has_the_published_widths(architecture, deep_layers):
    network = Refiner(architecture, "paper", 32)
    widths = [layer.out_channels for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert widths[: 3 + deep_layers] == [64, 128, 256] + [256] * deep_layers
    assert network(torch.ones(2, 32, dtype=torch.complex64)).shape == (2, 32)
