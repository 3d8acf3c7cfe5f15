"""What `inspect` found, for a terminal and for a notebook."""

from typing import TYPE_CHECKING, Any

from fadeproof.report.notebook import as_html
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LISTED = 40
_PLOT_ROWS, _PLOT_STEP_DB = 8, 5
_SHOWN_APART = ("per_class", "spectrum_db", "notes")


class Facts(dict[str, Any]):
    """A dict of plain values about the file `name`."""

    name = ""

    def _repr_html_(self) -> str:
        first, *others = self._tables()
        return as_html(first, self._figure(), self.get("notes", ())) + "".join(map(Table.__html__, others))

    def text(self) -> str:
        """The tables, the spectrum as bars of text, and the notes."""
        bars = _bars(self["spectrum_db"]) if self.get("spectrum_db") else ""
        notes = "\n".join(f"Note: {note}" for note in self.get("notes", ()))
        return "\n\n".join(filter(None, [*map(repr, self._tables()), bars, notes]))

    def _tables(self) -> list[Table]:
        rows = [(key.replace("_", " "), _text(value)) for key, value in self.items() if key not in _SHOWN_APART]
        per_class = self.get("per_class", {})
        classes = [(name, _text(entry["frames"]), _text(entry["median_power"])) for name, entry in per_class.items()]
        return [
            Table(("file", self.name), rows),
            *[Table(("class", "frames", "median power"), classes)] * bool(classes),
        ]

    def _figure(self) -> "Figure | None":
        from fadeproof.report.figures import COLOURS, new_figure, styled

        if not (spectrum_db := self.get("spectrum_db")):
            return None
        with styled():
            axes = (figure := new_figure(6, 3)).subplots()
            edges = [k / len(spectrum_db) - 0.5 for k in range(len(spectrum_db) + 1)]
            axes.stairs(spectrum_db, edges, baseline=None, color=COLOURS[1])
            axes.set(xlabel="Frequency over the sample rate", ylabel="Mean spectrum (dB)")
        return figure


def _bars(spectrum_db: list[float]) -> str:
    levels = range(0, -_PLOT_ROWS * _PLOT_STEP_DB, -_PLOT_STEP_DB)
    bars = ("".join("##" if db > level - _PLOT_STEP_DB / 2 else "  " for db in spectrum_db) for level in levels)
    lines = [f"{level:4} dB |{bar}".rstrip() for level, bar in zip(levels, bars, strict=True)]
    axis = "-1/2" + "0".center(2 * len(spectrum_db) - 7) + "1/2"
    return "\n".join(["mean spectrum", *lines, f"{'':9}{axis} of the sample rate"])


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value if len(value) <= _MAX_LISTED else [*value[:3], "...", value[-1]])) or "none"
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "none"}[value]
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer() and abs(value) < 1e15):
        return f"{int(value):,}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
