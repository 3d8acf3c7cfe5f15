"""The look of every figure, and writing figures as PNG and PDF."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

# Okabe and Ito's palette, which stays distinct to colour-blind readers.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", ":", "-.")

_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 130,
    "text.parse_math": False,  # a class named with dollar signs stays text
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """The project's style, for drawing and saving. It also works as a decorator: `@styled()`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables still show such names
        yield


@styled()
def as_png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()


class _Figure(Figure):
    """A notebook shows a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        return as_png(self)


def new_figure(width_inches: float = 8, height_inches: float = 4.2) -> Figure:
    """A figure that needs no screen and that pyplot does not hold on to."""
    return _Figure(figsize=(width_inches, height_inches), layout="constrained")


def line_style(position: int) -> dict[str, Any]:
    """A colour and dash for the line at this position among several."""
    return {"color": COLOURS[position % len(COLOURS)], "linestyle": DASHES[position // len(COLOURS) % len(DASHES)]}


def plot_band(
    axes: Axes, x: Sequence[float], y: Sequence[float], low: Sequence[float], high: Sequence[float], **style: Any
) -> None:
    """A line with its interval shaded."""
    (line,) = axes.plot(x, y, marker="o", markersize=3, **style)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def label_accuracy_against_psr(axes: Axes) -> None:
    axes.set(xlabel="Transmitted power over signal power, PSR (dB)", ylabel="Accuracy on all frames")
    axes.set_ylim(-0.02, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside right upper", fontsize=9)


@styled()
def save_figures(figures: dict[str, Figure], folder: Path) -> dict[str, bytes]:
    """Write `figures/<name>.png` and `.pdf` under `folder`, and return the PNGs by name."""
    (folder / "figures").mkdir(exist_ok=True)
    for name, figure in figures.items():
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # laid out once, not again for each format
        figure.savefig(folder / "figures" / f"{name}.png", pil_kwargs={"compress_level": 3})
        figure.savefig(folder / "figures" / f"{name}.pdf", metadata={"CreationDate": None})
    return {name: (folder / "figures" / f"{name}.png").read_bytes() for name in figures}
