"""A network's forward pass as a list of torch calls, which can be rearranged and played on other frames."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fadeproof.receivers.outputs import Network
from fadeproof.receivers.tracing import RECURRENT

# What a network may ask of a tensor without its path coming to depend on the samples.
_HARMLESS = {"__get__", "__len__", "size", "dim", "numel", "stride", "is_contiguous", "is_floating_point", "is_complex"}
_RANDOM = ("rand", "normal", "bernoulli", "uniform")


@dataclass(eq=False)
class Call:
    """function(*args, **kwargs), where an argument that is a `Call` stands for its result of this `shape`."""

    function: Callable[..., Tensor]
    args: tuple[Any, ...]
    shape: torch.Size
    kwargs: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The same for a function, a method, an operator and their in-place forms."""
        return getattr(self.function, "__name__", "").replace("__i", "").strip("_")

    def become(self, function: Callable[..., Tensor], *args: Any) -> None:
        self.function, self.args, self.kwargs = function, args, {}

    def arguments(self, values: Mapping["Call", Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The args and kwargs, with these values in place of the calls among them."""
        named = {key: _mapped(value, Call, values.get) for key, value in self.kwargs.items()}
        return _mapped(self.args, Call, values.get), named

    def inputs(self) -> list["Call"]:
        found: list[Call] = []
        _mapped((*self.args, *self.kwargs.values()), Call, found.append)
        return found


def _mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_mapped(item, kind, change) for item in value])
    return change(value) if isinstance(value, kind) else value


class NotRepeatable(Exception):
    """The pass does something that a list of calls cannot repeat."""


_OVERWRITTEN = Call(Tensor.clone, (), torch.Size())  # stands for a tensor that was changed in place through another


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _has_fixed_parts(function: Any, args: Any, result: Any) -> bool:
    """Whether a result is several tensors, and as many for any number of frames."""
    if type(result) is not tuple or len(result) < 2 or not all(isinstance(x, Tensor) for x in (args[0], *result)):
        return False
    return function in RECURRENT or all(part.shape[:1] == args[0].shape[:1] for part in result)


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.calls = [Call(Tensor.clone, (), inputs.shape)]
        self.is_strict = False
        self._made = {id(inputs): (inputs, self.calls[0])}  # the tensors are kept, so that their ids stay unique
        self._versions = {id(inputs): inputs._version}  # torch's count of changes in place

    def call_of(self, tensor: Tensor) -> Any:
        """The call that made a tensor, or the tensor itself if it does not depend on the input."""
        return self._made.get(id(tensor), (None, tensor if tensor.is_leaf else tensor.detach()))[1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        named = {key: _mapped(value, Tensor, self.call_of) for key, value in (kwargs or {}).items()}
        call = Call(func, _mapped(args, Tensor, self.call_of), getattr(result, "shape", torch.Size()), named)
        if not call.inputs():
            if name.startswith(_RANDOM):
                raise NotRepeatable(name)
        elif args and _has_fixed_parts(func, args, result) and torch.is_grad_enabled():
            self.calls.append(call)
            for position, part in enumerate(result):
                self._add(Call(operator.getitem, (call, position), part.shape), part)
        elif not isinstance(result, Tensor):
            if self.is_strict and name not in _HARMLESS:
                raise NotRepeatable(name)
        elif not torch.is_grad_enabled():
            raise NotRepeatable("a gradient of its own, or none")
        elif not (result is args[0] and name.startswith("dropout")):
            self._add(call, result)
        return result

    def _add(self, call: Call, result: Tensor) -> None:
        if self._versions.get(id(result), result._version) != result._version:
            views = [tensor for tensor, _ in self._made.values() if _memory(tensor) == _memory(result)]
            self._made |= {id(tensor): (tensor, _OVERWRITTEN) for tensor in views}
        self.calls.append(call)
        self._made[id(result)], self._versions[id(result)] = (result, call), result._version


def record(network: Network, inputs: Tensor, finish: Callable[[Network, Tensor], Tensor]) -> list[Call]:
    """The calls that `finish(network, inputs)` makes. The first stands for the input, and the last is the result.

    `finish` may look at values, and is taken to choose alike on all frames. The network may not. Sizes that it
    reads are recorded as numbers, so a tape must be checked on a batch of another size.
    """
    recorder = _Recorder(inputs)

    def watched(x: Tensor) -> Any:
        recorder.is_strict = True
        returned = network(x)
        recorder.is_strict = False
        return returned

    with torch.enable_grad():  # so that it shows where the network, or an autograd function of its own, turns it off
        first_time = finish(network, inputs.clone())
        with recorder:
            result = finish(watched, inputs)
    if not isinstance(last := recorder.call_of(result), Call):
        raise NotRepeatable("its result comes from outside torch")
    if not torch.allclose(result, first_time):
        raise NotRepeatable("it is random, or keeps a state")
    calls = needed_for(last, recorder.calls)
    if last is _OVERWRITTEN or any(_OVERWRITTEN in call.inputs() for call in calls):
        raise NotRepeatable("it reads a tensor that it changed through a view")
    return calls


def needed_for(last: Call, calls: list[Call]) -> list[Call]:
    """Those of these calls that `last` depends on, in order."""
    needed = {last}
    for call in reversed(calls):
        if call in needed:
            needed.update(call.inputs())
    return [call for call in calls if call in needed]


def substituted(calls: list[Call], functions: Mapping[Call, Callable[..., Tensor]]) -> list[Call]:
    """A copy of the calls, in which some have other functions."""
    copies: dict[Call, Call] = {}
    for call in calls:
        args, named = call.arguments(copies)
        copies[call] = Call(functions.get(call, call.function), args, call.shape, named)
    return list(copies.values())


def play(calls: list[Call], inputs: Tensor) -> Tensor:
    """The result of the last call, when the first gives `inputs`."""
    results = {calls[0]: inputs}
    for call in calls[1:]:
        args, named = call.arguments(results)
        results[call] = call.function(*args, **named)
    return results[calls[-1]]
