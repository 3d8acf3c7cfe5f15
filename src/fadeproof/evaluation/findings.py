"""What a reader must be told about a run's figures, in plain sentences."""

from collections.abc import Iterator

from fadeproof.channels.impairments import CYCLES_PER_SAMPLE
from fadeproof.core.frames import Frames
from fadeproof.core.intervals import MIN_BLOCKS
from fadeproof.evaluation.crossings import wide_steps
from fadeproof.evaluation.records import Record

NO_SEARCH = "min-power did not run, so the true worst case may need much less power than is shown."
_SEARCH_TOLERANCE_DB = 0.1


def notes_on(record: Record, judged: Frames) -> list[str]:
    return [*_on_the_attacked(record, judged), *on_the_frames(record), *_on_the_curves(record["curves"])]


def _on_the_attacked(record: Record, judged: Frames) -> Iterator[str]:
    if not record["clean_accuracy"]:
        yield (
            f"All {record['frames']} frames are already misclassified with no adversary, so there is nothing to "
            "attack and no robustness to report. Check --classes and --scale."
        )
    elif not record["attacked_frames"]:
        yield "No correctly classified frame is of a class to attack, so there is no robustness to report."
    elif record["attacked_frames"] < MIN_BLOCKS:
        yield f"Too few frames were attacked ({record['attacked_frames']}) to give an interval."
    if record["axis"] == "pnr_db" and judged.noise_power is None:
        yield "PNR is nominal: the noise power comes from the SNR labels, which in RadioML 2016 are not the true SNR."


def on_the_frames(record: Record) -> Iterator[str]:
    """What holds of the clean verdicts, whatever is then done to the frames."""
    if rejected := record["clean_rejected"]:
        yield f"The receiver rejects {rejected:.1%} of the frames as they are. These never count as right."
    if 0 < record["clean_accuracy"] < min(0.6, 2 / len(record["classes"])):
        yield (
            f"The clean accuracy of {record['clean_accuracy']:.0%} is near chance, so these figures say little. "
            "Check --scale and --classes, and leave out very noisy frames with --snr."
        )
    missed = [group["name"] for group in record["per_class"] if group["frames"] > 1 and not group["clean_accuracy"]]
    if len(missed) > 1 and record["clean_accuracy"]:
        yield (
            f"No frame of {', '.join(missed)} is right with no adversary, so the figures say nothing of these. "
            "Check that --classes is in the order of the model's outputs."
        )
    if not record["labelled"]:
        spread = ", ".join(f"{group['name']} {group['frames'] / record['frames']:.0%}" for group in record["per_class"])
        yield (
            "The frames have no labels: a frame counts as lost when the model's own decision changes. "
            f"Its clean decisions are {spread}; if that is not plausible, check --scale."
        )


def on_stress(record: Record, loss: float) -> Iterator[str]:
    if record["clean_accuracy"] < loss:
        yield "Hardly any frame is right to begin with, so five points cannot be lost. Check --classes and --scale."
    yield from on_the_frames(record)
    if any(curve["unit"] == CYCLES_PER_SAMPLE for curve in record["curves"]):
        yield "The sample rate is not known, so carrier offsets are in cycles per sample. Pass --sample-rate for Hz."
    if not (record["rule"] or {}).get("reject_below") and all(kind["accepted"] == 1 for kind in record["unknown"]):
        yield "The receiver never rejects, so it accepts every unknown signal. If yours does, pass --reject-below."


def _on_the_curves(curves: list[Record]) -> Iterator[str]:
    worst = {curve["attack"]: curve for curve in curves if curve["threat"] == "worst-case"}
    if worst and "min-power" not in worst:
        yield NO_SEARCH
    elif "best" in worst and (best_db := worst["best"]["median_least_db"]) is not None:
        search_db = worst["min-power"]["median_least_db"]
        if search_db is None or search_db - best_db > _SEARCH_TOLERANCE_DB:
            by = "" if search_db is None else f" by {search_db - best_db:.1f} dB"
            yield f"Other attacks beat min-power{by}, so its search is weak on this model. Raise --effort."
    for curve in curves:
        row = f"{curve['threat']}/{curve['attack']}"
        if curve["headline"] and curve["bound"] != "exact" and curve["median_least_db"] is not None:
            yield f"{row} crosses half off the chosen grid, at {curve['median_least_db']:.1f} dB."
        for first, last in wide_steps(curve["budget_db"]) if curve["headline"] and not curve["is_least_power"] else ():
            if first < curve["db_at_half"] < last:
                yield (
                    f"{row} crosses half somewhere from {first:g} to {last:g} dB, with no budget between, so its "
                    "figure and its gain are guesses. Give budgets 2 dB apart."
                )
        if curve["headline"] and (peak := curve["peak"]):
            yield f"{row} peaks at {peak['success']:.0%} at {peak['budget_db']:g} dB, and falls with more power."
        if curve["overspent"]:
            yield f"{row} overspent its budget on {curve['overspent']:,} waveforms, which were scaled back."
