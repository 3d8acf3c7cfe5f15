"""The figures, CSV and page of a channel estimation run."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from fadeproof.core.errors import look_up
from fadeproof.formats.output import write_csv
from fadeproof.ofdm.scoring import Curve
from fadeproof.report import estimation_tables as tables
from fadeproof.report.figures import line_style, new_figure, plot_band, styled
from fadeproof.report.page import write_page

_MARKERS = "osx^D+v.."
_COLUMNS = ("snr_db", "nmse", "nmse_low", "nmse_high", "ber", "ber_low", "ber_high")


@styled()
def plot(curves: Sequence[Curve], measure: str) -> Figure:
    """`nmse` or `ber` against SNR. A value of zero has no place on these axes, and is left out."""
    figure = new_figure(height_inches=4.6)
    axes = figure.subplots()
    axes.set(xlabel="SNR, Es/N0 (dB)", ylabel=look_up("measure", measure, tables.MEASURES))
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    labels = []
    for position, curve in enumerate(sorted(curves, key=lambda curve: curve.bound)):
        values = getattr(curve, measure)
        if any(values):
            series = [values, *(getattr(curve, f"{measure}_{end}") or values for end in ("low", "high"))]
            scale = tables.in_db if measure == "nmse" else float
            y, low, high = ([scale(v) if seen else math.nan for v, seen in zip(s, values, strict=True)] for s in series)
            dashes = ":" if any(curve.nmse) else "--"
            style = {"color": "#555555", "linestyle": dashes} if curve.bound else line_style(position)
            plot_band(axes, curve.snr_db, y, low, high, **style)
            # Hollow markers of their own, so that curves that coincide can all be seen.
            axes.lines[-1].set(marker=_MARKERS[position % len(_MARKERS)], markersize=6, markerfacecolor="none")
            labels.append(tables.label(curve))
    if not labels:
        axes.text(0.5, 0.5, "No errors", ha="center", transform=axes.transAxes)
        return figure
    if measure == "ber":
        axes.set_yscale("log")
        bottom, top = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 1000 * bottom else (1,)))
        # The default labels need mathtext, which the style turns off.
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(axes.lines, labels, loc="outside right upper")
    return figure


def write(
    folder: Path,
    curves: Sequence[Curve],
    frames: int,
    link: dict[str, Any],
    notes: list[str],
    provenance: dict[str, Any],
) -> None:
    """Write results.csv, the figures and report.html."""
    rows = (
        [curve.estimator, *row]
        for curve in curves
        for row in zip(*(getattr(curve, name) or [None] * len(curve.snr_db) for name in _COLUMNS), strict=True)
    )
    write_csv(folder / "results.csv", ["estimator", *_COLUMNS], rows)
    ranked = sorted((curve for curve in curves if not curve.bound), key=lambda curve: curve.nmse[-1])
    write_page(
        folder,
        "estimate.html",
        {measure: plot(curves, measure) for measure in tables.MEASURES},
        leaders=[(curve.estimator, tables.in_db(curve.nmse[-1])) for curve in ranked[:2]],
        top_snr_db=curves[0].snr_db[-1],
        summaries={measure: tables.summary(curves, measure) for measure in tables.MEASURES},
        speeds=tables.speeds(curves, frames),
        settings=tables.settings(link),
        frames=frames,
        has_intervals=curves[0].nmse_low is not None,
        notes=notes,
        provenance=provenance,
    )
