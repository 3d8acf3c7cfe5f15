import pytest
import torch

import fadeproof as fp
from fadeproof.receivers.loading import build_network

from toys import noise, rails, tones


# The counts that their authors give for the 11 classes and 128 samples of RadioML 2016.10a.
@pytest.mark.parametrize(("arch", "published"), [("mcldnn", 406_199), ("pet-cgdnn", 71_871)])
def test_the_number_of_weights_is_the_published_one(arch, published):
    assert sum(weight.numel() for weight in build_network(arch, 11, 128, 0).parameters()) == published


@pytest.mark.parametrize("arch", ["mcldnn", "pet-cgdnn"])
def test_the_recurrent_networks_learn_and_load_again(tmp_path, arch):
    frames = tones(900)
    trained = fp.train(fp.Frames(frames.samples[:, :12], frames.labels, frames.classes), arch, epochs=8)
    assert trained.record["test_accuracy"] > 0.9
    trained.save(tmp_path / "model.safetensors")
    assert fp.load_receiver(tmp_path / "model.safetensors").digest() == trained.receiver.digest()
    with pytest.raises(fp.InputError, match="samples or more, not 4"):
        build_network(arch, 5, 4, 0)


def test_pet_cgdnn_takes_out_the_phase_that_it_estimates():
    network, frames = build_network("pet-cgdnn", 5, 32, 0), noise(4)
    upright = network(rails(frames))
    network.phase.bias.data.fill_(0.7)
    assert torch.allclose(network(rails(frames * torch.tensor(0.7j).exp())), upright, atol=1e-5)
