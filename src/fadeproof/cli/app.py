"""The `fadeproof` command and its verbs."""

from typing import Annotated

import typer

from fadeproof.cli import audit, certify, estimate, export, generate, harden, inspecting, sign_off, studies, train
from fadeproof.core.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(audit.audit)
app.command()(sign_off.stress)
app.command()(sign_off.compare)
app.command()(sign_off.check)
app.command()(harden.harden)
app.command()(train.train)
app.command()(certify.certify)
app.command()(export.export)
app.command()(generate.generate)
app.command()(inspecting.inspect)
app.command()(estimate.estimate)
app.command()(estimate.train_estimator)
app.command()(studies.run)
app.command()(studies.reproduce)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fadeproof {__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False) -> None:
    """How much power does an adversary need to fool a neural radio receiver through a real channel?"""


def main() -> None:
    app(prog_name="fadeproof")
