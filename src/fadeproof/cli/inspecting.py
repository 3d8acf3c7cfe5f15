"""`fadeproof inspect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import fadeproof as fp
from fadeproof.cli import options
from fadeproof.cli.running import running
from fadeproof.report.tables import Table

_MAX_LISTED = 40
_PLOT_ROWS, _PLOT_STEP_DB = 8, 5


def inspect(
    file: Annotated[Path, typer.Argument(help="A data file or folder, a model file, or weights.")],
    samples: options.Samples = None,
    dtype: options.DType = None,
    arrays: options.Arrays = None,
    keep_silence: options.KeepSilence = False,
    trust: options.Trust = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what a data or model file holds."""
    with running():
        facts = fp.inspect(file, trust=trust, **options.reading(samples, dtype, arrays, keep_silence))
    if as_json:
        typer.echo(json.dumps(facts, indent=1))
        return
    per_class, spectrum_db, notes = (facts.pop(key, None) for key in ("per_class", "spectrum_db", "notes"))
    typer.echo(Table(("file", str(file)), [(key.replace("_", " "), _text(value)) for key, value in facts.items()]))
    if per_class:
        rows = [(name, _text(entry["frames"]), _text(entry["median_power"])) for name, entry in per_class.items()]
        typer.echo(f"\n{Table(('class', 'frames', 'median power'), rows)}")
    if spectrum_db:
        typer.echo(f"\n{_plot(spectrum_db)}")
    if notes:
        typer.echo("".join(f"\nNote: {note}" for note in notes))


def _plot(spectrum_db: list[float]) -> str:
    """The spectrum as bars of text."""
    levels = range(0, -_PLOT_ROWS * _PLOT_STEP_DB, -_PLOT_STEP_DB)
    bars = ("".join("##" if db > level - _PLOT_STEP_DB / 2 else "  " for db in spectrum_db) for level in levels)
    lines = [f"{level:4} dB |{bar}".rstrip() for level, bar in zip(levels, bars, strict=True)]
    axis = "-1/2" + "0".center(2 * len(spectrum_db) - 7) + "1/2"
    return "\n".join(["mean spectrum", *lines, f"{'':9}{axis} of the sample rate"])


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value if len(value) <= _MAX_LISTED else [*value[:3], "...", value[-1]])) or "none"
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "none"}[value]
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer() and abs(value) < 1e15):
        return f"{int(value):,}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
