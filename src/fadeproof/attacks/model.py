"""A receiver as the adversary can run it, with every call counted."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fadeproof.receivers.fast import GradientCopy
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.wrappers import filled

# (logits (b, classes) of the frames in this slice, the slice) to weights on those logits (count, b, classes).
Weigh = Callable[[Tensor, slice], Tensor]

_UNDERFLOW = -80  # the log of a probability near the smallest float32


@dataclass(frozen=True)
class Model:
    """`copy` is None where only scores can be had. `trusted` is false where its gradients may mislead."""

    receiver: Receiver
    copy: GradientCopy | None
    trusted: bool = True
    is_random: bool = False
    is_surrogate: bool = False
    columns: Tensor | None = None  # a surrogate's output for each of the victim's classes; -1 where it has none
    calls: Counter[str] = field(default_factory=Counter)

    @property
    def classes(self) -> int:
        return len(self.receiver.classes if self.columns is None else self.columns)

    @property
    def is_recurrent(self) -> bool:
        return self.copy is not None and self.copy.is_recurrent

    def _reordered(self, logits: Tensor) -> Tensor:
        if self.columns is None:
            return logits
        never = logits.amin(1, keepdim=True) - logits.std(1, keepdim=True)
        return torch.cat([logits, never.detach()], 1)[:, self.columns]

    def __call__(self, received: Tensor) -> Tensor:
        """Logits (B, classes) of complex frames (B, N). Autograd works through them if the model has gradients."""
        if self.copy is None or not (received.requires_grad and torch.is_grad_enabled()):
            return self.logits(received)
        self.calls["gradient"] += len(received)
        return self._reordered(torch.cat([self.copy(batch) for batch in received.split(self.copy.batch_size)]))

    def logits(self, received: Tensor) -> Tensor:
        """The logits of the untouched model: (B, classes)."""
        self.calls["forward"] += len(received)
        return self._reordered(self.receiver.logits(received))

    def unsaturated_logits(self, received: Tensor) -> Tensor:
        """`logits`, but from before the softmax for frames whose runner-up has a probability that underflows."""
        logits = self.logits(received)
        if self.copy is not None and self.receiver.output != "logits":
            rows = (logits.topk(2).values[:, 1] < _UNDERFLOW).nonzero()[:, 0]
            with torch.no_grad():
                for batch in rows.split(self.receiver.batch_size) if len(rows) else ():
                    inner = self._reordered(self.copy.exact(received[batch]))
                    agrees = inner.argmax(1) == logits[batch].argmax(1)  # the decision stays the model's own
                    logits[batch] = torch.where(agrees[:, None], inner, logits[batch])
        return logits

    def scores_only(self) -> "Model":
        """The same model and count of calls, without gradients."""
        return replace(self, copy=None, trusted=False)

    def gradients(self, received: Tensor, weigh: Weigh) -> tuple[Tensor, Tensor]:
        """Logits (B, classes), and ∂/∂I + j·∂/∂Q of each weighted sum of them (count, B, N)."""
        assert self.copy is not None
        all_logits, all_gradients, start = [], [], 0
        with torch.enable_grad(), self.receiver.evaluating():
            # Equal batches, since a small last one costs almost as much as a full one.
            for batch in received.detach().tensor_split(max(1, math.ceil(len(received) / self.copy.batch_size))):
                padded = filled(batch, _size_step(batch, self.copy.batch_size)).requires_grad_()
                logits = self._reordered(self.copy(padded))[: len(batch)]
                weights = weigh(logits.detach(), slice(start, start := start + len(batch)))
                # Weights passed as `grad_outputs` would make torch import sympy, which takes longer than a small audit.
                sums = [(logits * own).sum() for own in weights]
                passes = [torch.autograd.grad(total, padded, retain_graph=len(sums) > 1)[0] for total in sums]
                all_logits.append(logits.detach())
                all_gradients.append(torch.stack(passes)[:, : len(batch)])
        gradients = torch.view_as_real(torch.cat(all_gradients, 1).resolve_conj()).nan_to_num_(0, 0, 0)
        self.calls["gradient"] += gradients.shape[0] * gradients.shape[1]
        return torch.cat(all_logits), torch.view_as_complex(gradients)


def _size_step(batch: Tensor, batch_size: int) -> int:
    """What a batch is padded to a multiple of, so that sizes recur: oneDNN compiles its kernels again for each."""
    step = 16 if len(batch) <= 64 else 32 if len(batch) <= 128 else 64
    return 2 if batch.is_cuda else min(step, max(2, batch_size // 32))
