"""The files of a comparison: the page, its figure and the table of changes."""

from pathlib import Path

from matplotlib.figure import Figure

from fadeproof.formats.output import write_csv
from fadeproof.report import compare_tables
from fadeproof.report.compare_tables import Record
from fadeproof.report.figures import COLOURS, new_figure, styled
from fadeproof.report.page import write_page

_MAX_SHOWN = 16  # of each unit
_SCALES = {"dB": (1, "Change in the power needed (dB)"), "share": (100, "Change in the share that is right (points)")}
_MARKS = {"worse": (COLOURS[0], "v"), "better": (COLOURS[1], "^"), "no clear change": (COLOURS[7], "o")}


@styled()
def largest_changes(record: Record) -> Figure:
    """A panel for powers and one for accuracies."""
    known = [change for change in record["changes"] if change["change"] is not None]
    ranked = sorted(known, key=lambda change: -abs(change["change"]))
    panels = {unit: own[:_MAX_SHOWN] for unit in _SCALES if (own := [c for c in ranked if c["unit"] == unit])}
    heights = [len(shown) + 1 for shown in panels.values()]
    figure = new_figure(8.6, 0.5 + 0.6 * len(panels) + 0.24 * sum(heights))
    grid = figure.add_gridspec(len(panels) or 1, height_ratios=heights or None)
    for position, (unit, shown) in enumerate(panels.items()):
        axes, (factor, label) = figure.add_subplot(grid[position]), _SCALES[unit]
        for row, change in enumerate(shown):
            colour, marker = _MARKS[change["verdict"]]
            axes.plot(factor * change["change"], row, marker, color=colour)
            if None not in (ends := (change["change_low"], change["change_high"])):
                axes.hlines(row, factor * ends[0], factor * ends[1], color=colour)
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set_yticks(range(len(shown)), [change["measure"][:60] for change in shown])
        axes.set(xlabel=label, ylim=(len(shown) - 0.5, -0.5))
    return figure


def write_comparison(folder: Path, record: Record) -> None:
    write_csv(folder / "results.csv", list(record["changes"][0]), (list(row.values()) for row in record["changes"]))
    figures = {"changes": largest_changes(record)}
    write_page(folder, "compare.html", figures, record=record, provenance=record["provenance"], tables=compare_tables)
