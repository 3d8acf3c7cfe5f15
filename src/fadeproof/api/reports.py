"""A result that is a list of sections, such as that of a study or a reproduction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fadeproof.core.errors import look_up
from fadeproof.formats import output
from fadeproof.report.notebook import as_html
from fadeproof.report.sections import Section
from fadeproof.report.tables import Table, with_notes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


@dataclass(frozen=True, repr=False)
class Report:
    """`record` is what results.json holds, and its `rows` are those of results.csv. `files` are saved beside them."""

    record: dict[str, Any]
    headline: Table
    sections: Callable[[], Sequence[Section]]  # drawn afresh, since saving a figure fixes its layout
    files: dict[str, bytes] = field(default_factory=dict)

    def __repr__(self) -> str:
        return with_notes(
            [self.record["lead"], repr(self.headline) * bool(self.headline.rows)], self.record["notes"], ()
        )

    def _repr_html_(self) -> str:
        figure = next((section.figure for section in self._drawn() if section.figure), None)
        return as_html(self.headline, figure, self.record["notes"])

    @property
    def failed(self) -> list[dict[str, str]]:
        """Each `cell` that has no value, and the `cause`."""
        return self.record["cells"]["failed"]

    def table(self) -> Table:
        """The headline figures."""
        return self.headline

    def plot(self, name: str | None = None) -> "Figure":
        """The figure of this name in figures/; by default the first."""
        figures = {section.name: section.figure for section in self._drawn() if section.figure}
        return look_up("figure", name or next(iter(figures), ""), figures)

    def save(self, folder: str | Path) -> None:
        """Write report.html, results.json, results.csv and figures/ into `folder`."""
        from fadeproof.report.page import write_page

        folder, record, sections = Path(folder).expanduser(), self.record, self._drawn()
        output.keep_other_results(folder, record["kind"])
        with output.publishing(folder, record) as scratch:
            header = list({key: None for row in record["rows"] for key in row})
            output.write_csv(scratch / "results.csv", header, ([*map(row.get, header)] for row in record["rows"]))
            for name, content in self.files.items():
                (scratch / name).parent.mkdir(exist_ok=True)
                (scratch / name).write_bytes(content)
            figures = {section.name: section.figure for section in sections if section.figure}
            context = {"record": record, "provenance": record["provenance"], "sections": sections}
            write_page(scratch, "sections.html", figures, **context)

    def _drawn(self) -> Sequence[Section]:
        from fadeproof.report.figures import styled

        with styled():
            return self.sections()
