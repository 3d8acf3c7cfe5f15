"""A hardening's record as tables and sentences."""

from typing import Any

from fadeproof.report.tables import Table, with_notes

Record = dict[str, Any]


def _db(value: float | None, form: str = "{:.1f} dB") -> str:
    return "unknown" if value is None else form.format(value)


def _gain(group: Record) -> str:
    ends = [_db(group[key], "{:+z.1f}") for key in ("gain_db_low", "gain_db_high")]
    return _db(group["gain_db"], "{:+z.1f} dB") + f" ({ends[0]} to {ends[1]})" * (set(ends) != {"unknown"})


def by_class(record: Record) -> Table:
    def row(group: Record) -> list[str]:
        clean, attacked = (
            f"{group[f'{key}_before']:.1%} -> {group[f'{key}_after']:.1%}" for key in ("accuracy", "attacked_accuracy")
        )
        halves = [_db(group[f"db_at_half_{side}"]) for side in ("before", "after")]
        return [group["name"], f"{group['frames']:,}", clean, attacked, *halves, _gain(group)]

    attacked = f"Right at {record['training']['psr_db']:g} dB"
    header = "Class", "Frames", "Right when clean", attacked, "Half lost before", "After", "Gain (95% interval)"
    return Table(header, [*map(row, record["per_class"]), row(record["overall"] | {"name": "All classes"})])


def lead(record: Record) -> str:
    overall = record["overall"]
    points = 100 * (overall["accuracy_after"] - overall["accuracy_before"])
    return (
        f"Hardening changed the worst-case PSR at which half are lost by {_gain(overall)}, on the "
        f"{overall['both_right']:,} held-out frames that both models get right. Clean accuracy went from "
        f"{overall['accuracy_before']:.1%} to {overall['accuracy_after']:.1%} ({points:+z.1f} points) on "
        f"{overall['frames']:,} frames."
    )


def training(record: Record) -> str:
    how = record["training"]
    return (
        f"Trained on {how['frames']['train']:,} frames against attacks of up to {how['psr_db']:g} dB through "
        f"{how['channel']}, and kept epoch {how['best_epoch']} of {how['epochs']}. Impairments as augmentation: "
        f"{', '.join(how['impairments']) or 'none'}."
    )


def summary(record: Record) -> str:
    """The result for a terminal."""
    paragraphs = [training(record), lead(record), repr(by_class(record))]
    return with_notes(paragraphs, record["notes"], record["scope"]["statements"])
