"""What every command does around its work: a progress bar, exit status 2 for bad input, and its own command line."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from fadeproof.core import progress
from fadeproof.core.errors import InputError


@contextmanager
def running() -> Iterator[None]:
    """Show progress on stderr, and turn bad input into one message and exit status 2."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)
    try:
        with bar:
            task = bar.add_task("starting", total=1)
            with progress.listening(
                lambda activity, share: bar.update(task, description=activity, completed=share * 0.999)
            ):
                yield
    except (InputError, OSError) as error:
        typer.echo(f"fadeproof: {error}", err=True)
        raise typer.Exit(2) from None


@contextmanager
def writing_to(out: Path, kind: str) -> Iterator[Path]:
    """A scratch folder in `out`, so that a bad --out shows before the work."""
    from fadeproof.formats import output

    output.keep_other_results(out, kind)
    with output.scratch_in(out) as scratch:
        yield scratch


def reported(result: object, out: Path) -> None:
    typer.echo(f"{result!r}\n\nReport: {out / 'report.html'}")


def command_line(context: typer.Context, **settled: object) -> str:
    """The command that repeats this run, with `settled` in place of what was left for the run to choose."""
    words = ["fadeproof", str(context.info_name)]
    for parameter in context.command.params:
        value = (context.params | settled).get(str(parameter.name))
        flag = [] if parameter.param_type_name == "argument" else parameter.opts[:1]
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None and item is not False:
                words += flag if item is True else [*flag, str(item)]
    return shlex.join(words)
