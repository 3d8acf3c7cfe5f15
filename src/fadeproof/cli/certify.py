"""`fadeproof certify`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, reported, running, writing_to
from fadeproof.cli.subject import Subject, with_subject


@with_subject
def certify(
    context: typer.Context,
    subject: Subject,
    channel: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[:KEY=VALUE]", help="The adversary's channel, as for audit. By default multipath."),
    ] = None,
    sigma: Annotated[
        float | None,
        typer.Option(
            help="The noise on each of I and Q, for a frame at unit power; with --scale none, in the data's units. "
            "By default the most that costs five points of accuracy."
        ),
    ] = None,
    votes: Annotated[int, typer.Option(help="Noisy copies of each frame. More can certify more power.")] = 1000,
    confidence: Annotated[float, typer.Option(metavar="P", help="With which each certificate holds.")] = 0.999,
    no_attack: Annotated[bool, typer.Option("--no-attack", help="Only certify, and draw no attacked curve.")] = False,
    no_screen: Annotated[
        bool, typer.Option("--no-screen", help="Let no faster copy of the model cast the clear votes.")
    ] = False,
    effort: Annotated[float, typer.Option(help="Multiplies the work of the attack's search.")] = 1,
    frames: options.Count = 256,
    out: options.OutFolder = Path("fadeproof-out/certify"),
) -> None:
    """Prove a power below which no waveform changes a smoothed classifier's decision.

    The plain model is not certified. With no --model, the bundled classifier. With no DATA, fresh generated frames at
    10 to 18 dB.
    """
    with running(), writing_to(out, "certify"):
        from fadeproof.defenses.smoothing_noise import TUNING_FRAMES

        receiver, source, shared = subject.load(max(frames, 1) + TUNING_FRAMES)
        result = fp.certify(
            receiver,
            source,
            channel=",".join(channel or ["multipath"]),
            sigma=sigma,
            votes=votes,
            confidence=confidence,
            attack=not no_attack,
            screen=not no_screen,
            effort=effort,
            count=frames,
            **shared,
        )
        result.record["provenance"]["command"] = command_line(context, device=result.record["provenance"]["device"])
        result.save(out)
    reported(result, out)
