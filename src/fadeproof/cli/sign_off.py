"""`fadeproof stress`, `compare` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, reported, running, writing_to
from fadeproof.cli.subject import Subject, with_subject


@with_subject
def stress(
    context: typer.Context,
    subject: Subject,
    impairment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=LO:HI:STEP]",
            help="noise, gain, carrier-offset, phase, timing, sample-rate, echo, multipath, dc-offset, iq-imbalance, "
            "clipping, quantisation, co-channel, or all (the default). Repeat it to add impairments or levels.",
        ),
    ] = None,
    sample_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="For offsets in Hz, where the files do not give the rate.")
    ] = None,
    unknown: Annotated[
        list[str] | None, typer.Option(metavar="CLASS", help="Classes of the data that the receiver should not accept.")
    ] = None,
    frames: options.Count = 1000,
    out: options.OutFolder = Path("fadeproof-out/stress"),
) -> None:
    """Find the level of each ordinary impairment that costs a classifier five points.

    With no --model, the bundled classifier. With no DATA, fresh generated frames at 10 to 18 dB.
    """
    with running(), writing_to(out, "stress"):
        impairments = _levels(options.listed(impairment) or [])
        receiver, source, shared = subject.load(max(frames, 1))
        result = fp.stress(
            receiver,
            source,
            impairments=impairments,
            sample_rate_hz=sample_rate,
            unknown_classes=options.listed(unknown) or (),
            count=frames,
            **shared,
        )
        result.record["provenance"]["command"] = command_line(context, device=result.record["provenance"]["device"])
        result.save(out)
    reported(result, out)


def _levels(entries: list[str]) -> dict[str, list[float] | None]:
    """The levels of each name, from entries such as `gain`, `gain=1:3:1`, or a further `6` after one of those."""
    asked: dict[str, list[float]] = {}
    name = ""
    for entry in entries:
        if name and entry[0] in "0123456789.+-−":
            text = entry
        else:
            name, _, text = (part.strip() for part in entry.lower().replace("_", "-").partition("="))
        asked.setdefault(name, []).extend(options.steps(f"--impairment {name}", text, 1) if text else ())
    return {name: levels or None for name, levels in asked.items()}


def compare(
    context: typer.Context,
    before: Annotated[Path, typer.Argument(help="The --out folder of an audit or a stress run.")],
    after: Annotated[Path, typer.Argument(help="That of another, on the same frames and draws.")],
    out: options.OutFolder = Path("fadeproof-out/compare"),
) -> None:
    """Pair two runs frame by frame, and show what got better or worse beyond chance."""
    with running(), writing_to(out, "compare"):
        result = fp.compare(before, after)
        result.record["provenance"]["command"] = command_line(context)
        result.save(out)
    reported(result, out)


def check(
    folder: Annotated[Path, typer.Argument(help="An audit's or stress run's --out folder, or a folder of those.")],
    requirements: Annotated[Path, typer.Argument(help="A TOML file.")],
) -> None:
    """Judge results against requirements. Exit status 1 if one fails or was not measured."""
    with running():
        result = fp.check(folder, requirements)
    typer.echo(repr(result))
    raise typer.Exit(0 if result.passed else 1)
