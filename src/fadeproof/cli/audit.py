"""`fadeproof audit`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, running

Names = list[str] | None


def audit(
    context: typer.Context,
    data: options.Data = None,
    model: options.Model = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    classes: options.Classes = None,
    scale: options.Scale = None,
    layout: options.Layout = None,
    channel: Annotated[
        Names,
        typer.Option(
            metavar="NAME[:KEY=VALUE]",
            help="none, flat, rayleigh, rician, multipath (the default) or file.py:name. Repeat it or use commas to "
            "add path-loss, shadowing, timing-offset, carrier-phase or carrier-error.",
        ),
    ] = None,
    threat: Annotated[Names, typer.Option(metavar="NAME", help="worst-case, unknown-channel or jammer.")] = None,
    attack: Annotated[
        Names,
        typer.Option(metavar="NAME", help="min-power, pgd, mrpp, noise, shaped-noise, tone or file.py:name."),
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="CLASS", help="Count only frames taken for this class.")] = None,
    effort: Annotated[float, typer.Option(help="Multiplies the steps of every search.")] = 1,
    psr: Annotated[str | None, typer.Option(metavar="LO:HI:STEP", help="Budgets in dB over the frame's power.")] = None,
    pnr: Annotated[str | None, typer.Option(metavar="LO:HI:STEP", help="Budgets in dB over the noise power.")] = None,
    snr: options.SnrSelection = None,
    frames: Annotated[int, typer.Option(help="How many frames to judge.")] = 256,
    seed: options.Seed = 0,
    device: options.Device = None,
    precision: Annotated[
        str, typer.Option(help="Of gradients, never of verdicts: auto, float32 or bfloat16.")
    ] = "auto",
    evidence: Annotated[bool, typer.Option("--evidence", help="Also write every waveform behind each curve.")] = False,
    out: options.OutFolder = Path("fadeproof-out"),
) -> None:
    """Find the power that each kind of adversary needs to fool a classifier.

    With no --model, the bundled classifier. With no DATA, fresh generated frames at 10 to 18 dB.
    """
    with running():
        from fadeproof.evaluation.auditing import SIDE_FRAMES
        from fadeproof.formats.output import scratch_in

        psr_db = None if psr is None else options.steps("--psr", psr)
        pnr_db = None if pnr is None else options.steps("--pnr", pnr)
        receiver = fp.load_receiver(
            model, weights, classes=classes.split(",") if classes else (), scale=scale, layout=layout, trust=trust
        )
        source = options.frames_from(data, snr, max(frames, 1) + SIDE_FRAMES, "10:18", seed, receiver.samples or 128)
        with scratch_in(out) as scratch:  # a bad --out shows before the work, and evidence is written beside it
            result = fp.audit(
                receiver,
                source,
                channel=",".join(channel or ["multipath"]),
                threats=options.listed(threat),
                attacks=options.listed(attack),
                psr_db=psr_db,
                pnr_db=pnr_db,
                count=frames,
                target=target,
                effort=effort,
                precision=precision,
                seed=seed,
                device=device,
                evidence=evidence and scratch,
            )
            result.record["provenance"]["command"] = command_line(context, device=result.record["provenance"]["device"])
            result.save(out)
    typer.echo(f"{result!r}\n\nReport: {out / 'report.html'}")
