"""The files of a stress run: the page, its figure and the table of curves."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fadeproof.evaluation.stressing import LOSS
from fadeproof.formats.output import write_csv
from fadeproof.report import stress_tables
from fadeproof.report.figures import COLOURS, new_figure, plot_band, styled
from fadeproof.report.page import write_page
from fadeproof.report.stress_tables import Record

_PER_LEVEL = ("level", "accuracy", "accuracy_low", "accuracy_high")
_COLUMNS = 3


@styled()
def against_level(record: Record) -> Figure:
    """A panel for each impairment."""
    curves, clean = record["curves"], record["clean_accuracy"]
    columns, rows = min(_COLUMNS, len(curves)), -(-len(curves) // _COLUMNS)
    figure = new_figure(1.5 + 2.6 * columns, 0.6 + 2.1 * rows)
    for position, curve in enumerate(curves):
        axes = figure.add_subplot(rows, columns, position + 1)
        points = list(zip(*(curve[key] for key in _PER_LEVEL), strict=True))
        if curve["harsher"] == "both":  # no error is the clean run
            points = sorted([*points, (0, clean, record["clean_accuracy_low"], record["clean_accuracy_high"])])
        plot_band(axes, *zip(*points, strict=True), color=COLOURS[1])
        axes.axhline(clean, color="grey", linewidth=0.8, label="no impairment")
        axes.axhline(clean - LOSS, color=COLOURS[0], linewidth=0.8, linestyle="--", label="five points lost")
        axes.set(title=curve["impairment"], xlabel=curve["unit"], ylim=(-0.02, 1.02))
        axes.set_ylabel("" if position % columns else "Accuracy")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.locator_params(nbins=4)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, fontsize=9)
    return figure


def write_stress(folder: Path, record: Record) -> None:
    points = (
        [curve["impairment"], curve["unit"], *point]
        for curve in record["curves"]
        for point in zip(*(curve[key] for key in _PER_LEVEL), strict=True)
    )
    write_csv(folder / "results.csv", ["impairment", "unit", *_PER_LEVEL], points)
    figures = {"impairments": against_level(record)}
    write_page(folder, "stress.html", figures, record=record, provenance=record["provenance"], tables=stress_tables)
