"""The files of a certification: the page, its figure and the table of curves."""

from pathlib import Path

from matplotlib.figure import Figure

from fadeproof.formats.output import write_csv
from fadeproof.report import certify_tables
from fadeproof.report.audit_tables import Record
from fadeproof.report.figures import COLOURS, label_accuracy_against_psr, new_figure, plot_band, styled
from fadeproof.report.page import write_page

_PER_BUDGET = ("budget_db", "accuracy", "accuracy_low", "accuracy_high")
_STYLES: Record = {
    "certified": {"color": COLOURS[1], "label": "certified: at least this"},
    "attacked": {"color": COLOURS[0], "label": "attacked: at most this"},
}


@styled()
def bracket(record: Record) -> Figure:
    """The certified and the attacked accuracy of the smoothed receiver."""
    figure = new_figure(8.6, 4.2)
    axes, curves = figure.subplots(), record["curves"]
    for curve in curves:
        plot_band(axes, *(curve[key] for key in _PER_BUDGET), **_STYLES[curve["name"]])
    if len(curves) == 2:
        between: Record = {"facecolor": "none", "edgecolor": COLOURS[7], "hatch": "//", "linewidth": 0}
        axes.fill_between(curves[0]["budget_db"], *(c["accuracy"] for c in curves), label="the truth", **between)
    axes.axhline(record["clean_accuracy"], color="grey", linewidth=0.8, label="plain model, no adversary")
    axes.set_title(f"The smoothed receiver, σ = {record['smoothing']['sigma']:g}. The plain model is not certified.")
    label_accuracy_against_psr(axes)
    return figure


def write_certification(folder: Path, record: Record) -> None:
    points = ([c["name"], *point] for c in record["curves"] for point in zip(*map(c.get, _PER_BUDGET), strict=True))
    write_csv(folder / "results.csv", ["curve", *_PER_BUDGET], points)
    figures = {"certified": bracket(record)}
    write_page(folder, "certify.html", figures, record=record, provenance=record["provenance"], tables=certify_tables)
