"""Checking a torch copy of a model against the model's own runtime, before any gradient is taken from it."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor, nn

from fadeproof.core.errors import describe
from fadeproof.core.power import norm, scaled, unit
from fadeproof.core.seeds import Streams
from fadeproof.receivers.outputs import score_error
from fadeproof.receivers.receiver import Receiver, copy_of
from fadeproof.receivers.wrappers import Twin, WithFrontEnd

_FRAMES = 19  # and as many with noise; the total is a size that no layer is likely to have
_NOISE_PSR_DB = -10
# RMS error over the RMS spread of the scores. Half precision reaches the first; integer kernels round differently.
_TOLERANCE, _ROUNDED_TOLERANCE, _SMOOTHED_TOLERANCE = 0.01, 0.1, 0.5


def with_twin(receiver: Receiver, samples: Tensor) -> Receiver:
    """The receiver with the first of its candidate copies that agrees with it on these frames, and on noisy ones."""
    if not receiver.candidates:
        return receiver
    clean = samples[torch.linspace(0, len(samples) - 1, _FRAMES).long()]
    noise = Streams.of(0, "twin", torch.arange(_FRAMES, device=clean.device)).complex_normal(clean.shape[1])
    frames = torch.cat([clean, clean + scaled(unit(noise), norm(clean) * 10 ** (_NOISE_PSR_DB / 20))])
    expected, reason = receiver.scores(frames), ""
    for candidate in receiver.candidates:
        twin = candidate if clean.device.type == "cpu" else copy_of(candidate).to(clean.device)
        try:
            with warnings.catch_warnings(action="ignore"):
                errors = [(_error(receiver, module, frames, expected), limit) for module, limit in _checks(twin)]
        except Exception as error:
            reason = f"its torch copy does not run ({describe(error.__cause__ or error)})"
            continue
        if all(found <= limit for found, limit in errors):
            return replace(receiver, twin=twin, candidates=())
        reason = f"its torch copy differs from it by {max(found for found, _ in errors):.0%}"
    return replace(receiver, candidates=(), no_twin=reason)


def _checks(twin: nn.Module) -> list[tuple[nn.Module, float]]:
    inner = twin.network if isinstance(twin, WithFrontEnd) else twin
    if not isinstance(inner, Twin) or inner.proof is None:
        return [(twin, _TOLERANCE)]
    proof = WithFrontEnd(twin.front_end, inner.proof, twin.names) if isinstance(twin, WithFrontEnd) else inner.proof
    return [(proof, _ROUNDED_TOLERANCE), (twin, _SMOOTHED_TOLERANCE)]


def _error(receiver: Receiver, module: nn.Module, frames: Tensor, expected: Tensor) -> float:
    found = replace(receiver, module=module, batch_size=len(frames)).scores(frames)
    return score_error(found, expected) if found.shape == expected.shape else torch.inf
