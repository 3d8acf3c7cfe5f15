"""`fadeproof export`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli.running import running


def export(
    model: Annotated[Path, typer.Argument(help="A .safetensors file from `fadeproof train` or `fadeproof harden`.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The model file to write.")],
) -> None:
    """Write a model as ONNX, with its classes, scaling and split, and check it in onnxruntime."""
    with running():
        result = fp.export(model, out)
    typer.echo(repr(result))
