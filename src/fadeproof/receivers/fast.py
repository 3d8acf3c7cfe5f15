"""A faster copy of a receiver. Attacks take gradients from it, never verdicts; smoothing lets it cast clear votes."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fadeproof.core.devices import has_fast_bfloat16
from fadeproof.core.power import inner, unit
from fadeproof.receivers.fusing import fused
from fadeproof.receivers.outputs import Network, score_error, unsquashed
from fadeproof.receivers.receiver import Receiver, copy_of
from fadeproof.receivers.rewrites import Accelerated, Passable
from fadeproof.receivers.tape import Call, play, record
from fadeproof.receivers.tracing import RECURRENT, Trace, batch_size_for

Answer = tuple[Tensor, Tensor]  # logits (B, classes), and a gradient (B, N)

PRECISIONS = ("auto", "float32", "bfloat16")
_BFLOAT16_PAYS_FROM = 500_000  # multiplications a frame; below this the casts cost more than they save
_MAX_BLOCK = 512  # frames; larger blocks are no faster, and each new size costs a compilation and fresh memory
_RECURRENT_BATCHES = 3  # a step works on one sample of each frame, so it needs more frames to fill the cores
_MAX_LOGIT_ERROR = 0.05
_MIN_GRADIENT_COSINE = 0.97  # median over frames


@dataclass(frozen=True)
class GradientCopy:
    """Differentiable logits (B, classes) of complex frames (B, N), for batches of up to `batch_size`."""

    receiver: Receiver
    batch_size: int
    rewrite: Accelerated | None = None
    is_recurrent: bool = False
    straight_through: bool = False
    keeps_odds: bool = False  # whether a threshold reads its logits, and not only their order
    tape: list[Call] | None = None  # where the network can be recorded, its fused calls stand in for it
    is_thin: bool = False  # whether the tape has layers of a lower rank

    @property
    def exact(self) -> "GradientCopy":
        """The network as it is, at its own precision."""
        return replace(self, rewrite=None, tape=None, is_thin=False, batch_size=self.receiver.batch_size)

    @property
    def is_precise(self) -> bool:
        """Whether it has no error coarser than float32's rounding, of its own or passed straight through."""
        is_coarse = self.rewrite is not None and self.rewrite.dtype != torch.float32
        return not (is_coarse or self.straight_through or self.is_thin)

    @property
    def description(self) -> str:
        if self.rewrite is None:
            return "the model itself"
        return f"a {'low-rank ' * self.is_thin}{str(self.rewrite.dtype).removeprefix('torch.')} copy"

    def __call__(self, received: Tensor) -> Tensor:
        inputs = self.receiver.inputs(received)
        if self.tape and self.rewrite:
            with self.rewrite.autocast(received.device):
                return play(self.tape, inputs)
        with self.receiver.evaluating(), ExitStack() as modes:
            if self.straight_through or (self.is_recurrent and received.is_cuda):
                modes.enter_context(Passable(self.straight_through))
            if self.rewrite is not None:
                modes.enter_context(self.rewrite.running(received.device))
            return self._logits(self.receiver.module, inputs)

    def _logits(self, network: Network, inputs: Tensor) -> Tensor:
        return unsquashed(network, inputs, self.receiver.output or "logits", self.receiver.classes, self.keeps_odds)

    def recorded(self, probe: Tensor) -> "GradientCopy":
        """This copy played from a tape, which is recorded on a batch of another size than the probe's."""
        assert self.rewrite is not None
        inputs = self.receiver.inputs(probe[:1].expand(5 if len(probe) == 3 else 3, -1))
        with self.receiver.evaluating():
            calls = record(self.receiver.module, inputs, self._logits)
        # The convolutions split their own batches, and the dense layers after them do better on larger ones.
        tape = fused(calls, self.rewrite, min(self.batch_size, _MAX_BLOCK))
        fits = batch_size_for(max(call.shape.numel() for call in tape) // len(inputs), probe.device, self.rewrite.dtype)
        return replace(self, tape=tape, batch_size=min(max(fits, self.batch_size), 4 * self.batch_size))


def gradient_copy(
    receiver: Receiver, probe: Tensor, precision: str = "auto", straight_through: bool = False, keeps_odds: bool = False
) -> GradientCopy:
    """The fastest copy whose logits and gradients agree with the original's on the `probe` frames.

    The choice follows from the model and the processor, never from a timing, so that a run repeats exactly.
    """
    receiver = receiver.differentiable()
    if receiver.dtype.itemsize < 4 and isinstance(receiver.module, nn.Module):  # half-precision gradients underflow
        receiver = replace(receiver, module=copy_of(receiver.module).float())
    trace = receiver.trace(probe)
    is_recurrent = any(trace.calls[layer] for layer in RECURRENT)
    original = GradientCopy(
        receiver, trace.batch_size(probe.device, torch.float32), None, is_recurrent, straight_through, keeps_odds
    )
    with suppress(RuntimeError, IndexError, TypeError):  # a model with no gradient has nothing to speed up
        expected = logits_and_gradient(original, probe)
        outputs = expected[0].shape[1]
        for dtype in _dtypes(trace, probe.device, precision):
            rewrite = Accelerated(dtype, outputs, trace)
            more = _RECURRENT_BATCHES if is_recurrent and not probe.is_cuda else 1
            candidate = replace(original, rewrite=rewrite, batch_size=more * trace.batch_size(probe.device, dtype))
            can_record = not (probe.is_cuda or straight_through)
            for records in (True, False) if can_record else (False,):
                with suppress(Exception):  # whatever the user's code makes of the rewritten layers
                    tried = candidate.recorded(probe) if records else candidate
                    error, cosines = agreement(logits_and_gradient(tried, probe, expected[0]), expected)
                    if error <= _MAX_LOGIT_ERROR and cosines.median() >= _MIN_GRADIENT_COSINE:
                        return tried
    return original


def _dtypes(trace: Trace, device: torch.device, precision: str) -> Iterator[torch.dtype]:
    pays = trace.multiplications >= _BFLOAT16_PAYS_FROM or trace.calls[torch.lstm] or trace.calls[torch.gru]
    if precision == "bfloat16" or (precision == "auto" and has_fast_bfloat16(device) and pays):
        yield torch.bfloat16
    yield torch.float32


def logits_and_gradient(model: GradientCopy, probe: Tensor, ranking: Tensor | None = None) -> Answer:
    """The logits, and the gradient of the gap between the two classes that lead `ranking`."""
    with torch.enable_grad():
        frames = probe.clone().requires_grad_()
        logits = model(frames)
        leaders = logits.gather(1, (logits if ranking is None else ranking).topk(2).indices)
        return logits.detach(), torch.autograd.grad(leaders.diff().sum(), frames)[0]


def agreement(found: Answer, expected: Answer) -> tuple[float, Tensor]:
    """The RMS error of the logits relative to their spread, and the cosine between each frame's gradients (B,)."""
    return score_error(found[0], expected[0], are_logits=True), inner(unit(found[1]), unit(expected[1]))
