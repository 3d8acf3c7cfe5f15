"""The files of an audit: the page, its figures and the two CSV tables."""

from pathlib import Path

from fadeproof.evaluation.metrics import METRICS
from fadeproof.formats.output import write_csv
from fadeproof.report import audit_figures, audit_tables
from fadeproof.report.audit_tables import Record
from fadeproof.report.page import write_page

_PER_BUDGET = (
    "budget_db",
    "success",
    "success_low",
    "success_high",
    "accuracy",
    "accuracy_low",
    "accuracy_high",
    *METRICS,
)


def write_audit(folder: Path, record: Record) -> None:
    points = (
        [curve["threat"], curve["attack"], record["axis"], *point]
        for curve in record["curves"]
        for point in zip(*(curve[key] for key in _PER_BUDGET), strict=True)
    )
    write_csv(folder / "results.csv", ["threat", "attack", "axis", *_PER_BUDGET], points)
    figures = {}
    if record["curves"]:
        figures = {measure: audit_figures.against_power(record, measure) for measure in ("success", "accuracy")}
        figures["per-class"] = audit_figures.by_group(record, record["per_class"], "Class")
        figures["confusion"] = audit_figures.confusion(record)
        if record["per_snr"]:
            figures["per-snr"] = audit_figures.by_group(record, record["per_snr"], "SNR label (dB)")
        if record["example"]:
            figures["example"] = audit_figures.example(record)
    write_page(folder, "audit.html", figures, record=record, provenance=record["provenance"], tables=audit_tables)
