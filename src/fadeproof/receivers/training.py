"""Training one of the built-in networks as a classifier."""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from fadeproof.channels.drawn import rotation
from fadeproof.core.devices import has_fast_bfloat16
from fadeproof.core.training import Schedule, fit
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rewrites import Accelerated

Examples = tuple[Tensor, Tensor]  # complex frames (B, N) and labels (B,)


def train_classifier(
    receiver: Receiver,
    train: Examples,
    validation: Examples,
    schedule: Schedule,
    seed: int,
    activity: str = "training",
    rotate: bool = True,
) -> list[float]:
    """Fit the receiver's module in place by cross-entropy, and return each epoch's validation accuracy.

    With `rotate`, every example gets a fresh carrier phase each time that it is used, as it would over the air.
    """
    module, (frames, labels) = receiver.module, train
    assert isinstance(module, nn.Module)
    dtype = torch.bfloat16 if has_fast_bfloat16(frames.device) else torch.float32
    accelerated = Accelerated(dtype, len(receiver.classes))

    def inputs(rows: Tensor) -> Tensor:
        return receiver.inputs(frames[rows] * rotation(torch.rand(len(rows), 1, device=frames.device) * rotate))

    def loss(rows: Tensor) -> Tensor:
        batch = inputs(rows)
        with nullcontext() if frames.is_cuda else accelerated.running(frames.device):
            return F.cross_entropy(module(batch), labels[rows])

    def accuracy() -> float:
        # Running statistics lag behind the weights, which on a small set costs most of the accuracy.
        rows = torch.randperm(len(frames))[:2048]
        update_bn(map(inputs, rows.tensor_split(1 + len(rows) // 256)), module)
        return float((receiver.decide(validation[0]) == validation[1]).float().mean())

    return fit(module, loss, len(frames), accuracy, schedule, seed, activity)
