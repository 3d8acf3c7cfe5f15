"""How users' TorchScript files were made. torch 2.16 has no public names for these."""

from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._serialization import load
from torch.jit._trace import trace

__all__ = ["freeze", "load", "script", "trace"]
