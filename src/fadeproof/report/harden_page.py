"""The files of a hardening's report: the page, its figure and the table of classes."""

from pathlib import Path

from matplotlib.figure import Figure

from fadeproof.formats.output import write_csv
from fadeproof.report import compare_tables, harden_tables
from fadeproof.report.figures import label_accuracy_against_psr, line_style, new_figure, plot_band, styled
from fadeproof.report.harden_tables import Record
from fadeproof.report.page import write_page


@styled()
def before_and_after(record: Record) -> Figure:
    """Both models' accuracy on all frames against the worst-case adversary's power."""
    figure = new_figure(8.6, 4.2)
    axes = figure.subplots()
    for position, (side, curve) in enumerate(record["worst_case"].items()):
        style = line_style(position)
        plot_band(axes, *curve.values(), label=side, **style)
        clean = record["overall"][f"accuracy_{side}"]
        axes.axhline(clean, color=style["color"], linewidth=0.8, linestyle="--", label=f"{side}, no adversary")
    axes.axvline(record["training"]["psr_db"], color="grey", linewidth=0.8, label="training budget")
    label_accuracy_against_psr(axes)
    return figure


def write_hardening(folder: Path, record: Record) -> None:
    groups = [*record["per_class"], record["overall"]]
    write_csv(folder / "results.csv", list(groups[0]), (list(group.values()) for group in groups))
    context = {
        "record": record,
        "provenance": record["provenance"],
        "tables": harden_tables,
        "compared": compare_tables,
    }
    write_page(folder, "harden.html", {"accuracy": before_and_after(record)}, **context)
