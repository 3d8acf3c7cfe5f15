"""A study's record as tables, figures and sections."""

import itertools
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fadeproof.report.audit_tables import Record, axis_name, crossing, interval_text
from fadeproof.report.figures import line_style, new_figure, plot_band
from fadeproof.report.sections import Section
from fadeproof.report.tables import Table

_AXES = "data", "channel", "model", "threat", "estimator", "attack"
_MAX_DRAWN = 12  # pairs of a data set and a channel, panels in a figure, and lines in a panel
_METHOD = (
    "Figures are means over the seeds. Every cell of a seed judges the same frames through the same draws, so "
    "differences are paired. Intervals are pointwise 95%: from resampling the frames or, with three seeds or more, "
    "from the spread over seeds if that is wider. An attack can only show weakness: a better one may need less power."
)


def _with_interval(row: Record, key: str, factor: float = 1, unit: str = " dB") -> str:
    if row[key] is None:
        return "unknown"
    ends = (None if end is None else factor * end for end in (row[f"{key}_low"], row[f"{key}_high"]))
    return f"{factor * row[key]:.1f}{unit} ({interval_text(*ends)})"


def _half(row: Record) -> str:
    if row["bound"] == "unknown":
        return "off the grid"
    return _with_interval(row, "db_at_half") if row["bound"] == "exact" else crossing(row)


def _varying(rows: Sequence[Record], axes: Sequence[str], always: Sequence[str] = ()) -> list[str]:
    return [axis for axis in axes if axis in always or len({row[axis] for row in rows}) > 1]


def ranking(record: Record, entries: Sequence[Record]) -> Table:
    where = _varying(entries, ("data", "channel"))
    header = [*map(str.title, where), "Rank", "Model", "Accuracy", f"Half lost at {axis_name(record)}", "To"]
    rows = [
        [
            *(entry[axis] for axis in where),
            *(str(entry["rank"]), entry["model"], _with_interval(entry, "accuracy", 100, "%"), _half(entry)),
            "/".join(filter(None, (entry[axis] for axis in _AXES[3:]))),
            "" if entry["rank"] == 1 else _with_interval(entry, "behind_db"),
            *(f"{entry[key]:,}" if entry[key] else "unknown" for key in ("parameters", "multiply_adds")),
            f"{1e6 * entry['seconds_per_frame']:,.0f} µs" if entry["seconds_per_frame"] else "unknown",
        ]
        for entry in entries
    ]
    return Table([*header, "Against the first", "Parameters", "Multiply-adds", "A frame"], rows)


def every_row(record: Record, rows: Sequence[Record]) -> Table:
    axes = _varying(rows, _AXES, ("model", "threat", "attack"))
    lines = [
        [*(row[axis] for axis in axes), _half(row), "" if row["gain_db"] is None else _with_interval(row, "gain_db")]
        for row in rows
    ]
    header = [*map(str.title, axes), f"Half lost at {axis_name(record)}", "Gain over the jammer"]
    kept = len(header) - (not any(line[-1] for line in lines))
    return Table(header[:kept], [line[:kept] for line in lines])


def _differences(rows: Sequence[Record], varies: str) -> Table:
    axes = [axis for axis in _varying(rows, _AXES[:5]) if axis != varies]
    lines = [[*(row[a] for a in (*axes, varies, "against")), _with_interval(row, "difference_db")] for row in rows]
    return Table([*map(str.title, axes), varies.title(), "Against", "Needs more power by"], lines)


def _short(*names: str) -> str:
    name = ", ".join(filter(None, names))
    return name if len(name) <= 40 else name[:39] + "…"


def _trade_off(record: Record, entries: Sequence[Record], models: list[str]) -> Figure:
    figure = new_figure(8.6, 3.8)
    axes = figure.subplots()
    for entry in entries[:_MAX_DRAWN]:
        x, y, position = entry["db_at_half"], entry["accuracy"], models.index(entry["model"])
        marker = {"exact": "osD"[position // 8 % 3], "above": ">", "below": "<"}.get(entry["bound"], "x")
        colour = line_style(position)["color"]
        axes.plot(x, y, marker, color=colour, label=_short(entry["model"]))
        for key, draw, level in (("db_at_half", axes.hlines, y), ("accuracy", axes.vlines, x)):
            if None not in (ends := (entry[f"{key}_low"], entry[f"{key}_high"])):
                draw(level, *ends, color=colour, linewidth=1)
    axes.set(xlabel=f"Half lost at {axis_name(record)} (dB)", ylabel="Accuracy with no adversary")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(axes.lines, [str(line.get_label()) for line in axes.lines], loc="outside right upper", fontsize=9)
    return figure


def _curves(record: Record, curves: Sequence[Record], models: list[str]) -> Figure:
    """With several models, a panel for each threat and a line for each model. With one, a line for each row."""
    is_one = len({curve["model"] for curve in curves}) == 1
    panels: dict[str, dict[str, Record]] = {}
    for curve in curves:
        threat = _short(curve["threat"], curve["estimator"])
        if is_one:
            panels.setdefault(_short(curve["model"]), {})[f"{threat}: {_short(curve['attack'])}"] = curve
        elif curve["headline"]:
            panels.setdefault(threat, {})[curve["model"]] = curve
    count = min(len(panels), _MAX_DRAWN)
    figure, lines = new_figure(8.6, 4 if count == 1 else 0.6 + 2.5 * -(-count // 2)), {}
    for number, (title, own) in enumerate(itertools.islice(panels.items(), count), 1):
        axes = figure.add_subplot(-(-count // 2), min(count, 2), number)
        for position, (label, curve) in enumerate(itertools.islice(own.items(), 2 * _MAX_DRAWN)):
            series = (curve[key] for key in ("budget_db", "success", "success_low", "success_high"))
            plot_band(axes, *series, **line_style(position if is_one else models.index(label)))
            lines[label] = axes.lines[-1]
        axes.axhline(0.5, color="grey", linewidth=0.8)
        axes.set(title=title, ylim=(-0.02, 1.02), xlabel=f"Transmitted power, {axis_name(record)} (dB)")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supylabel("Correct frames that are lost", fontsize=10)
    figure.legend(list(lines.values()), list(map(_short, lines)), loc="outside right upper", fontsize=9)
    return figure


def sections(record: Record) -> Iterator[Section]:
    if failed := record["cells"]["failed"]:
        text = "Their rows are missing below, and a model with a missing row is not ranked."
        causes = Table(["Cell", "Cause"], [list(one.values()) for one in failed])
        yield Section("Cells that failed", text, name="failed", table=causes)
    models = list({row["model"]: None for row in record["rows"]})
    for number, (data, channel) in enumerate({(row["data"], row["channel"]): None for row in record["rows"]}, 1):
        entries, curves = (
            [row for row in record[key] if (row["data"], row["channel"]) == (data, channel)]
            for key in ("ranking", "curves")
        )
        caption = (
            "Each model against the attack that halves it with least power, on the frames that it gets right itself. "
            "Multiply-adds are those of convolutions and matrix products, for one frame. The time is on one thread."
        )
        table = ranking(record, entries) if entries else None
        yield Section(f"Data {data}, channel {channel}", name=f"ranking-{number}", table=table, caption=caption)
        labelled, is_drawn = [entry for entry in entries if entry["accuracy"] is not None], number <= _MAX_DRAWN
        if is_drawn and len(labelled) > 1:
            figure = _trade_off(record, labelled, models)
            yield Section("", name=f"trade-off-{number}", figure=figure, caption="Up and to the right is better.")
        drawn, caption = _curves(record, curves, models) if is_drawn else None, "The frames of all seeds together."
        yield Section("", name=f"success-{number}", figure=drawn, table=every_row(record, curves), caption=caption)
    for varies in _AXES:
        if rows := [row for row in record["differences"] if row["varies"] == varies]:
            yield Section(f"One {varies} against another", name=f"by-{varies}", table=_differences(rows, varies))
    yield Section("Method", _METHOD)
