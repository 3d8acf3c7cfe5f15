"""The records of `assess` and `success_map` as sentences, tables and figures."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fadeproof.api.reports import Report
from fadeproof.core.intervals import wilson
from fadeproof.report.audit_tables import crossing
from fadeproof.report.sections import Section
from fadeproof.report.tables import Table
from fadeproof.sensing.trials import ADVERSARIES, PER_BUDGET

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = dict[str, Any]

POWER_LABEL = "Transmitted power over noise power, PNR (dB)"
SUCCESS_LABEL = "Detected signals that are hidden"
_MAP_COLUMNS = 3
_KNOWLEDGE = (
    "Every adversary knows its channel to the sensor, and all but the overheard ones know each frame as it will "
    "arrive, noise included. An adversary with a surrogate stays silent unless that hears a signal. An attack can "
    "only ever show weakness: a better one may need less power."
)


def _share(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def _detection(found: Record) -> str:
    share = found["detected"] / found["signals"]
    return _share(share, *map(float, wilson(share, found["signals"])))


def _clean(record: Record, found: Record) -> str:
    return (
        f"With no adversary, {record['sensor']} detects {_detection(found)} of the signals, with false alarms on "
        f"{100 * record['false_alarm']:.2g}% of noise frames."
    )


def _strongest(record: Record, curves: list[Record]) -> str:
    curve = min(curves, key=lambda curve: (curve["db_at_half"], -max(curve["success"])))
    hides = f"half of the detected signals at a PNR of {crossing(curve)}"
    hides = f"at most {max(curve['success']):.1%} of the detected signals" if curve["bound"] == "above" else hides
    return f"From {_place(record['adversary'])}, the strongest adversary tried ({curve['adversary']}) hides {hides}."


def _setting(record: Record) -> Section:
    site = record["site"]
    text = (
        f"The emitter at {_place(site['emitter'])} sends {site['emits']} in frames of {site['samples']} samples, which "
        f"reach the sensor at {_place(site['sensor'])} with an SNR of {site['snr_db']:g} dB. Power falls with distance "
        f"to the power {site['exponent']:g}, with {site['shadowing_db']:g} dB of shadowing. The fading is "
        f"{site['fading']}. At a PNR of {site['snr_db']:g} dB the adversary transmits as strongly as the emitter. "
        f"{_KNOWLEDGE}"
    )
    return Section(
        "The site and the adversaries",
        text,
        table=Table(["Adversary", "What it does"], [*record["adversaries"].items()]),
    )


def _place(position: list[float]) -> str:
    return f"({position[0]:.4g}, {position[1]:.4g})"


def of_one_place(record: Record) -> Report:
    """The report on a record of `assess`."""
    rows, first = [], record["sensors"][0]
    for sensor in record["sensors"]:
        for curve in sensor["curves"]:
            top = int(np.argmax(curve["success"]))
            peak = _share(*(curve[key][top] for key in PER_BUDGET))
            half = "never on this grid" if curve["bound"] == "above" else crossing(curve)
            rows.append([sensor["name"], curve["adversary"], half, peak, f"{curve['budget_db'][top]:g} dB"])
    headline = Table(["Sensor", "Adversary", "Half hidden at PNR", "Most hidden (95% interval)", "From PNR"], rows)
    gates = ["no surrogate" if own["gate_open"] is None else f"{own['gate_open']:.1%}" for own in record["sensors"]]
    clean = Table(
        ["Sensor", "Signals detected (95% interval)", "Signals that its surrogate hears"],
        [[own["name"], _detection(own), gate] for own, gate in zip(record["sensors"], gates, strict=True)],
    )
    record = record | {
        "title": f"Hiding the emitter from {record['sensor']}",
        "lead": f"{_clean(record, first)} {_strongest(record, first['curves'])}",
    }
    caption = "Both sensors have the same false-alarm rate and meet the same draws. Bands are pointwise 95%."

    def sections() -> list[Section]:
        figure = _against_power(record)
        return [
            Section("Success against power", name="success", figure=figure, caption=caption, table=headline),
            Section("With no adversary", name="clean", table=clean),
            _setting(record),
        ]

    return Report(record, headline, sections)


def _against_power(record: Record) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    from fadeproof.report.figures import line_style, new_figure, plot_band

    figure = new_figure(9.6, 4.2)
    panels = figure.subplots(1, len(record["sensors"]), sharey=True)
    for axes, sensor in zip(panels, record["sensors"], strict=True):
        for curve in sensor["curves"]:
            style = line_style(list(ADVERSARIES).index(curve["adversary"]))
            style["linewidth"] = 4 if curve["adversary"] == "worst-case" else 1.5  # others may lie on top of it
            plot_band(axes, *(curve[key] for key in ("budget_db", *PER_BUDGET)), label=curve["adversary"], **style)
        axes.set(title=sensor["name"][:40], ylim=(-0.02, 1.02))
    panels[0].set_ylabel(SUCCESS_LABEL)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel(POWER_LABEL, fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", fontsize=9)
    return figure


def of_a_map(record: Record) -> Report:
    """The report on a record of `success_map`."""
    shares = np.array([row["success"] for row in record["rows"]], float).reshape(-1, len(record["y"]), len(record["x"]))
    rows = []
    for name, own in zip(record["adversaries"], shares, strict=True):
        up, across = np.unravel_index(np.nanargmax(own), own.shape)
        at = _place([record["x"][across], record["y"][up]])
        rows.append([name, f"{(own >= 0.5).sum():,} of {np.isfinite(own).sum():,}", f"{np.nanmax(own):.1%}", at])
    headline = Table(["Adversary", "Places that hide half or more", "Most hidden", "From"], rows)
    record = record | {
        "title": f"Where an adversary can hide the emitter from {record['sensor']}",
        "lead": f"{_clean(record, record)} The map shows how many of the detected signals are hidden by an adversary "
        f"that transmits at a PNR of {record['pnr_db']:g} dB.",
    }
    caption = "The white line is at half. Every place meets the same draws; results.csv has each one's 95% interval."

    def sections() -> list[Section]:
        figure = _over_places(record, shares)
        return [Section("The map", name="map", figure=figure, caption=caption, table=headline), _setting(record)]

    return Report(record, headline, sections)


def _over_places(record: Record, shares: Any) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    from fadeproof.report.figures import new_figure

    columns, rows = min(_MAP_COLUMNS, len(shares)), -(-len(shares) // _MAP_COLUMNS)
    figure, x, y = new_figure(1.6 + 2.8 * columns, 0.7 + 2.9 * rows), record["x"], record["y"]
    for position, (name, own) in enumerate(zip(record["adversaries"], shares, strict=True)):
        axes = figure.add_subplot(rows, columns, position + 1)
        mesh = axes.pcolormesh(x, y, own, shading="nearest", cmap="viridis", vmin=0, vmax=1)
        if min(own.shape) > 1 and np.nanmin(own) < 0.5 < np.nanmax(own):
            axes.contour(x, y, own, [0.5], colors="white", linewidths=1)
        for who, marker in {"emitter": "^", "sensor": "o"}.items():
            axes.plot(*record["site"][who], marker, color="white", markeredgecolor="black", label=who)
        axes.set(title=name, xlabel="x", ylabel="" if position % columns else "y")
        axes.set_aspect("equal" if min(own.shape) > 1 else "auto")
        axes.grid(visible=False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, fontsize=9)
    figure.colorbar(mesh, ax=figure.axes, label=SUCCESS_LABEL, format=PercentFormatter(1))
    return figure
