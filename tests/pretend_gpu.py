"""CUDA's rules on where tensors live, over the CPU's kernels. It finds misplaced tensors, and measures no speed."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda:0"), torch.device("cpu")
INDEXING = {"__getitem__", "__setitem__"}
CROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}
WAIT = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "equal", "allclose"}


def is_there(x):
    return getattr(x.untyped_storage(), "is_on_gpu", False)


def placed(result):
    for x in tree_leaves(result):
        if isinstance(x, Tensor):
            x.untyped_storage().is_on_gpu = True
    return result


class PretendGPU(TorchFunctionMode):
    """`waits` counts the calls in which the host would wait for the device."""

    waits = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__" and func.__self__ in (Tensor.device, Tensor.is_cuda) and is_there(args[0]):
            return CUDA if func.__self__ is Tensor.device else True
        if name in ("to", "cpu", "type_as"):
            return self._moved(name, *args, **kwargs)
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        goes_there = any(map(is_there, tensors))
        if kwargs.get("device") is not None:
            goes_there = torch.device(kwargs["device"]).type == "cuda"
            result = func(*args, **kwargs | {"device": CPU} if goes_there else kwargs)
            result = result.clone() if tensors and result is tensors[0] and is_there(result) != goes_there else result
            return placed(result.clone() if name == "as_tensor" and not tensors else result) if goes_there else result
        if not goes_there or name in CROSS_DEVICES:
            return func(*args, **kwargs)
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("a tensor on the GPU cannot become a NumPy array")
        indices = [x for x in tree_leaves(args[1]) if isinstance(x, Tensor)] if name in INDEXING else []
        others = [x for x in tensors if x.ndim and not any(x is index for index in indices)]
        if name == "__setitem__" and not indices:
            others = []  # a plain copy
        if not all(map(is_there, others)) and name != "new_tensor":
            raise RuntimeError(f"{name} mixes tensors on the CPU and the GPU")
        self.waits += name in WAIT or any(index.dtype == torch.bool for index in indices)
        return placed(func(*args, **kwargs))

    def _moved(self, name, x, *args, copy=False, **kwargs):
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs) if name != "cpu" else (CPU, None, 0, None)
        like = next((other for other in args if isinstance(other, Tensor)), x if device is None else None)
        goes_there = device.type == "cuda" if like is None else is_there(like)
        self.waits += is_there(x) and not goes_there
        copy |= goes_there != is_there(x)
        result = x.to(dtype or x.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return placed(result) if goes_there else result


@contextmanager
def pretend_gpu():
    stand_ins = {"get_device_name": lambda *_: "a pretend GPU", "synchronize": lambda *_: None}
    with mock.patch.multiple(torch.cuda, **stand_ins), PretendGPU() as gpu:
        yield gpu
