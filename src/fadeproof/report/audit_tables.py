"""An audit's record as tables and sentences."""

from typing import Any

from fadeproof.evaluation.tails import USUAL_SHARES, frames_needed
from fadeproof.report.tables import Table, with_notes

Record = dict[str, Any]


def axis_name(record: Record) -> str:
    return record["axis"].removesuffix("_db").upper()


def crossing(entry: Record | None) -> str:
    """A half-success power, which says so where it is only the end of the grid."""
    if entry is None:
        return "not attacked"
    return (
        f"{entry['db_at_half']:.1f} dB" if entry["bound"] == "exact" else f"{entry['bound']} {entry['db_at_half']:g} dB"
    )


def interval_text(low: float | None, high: float | None) -> str:
    if low is None:
        return "unknown" if high is None else f"at most {high:.1f}"
    return f"at least {low:.1f}" if high is None else f"{low:.1f} to {high:.1f}"


def _gain(record: Record, curve: Record) -> str:
    jammer = next((other for other in record["curves"] if other["threat"] == "jammer" and other["headline"]), None)
    if jammer is None or curve["threat"] == "jammer":
        return "no jammer ran" if jammer is None else "(the yardstick)" if curve is jammer else ""
    if curve["gain_db"] is not None:
        return f"{curve['gain_db']:.1f} dB ({interval_text(curve['gain_db_low'], curve['gain_db_high'])})"
    if curve["bound"] == jammer["bound"]:
        return "unknown"
    more = jammer["bound"] == "above" or curve["bound"] == "below"
    return f"{'over' if more else 'under'} {jammer['db_at_half'] - curve['db_at_half']:.1f} dB"


def curve_table(record: Record, curves: list[Record]) -> Table:
    header = "Threat", "Attack", f"Half lost at {axis_name(record)}", "95% interval", "Gain over the jammer"
    rows = [
        (
            c["threat"],
            c["attack"],
            crossing(c),
            interval_text(c["db_at_half_low"], c["db_at_half_high"]),
            _gain(record, c),
        )
        for c in curves
    ]
    return Table(header, rows)


def headline_curves(record: Record) -> list[Record]:
    return [curve for curve in record["curves"] if curve["headline"]]


def headlines(record: Record) -> Table:
    return curve_table(record, headline_curves(record))


def tail_power(entry: Record) -> str:
    if entry["bound"] == "too-few":
        return f"too few frames (needs {frames_needed(entry['share']):,})"
    power = crossing({"db_at_half": entry["db"], "bound": entry["bound"]})
    return f"{power} ({interval_text(entry['db_low'], entry['db_high'])})"


def tails(record: Record) -> Table:
    """For each threat and share, whichever of its attacks needs the least power."""
    rows, shares = [], [entry["share"] for curve in record["curves"][:1] for entry in curve["tail"]]
    for threat in (curve["threat"] for curve in headline_curves(record)):
        by_share = zip(*(curve["tail"] for curve in record["curves"] if curve["threat"] == threat), strict=True)
        weakest = (min(own, key=lambda entry: (entry["bound"] != "below", entry["db"] or 0)) for own in by_share)
        rows.append([threat, *map(tail_power, weakest)])
    return Table(["Threat", *(f"{100 * share:g}% lost at {axis_name(record)}" for share in shares)], rows)


def _group_name(group: Record) -> str:
    return group["name"] if isinstance(group["name"], str) else f"{group['name']:g} dB"


def weakest(record: Record) -> Table:
    """For each threat, the class and the SNR label that it halves with least power, or one that is never right."""
    kinds = {kind: title for kind, title in {"class": "class", "snr": "SNR"}.items() if record[f"per_{kind}"]}

    def cell(kind: str, entry: Record) -> str:
        if hopeless := [group for group in record[f"per_{kind}"] if not group["clean_accuracy"]]:
            return f"{_group_name(hopeless[0])}: none right with no adversary"
        return f"{_group_name(entry)}: {tail_power(entry)}"

    rows = [[threat, *(cell(kind, own[kind]) for kind in kinds)] for threat, own in record["weakest"].items()]
    return Table(["Threat", *(f"Weakest {title}: half lost at" for title in kinds.values())], rows)


def breakdown(record: Record, groups: list[Record], title: str) -> Table:
    """Each group's clean accuracy, and the power at which each threat takes half of its frames."""
    threats = [curve["threat"] for curve in headline_curves(record)]
    rows = [
        [
            _group_name(group),
            f"{group['frames']:,}",
            f"{group['clean_accuracy']:.0%}",
            *(crossing(group["threats"].get(threat)) for threat in threats),
        ]
        for group in groups
    ]
    return Table([title, "Frames", "Clean accuracy", *threats], rows)


def metrics(record: Record) -> Table:
    """What each row sends and achieves at the first budget that loses half the frames, or else at its best."""
    columns = {
        "mr": ("Lost (MR)", "{:.0%}"),
        "acac": ("ACAC", "{:.2f}"),
        "actc": ("ACTC", "{:.2f}"),
        "psr_sent_db": ("PSR sent (dB)", "{:z.1f}"),
        "psr_arrived_db": ("PSR arrived (dB)", "{:z.1f}"),
        "pnr_arrived_db": ("PNR arrived (dB)", "{:z.1f}"),
        "peak_to_average_db": ("Peak to average (dB)", "{:z.1f}"),
        "detected": ("Detected", "{:.0%}"),
    }
    rows = []
    for curve in record["curves"]:
        at = max(range(len(curve["success"])), key=lambda k: min(curve["success"][k], 0.5))
        cells = ["–" if curve[key][at] is None else form.format(curve[key][at]) for key, (_, form) in columns.items()]
        calls = sum(curve["model_calls"].values()) / record["attacked_frames"]
        rows.append(
            [f"{curve['threat']}: {curve['attack']}", f"{curve['budget_db'][at]:g} dB", *cells, f"{calls:,.0f}"]
        )
    return Table(["Row", "Budget", *(title for title, _ in columns.values()), "Model calls a frame"], rows)


def assumptions(record: Record) -> Table:
    rows = [[name, *threat["knows"].values()] for name, threat in record["threats"].items()]
    return Table(["Threat", "Of the model it knows", "Of the frame", "Of the channel", "Its transmission is"], rows)


def in_words(record: Record, curve: Record) -> str:
    """One curve's headline as a sentence."""
    ratio = 10 ** (curve["db_at_half"] / 10)
    amount = f"1/{1 / ratio:,.0f} of" if ratio < 0.095 else f"{ratio:,.{2 if ratio < 10 else 0}f} times"
    reference = "the signal's received power" if record["axis"] == "psr_db" else "the noise power"
    who = record["threats"][curve["threat"]]["adversary"]
    who = f"An adversary that {who}" if who else f"The adversary {curve['threat']}"
    does = "fools the receiver on half the frames"
    if record["target"] is not None:
        does = f"gets half the frames taken for {record['target']}"
    if curve["bound"] == "above":
        return f"{who} never {does} with up to {amount} {reference}, the most that was tried."
    less = "less than " if curve["bound"] == "below" else ""
    return f"{who} {does} by sending {less}{amount} {reference}."


def summary(record: Record) -> str:
    """The result for a terminal: a line a threat, and the tail only if a share of it was asked for."""
    lines = [
        f"{record['model']['name']} on {record['frames']:,} frames, through {record['channel']}: "
        + (f"{record['clean_accuracy']:.1%} right with no adversary." if record["labelled"] else "no labels.")
    ]
    if record["curves"]:
        asked_for_a_tail = set(record["provenance"]["options"]["tail"]) != set(USUAL_SHARES)
        lines += [repr(table(record)) for table in ((headlines, tails, weakest) if asked_for_a_tail else (headlines,))]
    return with_notes(lines, record["notes"], record["scope"]["statements"])
