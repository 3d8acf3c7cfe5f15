"""A certification's record as tables and sentences."""

import math

from fadeproof.report.audit_tables import Record, tail_power
from fadeproof.report.tables import Table, with_notes

WARNING = (
    "The plain model is not certified. These figures hold only for the smoothed receiver, which adds noise to each "
    "frame and lets the model vote."
)
_MEANINGS = {"certified": "proved: it takes at least this", "attacked": "found: this is enough"}


def _shown(name: str, db: float) -> float:
    """A certified power is rounded down, so that no more is claimed than was proved."""
    return math.floor(10 * db) / 10 if name == "certified" else db


def headlines(record: Record) -> Table:
    def cell(name: str, entry: Record) -> str:
        if name == "certified" and entry["bound"] == "below":
            return "no certificate"
        return tail_power(entry | {"db": _shown(name, entry["db"])} if entry["bound"] == "exact" else entry)

    rows = [
        (curve["name"], *(cell(curve["name"], entry) for entry in curve["tail"][::-1]), _MEANINGS[curve["name"]])
        for curve in record["curves"]
    ]
    return Table(("Smoothed receiver", "Half lost at PSR", "10% lost at PSR", "Meaning"), rows)


def classes(record: Record) -> Table:
    names = [curve["name"] for curve in record["curves"]]

    def cell(group: Record, name: str) -> str:
        db = group[f"{name}_db"]
        return "none" if db is None else f"{_shown(name, db):.1f} dB"

    rows = [
        (
            group["name"],
            f"{group['frames']:,}",
            *(f"{group[key]:.0%}" for key in ("clean_accuracy", "smoothed_accuracy")),
            *(cell(group, name) for name in names),
        )
        for group in record["per_class"]
    ]
    return Table(("Class", "Frames", "Plain: right", "Smoothed: right", *(f"Half {name}" for name in names)), rows)


def lead(record: Record) -> str:
    smoothing = record["smoothing"]
    outcome = (
        f"It gets {record['smoothed_accuracy']:.1%} of {record['frames']:,} frames right (the plain model "
        f"{record['clean_accuracy']:.1%})"
        if record["labelled"]
        else f"It agrees with the plain model on {record['smoothed_accuracy']:.1%} of {record['frames']:,} frames"
    )
    return (
        f"Smoothed {record['model']['name']} with σ = {smoothing['sigma']:g}, noise at {smoothing['noise_db']:.1f} dB "
        f"over the frame. {outcome}, and abstains on {record['abstained']:.1%}. Each certificate is through "
        f"{record['channel']}, and holds with {100 * smoothing['confidence']:.12g}% confidence."
    )


def summary(record: Record) -> str:
    """The result for a terminal."""
    table = repr(headlines(record)) if record["curves"] else ""
    return with_notes([lead(record), table, WARNING], record["notes"], record["scope"]["statements"])
