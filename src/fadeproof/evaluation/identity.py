"""Telling two models or channels apart by how they answer fixed probes, since no hash covers a user's own code."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch

from fadeproof.channels import Channel
from fadeproof.core.errors import InputError
from fadeproof.core.seeds import Streams
from fadeproof.receivers.receiver import Receiver
from fadeproof.signals.strangers import STRANGERS

_PROBES = 6  # of each kind
_TOLERANCE = 0.05  # relative; another processor rounds a half-precision model differently


def model_answers(receiver: Receiver, samples: int, device: torch.device) -> list[float] | None:
    """For each probe frame, the top class's lead times its number, which stays near zero where rounding flips a tie.

    A random model has none, and nor has one that fails on these frames.
    """
    streams = Streams.of(0, "identity", torch.arange(_PROBES))
    frames = torch.cat([make(streams, samples) for make in STRANGERS.values()]).to(device)
    with suppress(InputError):
        if not receiver.is_random_on(frames, logits := receiver.logits(frames)):
            values, classes = logits.double().topk(2)
            return ((values[:, 0] - values[:, 1]) * (classes[:, 0] + 1)).tolist()
    return None


def channel_answers(channel: Channel, samples: int) -> list[float]:
    """The power gain of each of a few fixed draws."""
    return channel.draw(Streams.of(0, "identity", torch.arange(_PROBES)), samples).mean_gain().tolist()


def differ_in(part: str, *records: dict[str, Any]) -> bool:
    """Whether two runs' answers show that they had another "model" or "channel"."""
    first, second = (record.get("answers", {}).get(part) for record in records)
    if first is None or second is None or len({record["data"]["samples"] for record in records}) > 1:
        return False
    return bool(np.linalg.norm(np.subtract(first, second)) > _TOLERANCE * np.linalg.norm(first))
