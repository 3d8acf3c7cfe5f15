"""The course of a training run."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fadeproof.report.figures import COLOURS, new_figure, styled


@styled()
def by_epoch(scores: Sequence[float], kept: int, measure: str = "Validation accuracy") -> Figure:
    """A share after each epoch, with the epoch that was kept, counting from 1."""
    figure = new_figure(6, 3)
    axes = figure.subplots()
    axes.plot(range(1, len(scores) + 1), scores, marker="o", markersize=3, color=COLOURS[1])
    axes.axvline(kept, color="grey", linewidth=0.8, label="kept")
    axes.set(xlabel="Epoch", ylabel=measure)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure
