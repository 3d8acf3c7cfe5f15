"""A stress run's record as tables and sentences."""

from typing import Any

from fadeproof.report.tables import Table, with_notes

Record = dict[str, Any]


def _level(curve: Record, level: float, digits: int = 6) -> str:
    return f"{'±' * (curve['harsher'] == 'both' and level != 0)}{float(f'{level:.{digits}g}'):g}"


def _five_points(curve: Record) -> str:
    words = {"exact": "", "milder": "already at ", "harsher": "not by "}[curve["bound"]]
    return f"{words}{_level(curve, curve['five_points'], 6 if words else 2)} {curve['unit']}"


def _interval(curve: Record) -> str:
    mild, harsh = curve["five_points_mild"], curve["five_points_harsh"]
    if mild is None:
        return "unknown" if harsh is None else f"{_level(curve, harsh)} or milder"
    return f"{_level(curve, mild)} {'or harsher' if harsh is None else 'to ' + _level(curve, harsh)}"


def headlines(record: Record) -> Table:
    rows = [
        (curve["impairment"], curve["meaning"], _five_points(curve), _interval(curve), f"{min(curve['accuracy']):.1%}")
        for curve in record["curves"]
    ]
    return Table(("Impairment", "Level", "Five points lost at", "95% interval", "Lowest accuracy"), rows)


def unknown(record: Record) -> Table:
    rows = [
        (
            k["kind"],
            f"{k['accepted']:.1%}",
            f"{k['accepted_low']:.1%} to {k['accepted_high']:.1%}",
            k["mostly_as"] or "",
        )
        for k in record["unknown"]
    ]
    return Table(("Unknown signal", "Accepted as a known class", "95% interval", "Mostly as"), rows)


def classes(record: Record) -> Table:
    rows = [(group["name"], f"{group['frames']:,}", f"{group['clean_accuracy']:.0%}") for group in record["per_class"]]
    return Table(("Class", "Frames", "Clean accuracy"), rows)


def lead(record: Record) -> str:
    clean = f"{record['clean_accuracy']:.1%} right as they are" if record["labelled"] else "no labels"
    return f"Stressed {record['model']['name']} on {record['frames']:,} frames: {clean}."


def summary(record: Record) -> str:
    """The result for a terminal."""
    tables = [repr(headlines(record)), repr(unknown(record))]
    return with_notes([lead(record), *tables], record["notes"], record["scope"]["statements"])
