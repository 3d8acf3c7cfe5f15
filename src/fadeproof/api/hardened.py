"""What `harden` returns: the hardened model, and its before-and-after report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fadeproof.api.audit import Audit, audit
from fadeproof.api.compare import compare
from fadeproof.api.verbs import Result, as_run, several
from fadeproof.core.errors import require
from fadeproof.core.frames import Frames
from fadeproof.defenses.gains import WORST_CASE, gains, warnings_on
from fadeproof.evaluation.threats import Threat
from fadeproof.formats import output, sidecar
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.trainable import Format
from fadeproof.report import harden_tables
from fadeproof.report.notebook import as_html
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BAND = ("budget_db", "accuracy", "accuracy_low", "accuracy_high")


@dataclass(frozen=True, repr=False)
class HardeningReport(Result):
    """The result of `Hardened.report`."""

    before: Audit
    after: Audit

    def __repr__(self) -> str:
        return harden_tables.summary(self.record)

    def table(self) -> Table:
        """A line for each class."""
        return harden_tables.by_class(self.record)

    def plot(self) -> "Figure":
        """Both models' accuracy against the worst-case adversary's power."""
        from fadeproof.report.harden_page import before_and_after

        return before_and_after(self.record)

    def save(self, folder: str | Path) -> None:
        """Write report.html, results.json, results.csv, frames.csv, figures/ and the audits before/ and after/."""
        from fadeproof.report.harden_page import write_hardening

        with self._publishing(folder) as scratch:
            write_hardening(scratch, self.record)
            self.before.save(Path(folder).expanduser() / "before")
            self.after.save(Path(folder).expanduser() / "after")


@dataclass(frozen=True, repr=False)
class Hardened:
    """`content` is the model's new file, and `receiver` that file loaded afresh. `record` says how it was trained."""

    receiver: Receiver
    content: bytes
    format: Format
    record: dict[str, Any]
    original: Receiver
    frames: Frames
    setting: dict[str, Any]  # the channel, rule, seed and device
    sidecar: str | None

    def __repr__(self) -> str:
        lines = [harden_tables.training({"training": self.record}), *self.record["notes"]]
        return "\n".join([*lines, "Call .report() to measure the gain, and .save(path) to keep the model."])

    def _repr_html_(self) -> str:
        return as_html(self.table(), self.plot(), repr(self).splitlines())

    def table(self) -> Table:
        """The frames of each part."""
        return Table(("Part", "Frames"), [(part, f"{count:,}") for part, count in self.record["frames"].items()])

    def plot(self) -> "Figure":
        """The validation score against epoch."""
        from fadeproof.report.training_figure import by_epoch

        return by_epoch(self.record["validation_score"], self.record["best_epoch"], "Right, clean and attacked")

    @property
    def suffix(self) -> str:
        return self.format.suffixes[0]

    def save(self, path: str | Path) -> None:
        """Write the model in the format that it came in, and beside any but ours the record of its split."""
        path = checked_target(path, self.original)
        with output.replacing(path) as temporary:
            temporary.write_bytes(self.content)
            if self.sidecar:
                with output.replacing(sidecar.sidecar_of(path)) as beside:
                    beside.write_text(self.sidecar, encoding="utf-8")

    def report(
        self, count: int = 2000, threats: str | Threat | Sequence[str | Threat] = (), effort: float = 1
    ) -> HardeningReport:
        """Audit both models on the same `count` held-out frames, in the worst case and under any further `threats`."""
        options: dict[str, Any] = self.setting | {"count": count, "effort": effort, "threats": with_worst_case(threats)}
        original = replace(self.original, split=self.receiver.split)
        before, after = (audit(receiver, self.frames, **options) for receiver in (original, self.receiver))
        compared, audits = compare(before, after), {"before": before, "after": after}
        record: dict[str, Any] = compared.record | {"kind": "harden", "training": self.record}
        record |= gains(as_run(before), as_run(after), self.record["psr_db"])
        record["worst_case"] = {
            side: {key: own.curve(**WORST_CASE)[key] for key in _BAND}
            for side, own in audits.items()
            if own.record["curves"]
        }
        record["notes"] = [*warnings_on(record, original.classes), *self.record["notes"], *compared.record["notes"]]
        record["provenance"]["options"] = self.record["provenance"]["options"] | {"count": count, "effort": effort}
        return HardeningReport(record, compared.frames, before, after)


def with_worst_case(threats: Any) -> list[Any]:
    return list(dict.fromkeys([WORST_CASE["threat"], *(several(threats) or ())]))


def checked_target(path: str | Path, receiver: Receiver, others: Iterable[Path] = ()) -> Path:
    """`path`, if the hardened form of this receiver may be written there: never over its files, or these `others`."""
    path = Format.of(receiver).checked(Path(path).expanduser())
    for own in filter(None, (receiver.source.model, receiver.source.weights, *others)):
        require(
            not (path.exists() and own.exists() and path.samefile(own)),
            f"{path}: this is an input of the hardening, which is never overwritten. Choose another --out.",
        )
    return path
