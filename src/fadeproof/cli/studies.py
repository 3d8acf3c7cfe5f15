"""`fadeproof run` and `fadeproof reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import command_line, reported, running, writing_to

Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers.")
]
Workers = Annotated[
    int | None, typer.Option(help="Local processes, each on one thread. By default one a core, up to 8.")
]
CacheFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where finished cells are kept. By default cache/ in --out.")
]


def reproduce(
    context: typer.Context,
    paper: Annotated[str, typer.Argument(help="surrogate, estimation or ftha.", show_default=False)],
    data: options.Data = None,
    full: Annotated[bool, typer.Option("--full", help="The paper's own size, which takes hours.")] = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    cache: CacheFolder = None,
    out: options.OutFolder = Path("fadeproof-out"),
) -> None:
    """Run a published experiment, draw its figures and tables, and test its claims.

    Only ftha takes DATA; without it, it uses generated frames.
    """
    with running():
        with writing_to(out, "reproduce"):  # left at once, since a kill would leave its scratch folder behind
            pass
        where = {"cache": cache or out / "cache", "scheduler": scheduler, "workers": workers}
        result = fp.reproduce(paper, *data or (), full=full, seed=seed, device=device, **where)  # type: ignore[arg-type]
        result.record["provenance"]["command"] = command_line(context)
        result.save(out)
    reported(result, out)
