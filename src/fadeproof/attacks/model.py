"""A receiver as the adversary can run it, with every call counted."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fadeproof.receivers.fast import GradientCopy
from fadeproof.receivers.receiver import Receiver

# (logits (b, classes) of the frames in this slice, the slice) to weights on those logits (count, b, classes).
Weigh = Callable[[Tensor, slice], Tensor]


@dataclass(frozen=True)
class Model:
    """`copy` is None where only scores can be had. `trusted` is false where its gradients may mislead."""

    receiver: Receiver
    copy: GradientCopy | None
    trusted: bool = True
    is_random: bool = False
    calls: Counter[str] = field(default_factory=Counter)

    @property
    def classes(self) -> int:
        return len(self.receiver.classes)

    def __call__(self, received: Tensor) -> Tensor:
        """Logits (B, classes) of complex frames (B, N). Autograd works through them if the model has gradients."""
        if self.copy is None or not (received.requires_grad and torch.is_grad_enabled()):
            return self.logits(received)
        self.calls["gradient"] += len(received)
        return torch.cat([self.copy(batch) for batch in received.split(self.copy.batch_size)])

    def logits(self, received: Tensor) -> Tensor:
        """The logits of the untouched model: (B, classes)."""
        self.calls["forward"] += len(received)
        return self.receiver.logits(received)

    def gradients(self, received: Tensor, weigh: Weigh) -> tuple[Tensor, Tensor]:
        """Logits (B, classes), and ∂/∂I + j·∂/∂Q of each weighted sum of them (count, B, N)."""
        assert self.copy is not None
        all_logits, all_gradients, start = [], [], 0
        with torch.enable_grad(), self.receiver.evaluating():
            # Equal batches, since a small last one costs almost as much as a full one.
            for batch in received.detach().tensor_split(max(1, round(len(received) / self.copy.batch_size))):
                logits = self.copy(batch.requires_grad_())
                weights = weigh(logits.detach(), slice(start, start := start + len(batch)))
                passes = [torch.autograd.grad(logits, batch, w, retain_graph=len(weights) > 1)[0] for w in weights]
                all_logits.append(logits.detach())
                all_gradients.append(torch.stack(passes))
        gradients = torch.view_as_real(torch.cat(all_gradients, 1).resolve_conj()).nan_to_num_(0, 0, 0)
        self.calls["gradient"] += gradients.shape[0] * gradients.shape[1]
        return torch.cat(all_logits), torch.view_as_complex(gradients)
