"""The device that a verb runs on when the user names none."""

from collections.abc import Iterable

import torch

from fadeproof.core import plugins
from fadeproof.core.devices import choose_device
from fadeproof.core.errors import InputError
from fadeproof.core.frames import Frames
from fadeproof.receivers.adapting import adapt, frames_for
from fadeproof.receivers.receiver import Receiver


def device_for(
    name: str | torch.device | None, subjects: Iterable[tuple[Receiver, Frames]] = (), parts: Iterable[object] = ()
) -> torch.device:
    """The named device, or else the GPU if every receiver runs there and none of the `parts` is the user's own code.

    An attack or estimator that was written for the CPU could fail on a GPU in the middle of a long run.
    """
    device = choose_device(name)
    if name or device.type == "cpu":
        return device
    if any(map(_is_own_code, parts)):
        return choose_device("cpu")
    try:
        for receiver, frames in subjects:
            adapt(receiver, frames_for(receiver, frames), device)
    except InputError:  # if the device is not the cause, the same error comes again on the CPU
        return choose_device("cpu")
    return device


def _is_own_code(part: object) -> bool:
    if isinstance(part, str):
        return any(map(plugins.is_plugin, part.split(",")))
    if isinstance(part, dict | list | tuple | set):
        return any(map(_is_own_code, part.values() if isinstance(part, dict) else part))
    return callable(part) and not getattr(getattr(part, "func", part), "__module__", "").startswith("fadeproof.")
