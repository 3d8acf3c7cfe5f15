"""`fadeproof audit`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, reported, running, writing_to
from fadeproof.cli.subject import Subject, with_subject

Names = list[str] | None


@with_subject
def audit(
    context: typer.Context,
    subject: Subject,
    channel: Annotated[
        Names,
        typer.Option(
            metavar="NAME[:KEY=VALUE]",
            help="none, flat, rayleigh, rician, multipath (the default), tdl-a to tdl-e, a file of responses or "
            "paths, or file.py:name. Repeat it or use commas to add path-loss, "
            " shadowing, timing-offset, carrier-phase or carrier-error.",
        ),
    ] = None,
    threat: Annotated[
        Names,
        typer.Option(
            metavar="NAME",
            help="worst-case, estimated-channel, surrogate, unknown-channel, universal, jammer (these six by default), "
            "query, unknown-phase or blind.",
        ),
    ] = None,
    attack: Annotated[
        Names,
        typer.Option(
            metavar="NAME[:KEY=VALUE]",
            help="min-power, query, fgsm, bim, pgd, mi-fgsm, autoattack, inversion, mrpp, fta, ftha, pca, universal, "
            "noise, shaped-noise, tone or file.py:name. By default, each threat's strongest.",
        ),
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="CLASS", help="Count only frames taken for this class.")] = None,
    estimator: Annotated[
        Names, typer.Option(metavar="NAME", help="How the adversary estimates its channel. By default sdrnet or lmmse.")
    ] = None,
    pilot_snr: Annotated[float, typer.Option(metavar="DB", help="The SNR of the pilots that it estimates from.")] = 10,
    surrogate: Annotated[str | None, typer.Option(metavar="FILE", help="The adversary's own model.")] = None,
    decisions: Annotated[int, typer.Option(help="Without --surrogate, how many decisions one is trained on.")] = 2048,
    also: Annotated[
        Names, typer.Option(metavar="FILE", help="A further receiver that the same waveform must fool.")
    ] = None,
    bandwidth: Annotated[
        float | None, typer.Option(help="The adversary's limit, as a share of the sample rate.")
    ] = None,
    effort: Annotated[float, typer.Option(help="Multiplies the work of every search.")] = 1,
    psr: Annotated[str | None, typer.Option(metavar="LO:HI:STEP", help="Budgets in dB over the frame's power.")] = None,
    pnr: Annotated[str | None, typer.Option(metavar="LO:HI:STEP", help="Budgets in dB over the noise power.")] = None,
    tail: Annotated[
        Names, typer.Option(metavar="PERCENT", help="Also find where this share is lost, beside 1%, 5% and 10%.")
    ] = None,
    frames: options.Count = 256,
    precision: Annotated[
        str, typer.Option(help="Of gradients, never of verdicts: auto, float32 or bfloat16.")
    ] = "auto",
    evidence: Annotated[bool, typer.Option("--evidence", help="Also write every waveform behind each curve.")] = False,
    sigmf: Annotated[
        bool, typer.Option("--sigmf", help="Also write fooled frames and perturbations as SigMF.")
    ] = False,
    out: options.OutFolder = Path("fadeproof-out"),
) -> None:
    """Find the power that each kind of adversary needs to fool a classifier.

    With no --model, the bundled classifier. With no DATA, fresh generated frames at 10 to 18 dB.
    """
    with running():
        from fadeproof.evaluation.casting import SIDE_FRAMES

        psr_db = None if psr is None else options.steps("--psr", psr)
        pnr_db = None if pnr is None else options.steps("--pnr", pnr)
        shares = [options.percent("--tail", text) for text in options.listed(tail) or ()]
        receiver, source, shared = subject.load(max(frames, 1) + SIDE_FRAMES)
        link = ",".join(channel or ["multipath"])
        with writing_to(out, "audit") as scratch:  # evidence is written beside --out
            result = fp.audit(
                receiver,
                source,
                channel=link,
                threats=options.listed(threat),
                attacks=options.listed(attack),
                psr_db=psr_db,
                pnr_db=pnr_db,
                count=frames,
                target=target,
                estimators=options.listed(estimator),
                pilot_snr_db=pilot_snr,
                surrogate=subject.other(surrogate) if surrogate else None,
                decisions=decisions,
                others=[(subject.other(other), source, link) for other in also or ()],
                bandwidth=bandwidth,
                effort=effort,
                precision=precision,
                tail=shares,
                evidence=evidence and scratch,
                **shared,
            )
            result.record["provenance"]["command"] = command_line(context, device=result.record["provenance"]["device"])
            result.save(out, sigmf)
    reported(result, out)
