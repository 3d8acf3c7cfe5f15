"""The rows and cells of a CSV file, as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fadeproof.core.errors import InputError, require
from fadeproof.formats.arrays import ROLES

SUFFIXES = (".csv", ".tsv")
MAX_LINE_BYTES = 2**24
HEAD_ROWS = 64  # among which the titles, the header and the first values are looked for

_HEADINGS = ROLES | {"y": (*ROLES["y"], "classname", "labelname", "modulationtype", "modtype")}
_NUMBER = r"(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?"
COMPLEX = re.compile(rf"\(?([-+]?{_NUMBER}(?=[-+]))?[-+]?-?{_NUMBER}[ij]\)?")
REAL = re.compile(rf"[-+]?{_NUMBER}")
_COMMENT = re.compile(r"%|#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")  # but not a spreadsheet's error
_CONTENT = re.compile(r"""[^\s,;|"'\xef\xbb\xbf\xc2\xa0\x1a]""")


@dataclass(frozen=True)
class Row:
    number: int  # of the line, from 1
    offset: int
    text: str  # its bytes, as Latin-1

    def cells(self, separator: str) -> list[str]:
        text = self.text.encode("latin-1").decode("utf-8-sig").strip("\r\n\x1a")
        if separator == " ":
            return text.split()
        is_quoted = '"' in text
        cells = (
            next(csv.reader([text], delimiter=separator, skipinitialspace=True)) if is_quoted else text.split(separator)
        )
        while cells and not cells[-1].strip():
            cells.pop()
        return cells


def rows_of(path: Path) -> Iterator[Row]:
    """The lines that are neither empty nor comments. Latin-1 keeps a character for each byte, and so the offsets."""
    with path.open(encoding="latin-1", newline="") as file:
        offset = 0
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), ""), 1):
            if len(text) == MAX_LINE_BYTES:
                raise InputError(f"line {number} is over the limit of {MAX_LINE_BYTES:,} bytes. Put a frame on a line.")
            if number == 1:
                require("\0" not in text, "it is not UTF-8 text. Save it as CSV UTF-8.")
            if (content := _CONTENT.search(text)) and not _COMMENT.match(text, content.start()):
                yield Row(number, offset, text)
            offset += len(text)


def tidy(cell: str) -> str:
    return "".join(cell.split()).lower().replace("−", "-")


def loose_cells(row: Row, separator: str) -> list[str]:
    """The cells of a row that may be a title, in any encoding."""
    try:
        return row.cells(separator)
    except (UnicodeDecodeError, csv.Error):
        return row.text.split(separator)


def headings_in(row: Row, separator: str) -> list[str]:
    """A row's cells as the names of columns, without case, separators or a unit in brackets."""
    cells = loose_cells(row, separator)
    return [re.sub(r"(?<=\w)\s*(\(.*\)|\[.*\])|[^a-z0-9]", "", name.lower()) for name in cells]


def column_for(role: str, header: Sequence[str], cells: Sequence[str] = ()) -> int | None:
    """The column whose heading comes first among the role's names. Labels in words, in these `cells`, beat numbers."""
    columns = [header.index(name) for name in _HEADINGS[role] if name in header]
    worded = [k for k in columns if role == "y" and k < len(cells) and not is_number(cells[k])]
    return next(iter(worded + columns), None)


def is_number(cell: str) -> bool:
    return bool(REAL.fullmatch(tidy(cell)))


def is_index(cells: Sequence[str]) -> bool:
    """Whether this column only counts the rows."""
    return any([cell.strip() for cell in cells] == [str(n + base) for n in range(len(cells))] for base in (0, 1))
