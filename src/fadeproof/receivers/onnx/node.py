"""A node of an ONNX graph, as the operators see it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# TensorProto.DataType. torch has little arithmetic for the wider unsigned types, so those become signed.
DTYPES = {
    **{1: torch.float32, 2: torch.uint8, 3: torch.int8, 4: torch.int32, 5: torch.int16, 6: torch.int32},
    **{7: torch.int64, 9: torch.bool, 10: torch.float32, 11: torch.float32, 12: torch.int64, 13: torch.int64},
    16: torch.float32,
}


@dataclass(frozen=True)
class Node:
    """An operator's attributes are read as `node(name, default)`."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opset: int
    integer_type: torch.dtype = torch.uint8  # of the output of a quantising node
    rounds: bool = False  # whether activations are rounded, as the quantised model's are
    fused: bool = True  # whether torch's fused recurrent layers may be used, which `vmap` cannot run

    def __call__(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def listed(self, name: str, given: Tensor | None) -> Any:
        """A setting that later opsets moved from an attribute to an input."""
        return self(name) if given is None else given.tolist()


Operator = Callable[..., Any]  # (node, *inputs) to a tensor or a tuple of them; an input that is left out is None
