"""The fast copy of a network whose weights are still changing."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.core.errors import require
from fadeproof.evaluation.selfcheck import PROBE_FRAMES, checked_model
from fadeproof.receivers.fast import GradientCopy
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rewrites import Accelerated, folded
from fadeproof.receivers.tracing import LINEAR_MAPS


class Folding(Accelerated):
    """`Accelerated`, with batch norms folded into the weights before them in a way that gradients pass through.

    Each weight is folded once, so a new mode is needed after every update.
    """

    def __init__(self, dtype: torch.dtype, outputs: int, norms: dict[int, dict[str, Any]]) -> None:
        super().__init__(dtype, outputs)
        self.norms, self.means = norms, {id(norm["mean"]) for norm in norms.values()}
        self.joined: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.batch_norm and id(args[1]) in self.means:
            return args[0]
        if func in LINEAR_MAPS and len(args) > 1 and (key := id(args[1])) in self.norms:
            kwargs = dict(kwargs or {})
            bias = args[2] if len(args) > 2 else kwargs.pop("bias", None)
            if key not in self.joined:
                with torch.enable_grad():
                    self.joined[key] = folded(args[1], bias, self.norms[key])
            args = (args[0], *self.joined[key], *args[3:])
        return super().__torch_function__(func, types, args, kwargs)


class Learning:
    """Gives, at each call, the receiver as a `Model` with its weights as they are now. Gradients reach those weights.

    It runs at the precision that an audit's self-check settles on, and a receiver with useless gradients is refused.
    """

    def __init__(self, receiver: Receiver, frames: Tensor) -> None:
        probe = frames[:: max(1, len(frames) // PROBE_FRAMES)]
        self.model, self.norms = checked_model(receiver, probe, "auto")[0], receiver.trace(probe).foldable_norms()
        require(
            self.model.trusted,
            f"{receiver.name}: it cannot be hardened, as its gradients are missing or useless. Harden a "
            "floating-point form of it that is differentiable from its input to its scores.",
        )

    def __call__(self) -> Model:
        frozen = self.model.copy
        assert frozen is not None
        rewrite = frozen.rewrite and Folding(frozen.rewrite.dtype, frozen.rewrite.outputs, self.norms)
        live = GradientCopy(frozen.receiver, frozen.batch_size, rewrite, frozen.is_recurrent, frozen.straight_through)
        return replace(self.model, copy=live)
