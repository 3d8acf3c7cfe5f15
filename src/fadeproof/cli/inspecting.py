"""`fadeproof inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import running


def inspect(
    file: Annotated[Path, typer.Argument(help="A data file or folder, a model file, or weights.")],
    samples: options.Samples = None,
    dtype: options.DType = None,
    arrays: options.Arrays = None,
    keep_silence: options.KeepSilence = False,
    trust: options.Trust = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what a data or model file holds."""
    with running():
        facts = fp.inspect(file, trust=trust, **options.reading(samples, dtype, arrays, keep_silence))
    typer.echo(json.dumps(facts, indent=1) if as_json else facts.text())
