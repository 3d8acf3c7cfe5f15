"""`fadeproof harden`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, reported, running, writing_to
from fadeproof.cli.subject import Subject, with_subject
from fadeproof.core.errors import require

Names = list[str] | None


@with_subject
def harden(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The hardened model, in the format of the one given.")],
    subject: Subject,
    psr: Annotated[
        float | None,
        typer.Option(metavar="DB", help="The adversary's budget. By default 12 dB above where the model loses half."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="By default 24, or more for a small set.")] = None,
    channel: Annotated[
        Names, typer.Option(metavar="NAME[:KEY=VALUE]", help="As for audit. By default multipath.")
    ] = None,
    impairment: Annotated[
        Names, typer.Option(metavar="NAME", help="Those of stress that may be augmentation: all (the default) or none.")
    ] = None,
    record_split: options.RecordSplit = True,
    threat: Annotated[Names, typer.Option(metavar="NAME", help="Threats for the report, beside worst-case.")] = None,
    frames: Annotated[int, typer.Option(help="How many held-out frames the report judges.")] = 2000,
    effort: Annotated[float, typer.Option(help="Multiplies the work of the report's searches.")] = 1,
    report: options.OutFolder = Path("fadeproof-out/harden"),
) -> None:
    """Fine-tune a classifier against an adversary, and report the gain on held-out frames.

    Repeat an interrupted command to go on with it. With no --model, the bundled classifier. With no DATA, 44,000
    generated frames at 10 to 18 dB.
    """
    with running(), writing_to(report, "harden"):
        from fadeproof.api.hardened import checked_target, with_worst_case
        from fadeproof.api.verbs import require_effort
        from fadeproof.evaluation.rows import plan_rows
        from fadeproof.formats import output
        from fadeproof.formats.data import files_read

        require(frames >= 1, f"--frames must be at least 1, not {frames}.")
        require_effort(effort)
        plan_rows(with_worst_case(options.listed(threat)), None)
        receiver, source, shared = subject.load(44_000)
        out = checked_target(out, receiver, [file for path in subject.data or () for file in files_read(path)])
        require(not out.is_dir(), f"{out}: this is a folder. Give --out the name of a file.")
        with output.scratch_in(out.parent):  # a bad --out shows before the training
            checkpoint = out.with_name(f"{out.name}.checkpoint")
        if checkpoint.exists():
            typer.echo(f"Going on from {checkpoint}", err=True)
        hardened = fp.harden(
            receiver,
            source,
            psr_db=psr,
            epochs=epochs,
            channel=",".join(channel or ["multipath"]),
            impairments=options.listed(impairment),
            record_split=record_split,
            checkpoint=checkpoint,
            **shared,
        )
        hardened.save(out)
        result = hardened.report(frames, options.listed(threat) or (), effort)
        # The chosen budget is left out: as --psr it would apply to every class, and so train another model.
        result.record["provenance"]["command"] = command_line(context, device=hardened.record["provenance"]["device"])
        result.save(report)
        checkpoint.unlink()
    reported(result, report)
    typer.echo(f"Model: {out}")
