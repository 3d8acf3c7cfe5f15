"""Wide convolutions at a lower rank, since trained filters use few of the directions that their inputs offer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from fadeproof.core.power import energy, from_db, with_energy
from fadeproof.core.seeds import Streams
from fadeproof.receivers.fast import GradientCopy, agreement, logits_and_gradient
from fadeproof.receivers.kernels import Convolution, Factored, Stack
from fadeproof.receivers.tape import Call, substituted

_RANK_STEP = 16  # channels in one vector of the widest processors
_LEAST_WORK = 4_000_000  # multiplications a frame; a smaller layer saves less than this takes
_MOST_WORK_LEFT = 0.5
_MOST_ENERGY_LOST = 1e-3  # of a layer's output, with a step of rank still to spare
_UNSEEN = 1e-2  # the weight of white inputs, which keeps a strong filter that no trial frame excites
_TRIAL_FRAMES, _TRIAL_PSR_DB, _NUDGE_DB, _PUSH_DB = 16, (-30, -15, 0, 10), -30, -20
_MAX_LOGIT_ERROR = 0.01
_MIN_GRADIENT_COSINE = 0.995  # the mean over frames, so that one bad frame counts


def thinned(copy: GradientCopy, probe: Tensor) -> GradientCopy:
    """The copy with its wide convolutions factored, if that agrees with it on other frames than it was fitted to."""
    tape = copy.tape or []
    stacks = {call: call.function for call in tape if isinstance(call.function, Stack)}
    stacks = {call: stack for call, stack in stacks.items() if any(_is_wide(layer) for layer, _ in stack.layers)}
    if not stacks:
        return copy
    thin: dict[Call, Callable[..., Tensor]] = {}

    def fit(call: Call, *inputs: Tensor) -> Tensor:
        stack = stacks[call]
        seen = stack.forward([stack.image(x) for x in inputs])[0]
        results = seen[len(inputs) :]
        layers = [(_factored(layer, seen[at[0]], y), at) for (layer, at), y in zip(stack.layers, results, strict=True)]
        if any(isinstance(layer, Factored) for layer, _ in layers):
            thin[call] = replace(stack, layers=layers)
        return stack.unimaged(seen[-1])

    frames = _disturbed(probe, "fit", _TRIAL_PSR_DB)
    with torch.no_grad():
        fitting = replace(copy, tape=substituted(tape, {call: partial(fit, call) for call in stacks}))
        fitting(torch.cat([frames, _disturbed(frames, "nudge", (_NUDGE_DB,))]))
    tried = replace(copy, tape=substituted(tape, thin), is_thin=True)
    return tried if thin and _agrees(tried, copy, probe) else copy


def _agrees(tried: GradientCopy, copy: GradientCopy, probe: Tensor) -> bool:
    """Judged after a step of an attack, which may excite what noise does not."""
    frames = _disturbed(probe, "check", _TRIAL_PSR_DB)
    frames = frames + with_energy(logits_and_gradient(copy, frames)[1], 10 ** (_PUSH_DB / 10) * energy(frames))
    expected = logits_and_gradient(copy, frames)
    error, cosines = agreement(logits_and_gradient(tried, frames, expected[0]), expected)
    return bool(error <= _MAX_LOGIT_ERROR and cosines.mean() >= _MIN_GRADIENT_COSINE)


def _disturbed(frames: Tensor, purpose: str, psr_db: tuple[int, ...]) -> Tensor:
    """Trial frames: these in turn, with white noise at these levels in turn."""
    rows = torch.arange(_TRIAL_FRAMES)
    frames, psr = frames[rows % len(frames)], from_db(torch.tensor(psr_db)[rows % len(psr_db)])
    noise = Streams.of(0, f"thinning {purpose}", rows).complex_normal(frames.shape[1])
    return frames + with_energy(noise, psr * energy(frames))


def _is_wide(layer: Convolution) -> bool:
    return layer.weight.shape[1] >= 4 * _RANK_STEP


def _factored(layer: Convolution, x: Tensor, y: Tensor) -> Convolution:
    """W ≈ U·(UᵀW), for the weights W as (taps · outputs, C) and the leading eigenvectors U of W·R·Wᵀ.

    R is the channels' covariance in the layer's inputs x (2F, C, H, W) on F frames, and in their change on the same
    frames nudged, which is what a gradient sees. The layer stays as it is unless that halves its work.
    """
    outputs, channels, *kernel = layer.weight.shape
    places_in, places_out = x[0, 0].numel(), y[0, 0].numel() * (1 + layer.pools)
    work = layer.weight.numel() * places_out
    if not _is_wide(layer) or work < _LEAST_WORK:
        return layer
    weight = layer.weight.double().movedim(1, -1).flatten(0, 2)  # a bfloat16 tape's autocast leaves float64 alone
    here, nudged = x.double().movedim(1, -1).flatten(1).chunk(2)
    parts = torch.cat([here, nudged - here])
    parts = (parts / parts.norm(dim=1, keepdim=True)).nan_to_num(0, 0, 0).view(-1, channels)
    covariance = parts.T @ parts / len(x) + _UNSEEN * torch.eye(channels) / channels
    directions, sizes, _ = torch.linalg.svd(weight @ torch.linalg.cholesky(covariance), full_matrices=False)
    lost = 1 - sizes.square().cumsum(0) / sizes.square().sum()
    rank = _RANK_STEP * (2 + int((lost > _MOST_ENERGY_LOST).sum()) // _RANK_STEP)
    if rank * (channels * places_in + len(weight) * places_out) > _MOST_WORK_LEFT * work:
        return layer
    basis = directions[:, :rank]
    return Factored(layer, (basis.T @ weight)[..., None, None], basis.unflatten(0, (outputs, *kernel)).movedim(-1, 1))
