"""`fadeproof inspect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import fadeproof as fp
from fadeproof.cli.running import running
from fadeproof.report.tables import Table

_MAX_LISTED = 40


def inspect(
    file: Annotated[Path, typer.Argument(help="A data file or folder, a model file, or weights.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what a data or model file holds."""
    with running():
        facts = fp.inspect(file)
    if as_json:
        typer.echo(json.dumps(facts, indent=1))
        return
    per_class = facts.pop("per_class", None)
    typer.echo(Table(("file", str(file)), [(key.replace("_", " "), _text(value)) for key, value in facts.items()]))
    if per_class:
        rows = [(name, _text(entry["frames"]), _text(entry["median_power"])) for name, entry in per_class.items()]
        typer.echo(f"\n{Table(('class', 'frames', 'median power'), rows)}")


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value if len(value) <= _MAX_LISTED else [*value[:3], "...", value[-1]]))
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "none"}[value]
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else str(value)
