"""What a result records about the run that made it."""

import platform
from typing import Any

import numpy
import scipy
import torch

from fadeproof.core.version import __version__


def provenance(seed: int, device: torch.device, options: dict[str, Any], **more: Any) -> dict[str, Any]:
    """The `provenance` entry of a `results.json`."""
    versions = {"fadeproof": __version__, "python": platform.python_version()}
    versions |= {library.__name__: str(library.__version__) for library in (torch, numpy, scipy)}
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return {"versions": versions, "seed": seed, "options": options, "device": str(device), "hardware": hardware} | more
