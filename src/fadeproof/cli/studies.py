"""`fadeproof run` and `fadeproof reproduce`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, reported, running, writing_to
from fadeproof.core.errors import InputError

if TYPE_CHECKING:
    from fadeproof.api.reports import Report


@dataclass(frozen=True)
class Where:
    """Where cells run, and where their values and the report go."""

    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers.")
    ] = None
    workers: Annotated[
        int | None,
        typer.Option(help="Local processes, each on one thread. By default one a core, up to 8; one on cuda."),
    ] = None
    device: Annotated[str | None, typer.Option(help="cpu (the default, even beside a GPU) or cuda.")] = None
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where finished cells are kept. By default cache/ in --out.")
    ] = None
    out: options.OutFolder = Path("fadeproof-out")


@options.grouped("where", Where)
def run(
    context: typer.Context,
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", show_default=False)],
    where: Where,
) -> None:
    """Run a grid of audits from a TOML file, and compare them in one report.

    Finished cells are kept, so the same command resumes after an interruption.
    """
    _carry_out(context, lambda **how: fp.run_study(study, **how), where)


@options.grouped("where", Where)
def reproduce(
    context: typer.Context,
    paper: Annotated[str, typer.Argument(help="surrogate, estimation or ftha.", show_default=False)],
    where: Where,
    data: options.Data = None,
    full: Annotated[bool, typer.Option("--full", help="The paper's own size, which takes hours.")] = False,
    seed: options.Seed = 0,
) -> None:
    """Run a published experiment, draw its figures and tables, and test its claims.

    Only ftha takes DATA; without it, it uses generated frames.
    """
    _carry_out(context, lambda **how: fp.reproduce(paper, *data or (), full=full, seed=seed, **how), where)


def _carry_out(context: typer.Context, verb: Callable[..., "Report"], where: Where) -> None:
    with running():
        with writing_to(where.out, str(context.info_name)):  # left at once, since a kill would leave its folder behind
            pass
        cache = where.cache or where.out / "cache"
        result = verb(device=where.device, cache=cache, scheduler=where.scheduler, workers=where.workers)
        result.record["provenance"]["command"] = command_line(context)
        result.save(where.out)
        reported(result, where.out)
        if result.failed:
            cell, cause = result.failed[0].values()
            raise InputError(f"{len(result.failed)} of the cells failed, and the report has the rest. {cell}: {cause}")
