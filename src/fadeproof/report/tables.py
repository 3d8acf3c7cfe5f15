"""A table of text that shows itself in a terminal, a notebook and the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True, repr=False)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __repr__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def __html__(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "\n".join(row(cells, "td") for cells in self.rows)
        return f'<div class="table"><table><thead>{row(self.header, "th")}</thead><tbody>{body}</tbody></table></div>'

    _repr_html_ = __html__


def with_notes(paragraphs: Sequence[str], notes: Sequence[str], scope: Sequence[str]) -> str:
    """A result for a terminal: its paragraphs, then its notes and its scope."""
    ends = ("\n".join(f"{title}: {line}" for line in lines) for title, lines in {"Note": notes, "Scope": scope}.items())
    return "\n\n".join(filter(None, [*paragraphs, *ends]))
