"""A result as a notebook shows it."""

import base64
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_html(table: Table, figure: "Figure | None" = None, remarks: Iterable[str] = ()) -> str:
    """The table, the figure, and whatever the reader must be told with them."""
    parts = [table.__html__()]
    if figure is not None:
        from fadeproof.report.figures import as_png

        png = base64.b64encode(as_png(figure)).decode()
        parts.append(f'<img src="data:image/png;base64,{png}" alt="The figure of this result" style="max-width:100%">')
    return "\n".join([*parts, *(f"<p>{escape(remark)}</p>" for remark in remarks)])
