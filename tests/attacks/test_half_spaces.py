import pytest
import torch
from scipy import optimize

from fadeproof.attacks.half_spaces import deepest, nearest
from fadeproof.core.power import inner, norm, scaled, unit

from toys import noise


@pytest.mark.parametrize("receivers", [2, 3, 6])
def test_the_multipliers_are_those_of_non_negative_least_squares(receivers):
    normals, offsets = unit(noise(receivers * 50, 4)).unflatten(0, (receivers, 50)), noise(receivers, 50, seed=1).real
    found = nearest(normals, offsets)
    for k in range(50):
        root = torch.linalg.cholesky(inner(normals[:, None, k], normals[:, k]).double())
        expected = optimize.nnls(root.T, torch.linalg.solve(root, offsets[:, k].double()))[0]
        assert found[:, k].tolist() == pytest.approx(expected, rel=1e-2, abs=1e-4)


def test_length_to_spare_gives_each_receiver_the_same_margin():
    normals = torch.eye(2, dtype=torch.complex64)[:, None]
    sent = scaled(normals, deepest(normals, torch.tensor([[3.0], [2.0]]), torch.tensor([5.0]))).sum(0)
    assert (float(norm(sent)), *sent[0].real.tolist()) == pytest.approx((5, 4, 3), abs=0.01)
