"""`fadeproof generate`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import running


def generate(
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The file to write.")],
    frames: Annotated[int, typer.Option(help="How many frames.")] = 11_000,
    snr: Annotated[str, typer.Option(metavar="LO:HI:STEP", help="The true SNRs, in dB.")] = "0:18:2",
    samples: Annotated[int, typer.Option(help="Samples a frame.")] = 128,
    seed: options.Seed = 0,
) -> None:
    """Generate labelled frames of eleven modulations."""
    with running():
        generated = fp.generate(frames, snr_db=options.steps("--snr", snr), samples=samples, seed=seed)
        fp.save(out, generated)
    typer.echo(f"Wrote {len(generated):,} frames of {samples} samples to {out}")
