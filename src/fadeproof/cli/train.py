"""`fadeproof train`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import running


def train(
    out: Annotated[Path, typer.Option(metavar="FILE.safetensors", help="The model file to write.")],
    data: options.Data = None,
    arch: Annotated[str, typer.Option(help="cnn1d, cnn2d, mcldnn or pet-cgdnn.")] = "cnn1d",
    snr: options.SnrSelection = None,
    samples: options.Samples = None,
    dtype: options.DType = None,
    arrays: options.Arrays = None,
    keep_silence: options.KeepSilence = False,
    scale: Annotated[str, typer.Option(help=options.SCALE_HELP)] = "unit-power",
    epochs: Annotated[
        int | None, typer.Option(help="By default 16, or 20 for cnn2d, and more for a small set.")
    ] = None,
    record_split: options.RecordSplit = True,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Train a built-in classifier. With no DATA, on 44,000 generated frames."""
    with running():
        from fadeproof.formats import model_file, output

        with output.replacing(model_file.checked_name(out)) as temporary:  # a bad --out shows before the training
            how = options.reading(samples, dtype, arrays, keep_silence)
            frames = options.frames_from(data, snr, generated=44_000, default_snr="0:18", seed=seed, **how)
            trained = fp.train(frames, arch, scale=scale, epochs=epochs, seed=seed, device=device)
            trained.save(temporary, record_split)
    record = trained.record
    counts, scores = record["frames"], record["validation_accuracy"]
    for note in frames.origin.notes:
        typer.echo(note)
    if record["silent_frames"]:
        typer.echo(f"Left out {record['silent_frames']:,} frames whose samples are all zero.")
    typer.echo(
        f"Trained {trained.architecture} on {counts['train']:,} frames. Kept epoch {record['best_epoch']} of "
        f"{len(scores)}, with {max(scores):.1%} right on {counts['validation']:,} validation frames.\n"
        f"Test accuracy: {record['test_accuracy']:.1%} on {counts['test']:,} held-out frames.\nWrote {out}"
    )
