"""A page as a list of sections, for studies and reproductions."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph, a figure and a table, any of which may be missing.

    `name` is the section's id and the figure's file name. `caption` goes under the figure, or else under the table.
    """

    title: str
    text: str = ""
    _: KW_ONLY
    name: str = ""
    figure: "Figure | None" = None
    table: Table | None = None
    caption: str = ""
