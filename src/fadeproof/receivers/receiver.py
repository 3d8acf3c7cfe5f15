"""The victim: a user's network behind its gain control."""

import copy
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fadeproof.core.classes import as_names, merge
from fadeproof.core.devices import repeatable_float32
from fadeproof.core.errors import InputError, blaming, look_up, require
from fadeproof.core.splits import Split
from fadeproof.receivers.front_end import LAYOUTS, SCALES
from fadeproof.receivers.outputs import OUTPUTS, Network, scores_in, to_logits
from fadeproof.receivers.tracing import Trace
from fadeproof.receivers.wrappers import WithFrontEnd


@dataclass(frozen=True)
class Source:
    """Where a receiver came from, so that a changed copy can be written in the same format."""

    model: Path | None = None
    weights: Path | None = None
    trust: bool = False
    architecture: str = ""  # of a built-in network


@dataclass(frozen=True, eq=False)
class Receiver:
    """decision = argmax module(layout(scale(received))), for complex frames (B, N).

    `classes` names the module's outputs in order. Whatever of `classes`, `scale`, `layout` and `output` is left
    out is found from labelled frames when the receiver is audited. The module runs in evaluation mode and is left
    as it was. It may be any callable that returns scores, or bare decisions. A `front_end` takes the place of the
    layout: a differentiable function from the scaled complex frames to the module's input, or a tuple of inputs.
    """

    module: Network
    classes: Sequence[str] = ()
    scale: str | None = None
    _: KW_ONLY
    layout: str | None = None
    output: str | None = None
    name: str = "the model"
    samples: int | None = None  # the frame length, where the model takes only one
    split: Split | None = None  # the frames that it saw in training, where known
    batch_size: int = 64
    front_end: Callable[[Tensor], Any] | None = None  # becomes part of `module`
    twin: nn.Module | None = None  # a torch copy that was checked against `module`, and gives gradients for it
    candidates: tuple[nn.Module, ...] = ()  # copies that are yet to be checked
    no_twin: str = ""  # why no copy can be used
    file_sha256: str = ""  # of a model whose weights torch cannot see
    source: Source = Source()

    def __post_init__(self) -> None:
        require(
            callable(self.module), f"{self.name}: a receiver needs a module or a function, not {type(self.module)}."
        )
        if self.front_end is not None:
            joined = {"module": WithFrontEnd(self.front_end, self.module), "layout": "complex", "front_end": None}
            for setting, value in joined.items():
                object.__setattr__(self, setting, value)
        names = as_names(self.classes.split(",") if isinstance(self.classes, str) else self.classes)
        require(len(merge(names)[1]) == len(names), f"{self.name}: the classes {names} name one class twice.")
        object.__setattr__(self, "classes", names)
        for setting, choices in {"scale": SCALES, "layout": LAYOUTS, "output": OUTPUTS}.items():
            if (given := getattr(self, setting)) is not None:
                object.__setattr__(self, setting, look_up(setting, given, {choice: choice for choice in choices}))

    @cached_property
    def _modules(self) -> list[nn.Module]:
        return list(self.module.modules()) if isinstance(self.module, nn.Module) else []

    def _tensors(self) -> Iterator[Tensor]:
        """Weights and buffers, but not the state of Keras's dropout, which is drawn afresh at every load."""
        for module in self._modules[:1]:
            named = itertools.chain(module.named_parameters(), module.named_buffers())
            yield from (tensor for name, tensor in named if "seed_generator" not in name)

    @cached_property
    def dtype(self) -> torch.dtype:
        """The real type that the module computes in."""
        weights = (tensor for tensor in self._tensors() if tensor.is_floating_point() or tensor.is_complex())
        return next((tensor.dtype.to_real() for tensor in weights), torch.float32)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode for the block; afterwards each layer's mode is as before."""
        training = [module for module in self._modules if getattr(module, "training", False)]  # frozen TorchScript
        for module in training:
            module.training = False
        try:
            with repeatable_float32():
                yield
        finally:
            for module in training:
                module.training = True

    def inputs(self, received: Tensor) -> Tensor:
        """What the module is given for these frames."""
        if self.scale is None:
            raise InputError(f"{self.name}: its input scaling is not known. Pass --scale, one of {', '.join(SCALES)}.")
        pairs = SCALES[self.scale](torch.view_as_real(received)).to(self.dtype)
        # Always a copy: some modules work on their input in place.
        return LAYOUTS[self.layout or "2xn"](pairs).clone(memory_format=torch.contiguous_format)

    def scores(self, received: Tensor) -> Tensor:
        """The untouched module's own output: (B, columns)."""
        remedy = f"Check that it takes any number of frames of {received.shape[1]} samples"
        remedy += ", or pass --device cpu." if received.is_cuda else "."
        with torch.no_grad(), self.evaluating(), blaming(self.name, "it failed on these frames", remedy):
            batches = received.split(max(2, self.batch_size))
            # A lone frame goes in twice, since a module's own squeeze() would drop a batch of one.
            filled = [x.expand(max(2, len(x)), -1) for x in batches]
            scores = [scores_in(self.module(self.inputs(x)), len(x), self.classes) for x in filled]
        return torch.cat(scores)[: len(received)].to(received.device)

    def logits(self, received: Tensor) -> Tensor:
        """The scores as logits (B, classes). Verdicts come from these."""
        logits = to_logits(self.scores(received), self.output or "logits")
        if broken := int((~logits.isfinite().all(1)).sum()):
            raise InputError(
                f"{self.name}: it returns NaN or infinity for {broken} of {len(logits)} frames. "
                "Check its weights, and that --scale is the scaling that it was trained with."
            )
        return logits

    def is_random_on(self, received: Tensor, logits: Tensor) -> bool:
        """Whether a second run on these frames differs from the `logits` of the first by more than rounding."""
        return bool((self.logits(received) - logits).abs().max() > 1e-5 * logits.topk(2).values.abs().max())

    def decide(self, received: Tensor) -> Tensor:
        """Positions in `classes`: int64 (B,)."""
        return self.logits(received).argmax(1)

    def differentiable(self) -> "Receiver":
        """The receiver that gradients are taken from: this one, or its twin."""
        return self if self.twin is None else replace(self, module=self.twin, twin=None)

    def trace(self, received: Tensor) -> Trace:
        """A record of one pass over a few of these frames."""
        return Trace(lambda: self.scores(received[:1].expand(3, -1)), 3)

    def batched_for(self, received: Tensor) -> "Receiver":
        """This receiver with the batch size that suits it on the device of these frames."""
        return replace(self, batch_size=self.trace(received).batch_size(received.device, torch.float32))

    def on(self, device: torch.device) -> "Receiver":
        """This receiver on `device`, with a copy of the module if it is elsewhere."""
        target = torch.empty(0, device=device).device
        if not isinstance(self.module, nn.Module) or all(tensor.device == target for tensor in self._tensors()):
            return self
        return replace(self, module=copy_of(self.module).to(target))

    def digest(self) -> str:
        """SHA-256 of the weights, classes and scaling."""
        digest = hashlib.sha256((repr((self.classes, self.scale)) + self.file_sha256).encode())
        for tensor in self._tensors():
            digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()


def copy_of(module: nn.Module) -> nn.Module:
    """A deep copy, also of a module that holds computed tensors, as weight normalisation does."""
    held = (value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor))
    return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf})
