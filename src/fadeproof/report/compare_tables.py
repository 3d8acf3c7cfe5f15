"""A comparison's record as tables and sentences."""

from typing import Any

from fadeproof.report.tables import Table, with_notes

Record = dict[str, Any]


def _cells(change: Record) -> list[str]:
    is_share = change["unit"] == "share"
    value, factor, unit = ("{:.1%}", 100, "points") if is_share else ("{:.1f} dB", 1, "dB")
    sides = ["off the grid" if change[side] is None else value.format(change[side]) for side in ("before", "after")]
    step, low, high = (
        "unknown" if change[key] is None else f"{factor * change[key]:+z.1f}"
        for key in ("change", "change_low", "change_high")
    )
    return [
        *sides,
        step if change["change"] is None else f"{step} {unit}",
        low if low == high == "unknown" else f"{low} to {high}",
    ]


def changes(entries: list[Record]) -> Table:
    rows = [[change["measure"], *_cells(change), change["verdict"]] for change in entries]
    return Table(("Measure", "Before", "After", "Change", "95% interval", "Verdict"), rows)


def clear(record: Record) -> list[Record]:
    """The measures that changed beyond chance, the worse ones first."""
    return [change for verdict in ("worse", "better") for change in record["changes"] if change["verdict"] == verdict]


def lead(record: Record) -> str:
    before, after = (f"{record[side]['run']} ({record[side]['model']})" for side in ("before", "after"))
    verdicts = [change["verdict"] for change in record["changes"]]
    return (
        f"From {before} to {after}, on the same {record['frames']:,} frames: of {len(verdicts)} measures, "
        f"{verdicts.count('worse')} got worse and {verdicts.count('better')} got better beyond chance."
    )


def summary(record: Record) -> str:
    """The result for a terminal."""
    table = repr(changes(clear(record))) if clear(record) else ""
    return with_notes([lead(record), table], record["notes"], record["scope"]["statements"])
