"""One recorded pass through a module: its cost, and the batch norms that can be folded away."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

LINEAR_MAPS = (F.conv1d, F.conv2d, F.linear)
RECURRENT: tuple[Any, ...] = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)

# The largest activation of a batch should stay in the CPU's cache; a GPU wants all the work that fits.
_BATCH_BYTES = {"cpu": 2**23, "cuda": 2**29}
_MAX_BATCH = {"cpu": 2048, "cuda": 2**15}


class Trace(TorchFunctionMode):
    """Watches the torch calls that `run()` makes on a batch of `frames` frames, whatever the control flow."""

    def __init__(self, run: Callable[[], object], frames: int) -> None:
        super().__init__()
        self.frames = frames
        self.widest = 1  # numbers in the largest activation
        self.multiplications = 0
        self.calls: Counter[Any] = Counter()
        self._made_by: dict[int, tuple[Tensor, Tensor]] = {}  # output id: (output, weight); kept so ids stay unique
        self._uses: Counter[int] = Counter()
        self._norms: list[tuple[Tensor, dict[str, Any]]] = []
        with self:
            run()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        self.calls[func] += 1
        output = result[0] if isinstance(result, tuple) and result else result
        if isinstance(output, Tensor):
            for argument in (*args, *kwargs.values()):
                self._uses.update(map(id, argument if isinstance(argument, list | tuple) else [argument]))
            self._uses[id(output)] = 0 if id(output) not in self._made_by else self._uses[id(output)]
            if self.frames in output.shape or func in LINEAR_MAPS:
                self.widest = max(self.widest, output.numel() // self.frames)
            if func in LINEAR_MAPS and len(args) > 1:
                self.multiplications += output.numel() * args[1][0].numel() // self.frames
                if func is not F.linear or output.ndim == 2:
                    self._made_by[id(output)] = (output, args[1])
            elif func is F.batch_norm and not kwargs["training"]:
                self._norms.append((args[0], kwargs | {"mean": args[1], "variance": args[2]}))
        return result

    def foldable_norms(self) -> dict[int, dict[str, Any]]:
        """By the id of a layer's weight, the batch norm that alone reads its output, if neither is ever used apart."""
        pairs = [
            (id(self._made_by[id(x)][1]), id(norm["mean"]), norm)
            for x, norm in self._norms
            if id(x) in self._made_by and self._uses[id(x)] == 1 and self._made_by[id(x)][1].is_leaf
        ]
        together = Counter((weight, mean) for weight, mean, _ in pairs)
        return {
            weight: norm
            for weight, mean, norm in pairs
            if together[weight, mean] == self._uses[weight] == self._uses[mean]
        }

    def batch_size(self, device: torch.device, dtype: torch.dtype) -> int:
        return batch_size_for(self.widest, device, dtype)


def batch_size_for(widest: int, device: torch.device, dtype: torch.dtype) -> int:
    """Frames a batch: a power of two that follows from the widest activation alone, so that runs repeat."""
    fits = max(8, _BATCH_BYTES[device.type] // (widest * dtype.itemsize))
    return min(_MAX_BATCH[device.type], 2 ** (3 * fits // 2).bit_length() // 2)
