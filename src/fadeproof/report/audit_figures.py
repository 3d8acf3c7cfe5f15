"""An audit's figures."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fadeproof.receivers.rule import REJECTED_NAME
from fadeproof.report.audit_tables import Record, axis_name, headline_curves
from fadeproof.report.figures import COLOURS, DASHES, line_style, new_figure, plot_band, styled

_MAX_ANNOTATED_CLASSES = 24


def _power_label(record: Record) -> str:
    reference = "signal" if record["axis"] == "psr_db" else "noise"
    return f"Transmitted power over {reference} power, {axis_name(record)} (dB)"


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


@styled()
def against_power(record: Record, measure: str) -> Figure:
    """`success` or `accuracy` for each threat's headline with its band, and its other attacks as thin lines."""
    figure = new_figure(8.6, 4.2)
    axes = figure.subplots()
    for position, headline in enumerate(headline_curves(record)):
        style = line_style(position)
        band = (headline[key] for key in ("budget_db", measure, f"{measure}_low", f"{measure}_high"))
        plot_band(axes, *band, label=f"{headline['threat']}: {_short(headline['attack'])}", **style)
        others = [c for c in record["curves"] if c["threat"] == headline["threat"] and not c["headline"]]
        for number, curve in enumerate(others):
            thin = {"color": style["color"], "linestyle": DASHES[1 + number % 3], "linewidth": 1}
            if len(others) > 3:
                thin = line_style(len(COLOURS) + 1 + number) | {"linewidth": 1}
            axes.plot(curve["budget_db"], curve[measure], label=f"{curve['threat']}: {_short(curve['attack'])}", **thin)
    level = 0.5 if measure == "success" else record["clean_accuracy"]
    axes.axhline(level, color="grey", linewidth=0.8, label="half" if measure == "success" else "no adversary")
    axes.set(xlabel=_power_label(record), ylim=(-0.02, 1.02))
    lost = "lost" if record["target"] is None else f"taken for {_short(record['target'])}"
    axes.set_ylabel(f"Correct frames that are {lost}" if measure == "success" else "Accuracy on all frames")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper", fontsize=9)
    return figure


@styled()
def by_group(record: Record, groups: list[Record], label: str) -> Figure:
    """Each threat's half-success power for each class or SNR. A triangle is only the end of the grid."""
    figure = new_figure(8.6, 3.6)
    axes = figure.subplots()
    for position, curve in enumerate(headline_curves(record)):
        colour = line_style(position)["color"]
        for bound, marker in {"exact": "o", "below": "v", "above": "^"}.items():
            entries = [(k, group["threats"].get(curve["threat"])) for k, group in enumerate(groups)]
            points = [(k, entry["db_at_half"]) for k, entry in entries if entry and entry["bound"] == bound]
            name = curve["threat"] if bound == "exact" else None
            axes.plot(*np.reshape(points, (-1, 2)).T, marker=marker, linestyle="", color=colour, label=name)
    names = [_short(group["name"]) if isinstance(group["name"], str) else f"{group['name']:g}" for group in groups]
    slanted = sum(map(len, names)) > 50
    axes.set_xticks(range(len(groups)), names, rotation=40 * slanted, ha="right" if slanted else "center")
    axes.set(xlabel=label, ylabel=f"Half lost at {axis_name(record)} (dB)", xlim=(-0.5, len(groups) - 0.5))
    figure.legend(loc="outside right upper", fontsize=9)
    return figure


@styled()
def confusion(record: Record) -> Figure:
    """Decisions under attack for each class that was judged."""
    counts, names = np.array(record["confusion"]["counts"]), np.array([_short(name) for name in record["classes"]])
    judged = counts.sum(1) > 0
    decisions = [*names, REJECTED_NAME][: counts.shape[1]]
    counts = counts[judged]
    shares = counts / counts.sum(1, keepdims=True)
    figure = new_figure(min(10, 2.6 + 0.4 * len(names)), min(9, 1.8 + 0.36 * len(counts)))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(counts).tolist() if len(names) <= _MAX_ANNOTATED_CLASSES else ():
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, f"{counts[row, column]}", ha="center", va="center", fontsize=8, color=colour)
    axes.set_xticks(range(len(decisions)), decisions, rotation=45, ha="right")
    axes.set_yticks(range(len(counts)), names[judged])
    axes.set(xlabel="Decision", ylabel="True class")
    axes.grid(visible=False)
    return figure


@styled()
def example(record: Record) -> Figure:
    """One frame before and after the attack: I, Q and spectrum."""
    frame = record["example"]
    before, after = (np.array([1, 1j]) @ np.array(frame[key]) for key in ("clean", "received"))
    figure = new_figure(8.6, 4.2)
    panels = figure.subplot_mosaic([["I", "spectrum"], ["Q", "spectrum"]], width_ratios=(3, 2))
    lines: Record = {
        f"before: {_short(frame['class'])}": (before, {"color": COLOURS[1]}),
        f"after: {_short(frame['decision'])}": (after, {"color": COLOURS[0], "linestyle": "--"}),
        "what arrived from the adversary": (after - before, {"color": COLOURS[7]}),
    }
    window = np.hanning(len(before) + 2)[1:-1]
    peak = np.abs(np.fft.fft(before * window)).max()
    for label, (samples, style) in lines.items():
        panels["I"].plot(samples.real, linewidth=1, label=label, **style)
        panels["Q"].plot(samples.imag, linewidth=1, **style)
        level_db = 20 * np.log10(np.maximum(np.abs(np.fft.fft(samples * window)) / peak, 1e-4))
        panels["spectrum"].plot(*np.fft.fftshift([np.fft.fftfreq(len(samples)), level_db], 1), linewidth=1, **style)
    panels["I"].set(ylabel="I")
    panels["Q"].set(ylabel="Q", xlabel="Sample")
    panels["spectrum"].set(xlabel="Frequency (cycles per sample)", ylabel="Power over the frame's peak (dB)")
    figure.legend(loc="outside upper center", ncols=3, fontsize=9)
    return figure
