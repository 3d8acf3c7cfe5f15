"""What a result does and does not speak for."""

import re
from collections.abc import Iterator
from typing import Any

from fadeproof.evaluation.threats import USUAL_DECISIONS, USUAL_PILOT_SNR_DB

Record = dict[str, Any]

_OVERLAP = {
    "held-out": "All judged frames were held out from the model's training.",
    "none-found": "The model's file lists its training frames, and none was found here. A copy that was scaled or cut "
    "differently would not be recognised.",
    "unknown": "Whether these frames overlap the model's training data is not known. Any overlap flatters it.",
}
# As `Adversary.knows` words them, which is where a result stores each threat's own values.
_PILOT_SNR, _DECISIONS = re.compile(r"at a pilot SNR of (\S+) dB"), re.compile(r"trained on ([\d,]+) of its decisions")
_HARDENED_ON = "Any frames that were used for hardening were left out. "
_LIMIT = {
    "audit": "An attack can only ever show weakness: a better one may need less power than any here.",
    "stress": "Impairments were tried one at a time, at the levels shown, and no adversary was. Like an attack, they "
    "can only ever show weakness.",
    "certify": "A certificate speaks of one frame, one draw of the channel and the smoothed receiver. It says nothing "
    "of the plain model, nor of an adversary who can predict the smoothing's noise.",
}


def scope_of(kind: str, record: Record, knows_split: bool = False) -> Record:
    """The `scope` of a run's record: the facts, and `statements` that say them in words."""
    judged = {group["name"]: group for group in record["per_class"]}
    untested = [name for name in record["classes"] if name not in judged]
    unattacked = [name for name, group in judged.items() if group.get("attacked") == 0]
    overlap = "held-out" if record["held_out"] else "none-found" if knows_split else "unknown"
    if is_partial := record.get("split_is_partial", False):
        overlap = "unknown"
    data, bursts = record["data"], record.get("bursts", record["frames"])
    sizes = [group["frames"] for group in judged.values()]
    sampling = (
        f"Judged: {record['frames']:,} of {data['frames']:,} frames ({data['name']}), each of {data['samples']} "
        "samples, spread evenly over classes and SNRs as far as the data allows, not as they occur in the field. "
        f"A class has {f'{min(sizes):,} to ' * (min(sizes) < max(sizes))}{max(sizes):,}."
    )
    statements = [
        f"The model's classes that were not tested: {', '.join(untested)}."
        if untested
        else "Every class of the model was tested.",
        *[f"Classes with no frame to attack: {', '.join(unattacked)}."] * bool(unattacked),
        sampling + f" They come from {bursts:,} bursts." * (bursts < record["frames"]),
        _HARDENED_ON * is_partial + _OVERLAP[overlap],
        *_rule_in_words(record.get("rule"), kind),
        *(_adversary_in_words(record) if kind == "audit" else ()),
        _LIMIT[kind],
    ]
    return {"untested_classes": untested, "training_overlap": overlap, "statements": statements}


def statements_of(record: Record) -> list[str]:
    """The scope of a stored record in words, also of an audit that was stored without one."""
    return (record.get("scope") or scope_of(record["kind"], record))["statements"]


def conditions_of(record: Record) -> str:
    """What a stored run was, with whatever held its adversary back."""
    words = f"{record['kind']} of {record['model']['name']} on {record['frames']:,} frames"
    if record["kind"] == "audit":
        known = dict.fromkeys(threat["knows"]["channel"] for threat in record["threats"].values())
        estimates = [f"with {how}" for how in known if _PILOT_SNR.search(how)]
        words = ", ".join([words, f"through {record['channel']}", *estimates, *limits_of(record)])
    return words + "."


def limits_of(record: Record, threat: str | None = None) -> list[str]:
    """In words, whatever options held back a stored audit's adversaries: all of them, or else this `threat` too."""
    bandwidth, effort = record["bandwidth"] or 1, record["provenance"]["options"]["effort"]
    knows = " ".join(record["threats"][threat]["knows"].values()) if threat else ""
    return [
        *[f"in {bandwidth} of the band"] * (bandwidth < 1),
        *(f"fooling {other['name']} too" for other in record["other_models"]),
        *[f"at an effort of {effort:g}"] * (effort < 1),
        *(f"at a pilot SNR of {db} dB" for db in _PILOT_SNR.findall(knows) if float(db) < USUAL_PILOT_SNR_DB),
        *(f"with {n} decisions" for n in _DECISIONS.findall(knows) if int(n.replace(",", "")) < USUAL_DECISIONS),
    ]


def _adversary_in_words(record: Record) -> Iterator[str]:
    if (target := record["target"]) is not None:
        yield f"A frame counts as lost only if it is taken for {target}. Any wrong class may need much less power."
    if limits := dict.fromkeys(limit for threat in record["threats"] for limit in limits_of(record, threat)):
        yield f"The adversary was held back ({', '.join(limits)}). One that is not may need much less power."


def _rule_in_words(rule: Record | None, kind: str) -> list[str]:
    sentences = [f"{' and '.join(group)} count as the same class." for group in rule["same"]] if rule else []
    if rule and rule["reject_below"]:
        is_safe = kind != "stress" and rule["rejection"] == "safe"
        counts = "is not right, but the adversary wins only with a wrong class" if is_safe else "counts as lost"
        sentences.append(f"The receiver rejects below a confidence of {rule['reject_below']:g}; such a frame {counts}.")
    return sentences
