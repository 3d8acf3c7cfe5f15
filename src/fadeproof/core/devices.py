"""Choosing a device, and what it is good at."""

import ctypes
import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fadeproof.core.errors import blaming, require


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device; by default the GPU where there is one."""
    _keep_freed_memory()
    with blaming(f"device {name}", "it cannot be used here", "Pass --device cpu."):
        device = torch.device(str(name or ("cuda" if torch.cuda.is_available() else "cpu")).lower())
        require(device.type in ("cpu", "cuda"), "only cpu and cuda are supported.")
        torch.zeros(1, device=device)
    return device


@functools.cache
def _keep_freed_memory() -> None:
    """Have glibc keep up to 256 MB of freed memory. By default each batch's activations fault in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether this is a CPU on which bfloat16 beats float32: one with AMX, or one of AMD's with AVX-512 BF16.

    On Intel's the latter gains less than the casts cost. Emulated, the type is several times slower.
    """
    has = torch.cpu.get_capabilities().get
    is_amd = has("sse4a")  # no Intel processor has it
    return device.type == "cpu" and bool(has("avx512_bf16") and (is_amd or has("amx_bf16")))


@contextmanager
def repeatable_float32() -> Iterator[None]:
    """Stop cuDNN from rounding to TF32 and from choosing algorithms whose results vary, as it does by default."""
    cudnn = torch.backends.cudnn
    with cudnn.flags(enabled=cudnn.enabled, benchmark=False, deterministic=True, allow_tf32=False):
        yield
