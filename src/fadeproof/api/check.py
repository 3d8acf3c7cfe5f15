"""`check`: whether results meet the requirements in a TOML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fadeproof.api.verbs import Result, as_run
from fadeproof.core.errors import blaming, require
from fadeproof.evaluation.gate import PASS, Finding, findings_on, require_known_units, require_one_product
from fadeproof.evaluation.scope import conditions_of, statements_of
from fadeproof.formats.requirements import read_requirements
from fadeproof.formats.results import DAMAGED, KINDS, read_runs
from fadeproof.report.notebook import as_html
from fadeproof.report.tables import Table, with_notes


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `check`, which is true only if every requirement is met."""

    findings: list[Finding]
    runs: list[str]  # what each run was, in words
    notes: list[str]
    scope: list[str]

    @property
    def passed(self) -> bool:
        return all(finding.verdict == PASS for finding in self.findings)

    def __bool__(self) -> bool:
        return self.passed

    def table(self) -> Table:
        rows = [(found.verdict, found.requirement, found.measured, found.run) for found in self.findings]
        return Table(("Verdict", "Requirement", "Measured", "Run"), rows)

    def _verdict(self) -> str:
        unmet = sum(finding.verdict != PASS for finding in self.findings)
        return f"FAILED: {unmet} of {len(self.findings)} not met." if unmet else "Passed: every requirement is met."

    def __repr__(self) -> str:
        return with_notes(["\n".join(self.runs), repr(self.table())], self.notes, self.scope) + f"\n\n{self._verdict()}"

    def _repr_html_(self) -> str:
        return as_html(self.table(), remarks=[self._verdict(), *self.runs, *self.notes, *self.scope])


def check(results: str | Path | Result | Sequence[Result], requirements: str | Path) -> Check:
    """Judge each requirement on the cautious end of its interval, in every run that measured it.

    `results` is a folder, whose own run and those of the folders directly inside it count, or results in memory.
    """
    path = Path(requirements).expanduser()
    wanted = read_requirements(path)
    with blaming(path, "it cannot be used", "Check its requirements."):
        for requirement in wanted:
            require_known_units(requirement)
    if isinstance(results, str | Path):
        runs = read_runs(Path(results).expanduser())
    else:
        runs = [as_run(result) for result in (results if isinstance(results, Sequence) else [results])]
    require(runs and all(run.record["kind"] in KINDS for run in runs), "check takes audits and stress runs.")
    require_one_product(runs)
    findings = [finding for requirement in wanted for finding in findings_on(requirement, runs)]
    described, notes, scope = [], [], []
    for run in runs:
        with blaming(run.name, *DAMAGED):
            described.append(f"{run.name}: {conditions_of(run.record)}")
            notes += run.record["notes"]
            scope += statements_of(run.record)
    return Check(findings, described, list(dict.fromkeys(notes)), list(dict.fromkeys(scope)))
