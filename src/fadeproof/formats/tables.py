"""Samples in CSV files: a frame of complex numbers on each row, as HisarMod has them, or a sample on each row."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fadeproof.core.errors import InputError, blaming, require
from fadeproof.core.frames import Frames, Origin, Stored, check_size
from fadeproof.formats.arrays import ROLES, from_arrays
from fadeproof.formats.source import Part, Source

SUFFIXES = (".csv", ".tsv")
MAX_LINE_BYTES = 2**24
MAX_SAMPLE_ROWS = 2**22  # of a file with one sample a row, which is read whole

# HisarMod 2019.1 numbers a class by its family (the last digit) and its place in that family.
_FAMILIES = (
    ("BPSK", "QPSK", "8PSK", "16PSK", "32PSK", "64PSK"),
    ("4QAM", "8QAM", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    ("2FSK", "4FSK", "8FSK", "16FSK"),
    ("4PAM", "8PAM", "16PAM"),
    ("AM-DSB", "AM-DSB-SC", "AM-USB", "AM-LSB", "FM", "PM"),
)
HISARMOD = {10 * place + family: name for family, names in enumerate(_FAMILIES) for place, name in enumerate(names)}

_BESIDE = {"y": ("labels", "label"), "snr": ("snr", "snrs")}
_TIMES = ("t", "time", "times", "timestamp", "index")  # headings of a first column that is not I
_HEAD_ROWS = 64
_LONG_ROW = 64  # from here on NumPy's parser is faster than Python's
_NUMBER = r"(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?"
_COMPLEX = re.compile(rf"\(?([-+]?{_NUMBER}(?=[-+]))?[-+]?-?{_NUMBER}[ij]\)?")
_REAL = re.compile(rf"[-+]?{_NUMBER}")
_COMMENT = re.compile(r"%|#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")  # but not a spreadsheet's error
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_CONTENT = re.compile(r"""[^\s,;|"'\xef\xbb\xbf\xc2\xa0\x1a]""")


@dataclass(frozen=True)
class _Row:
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


def _rows(path: Path) -> Iterator[_Row]:
    """The lines that are neither empty nor comments. Latin-1 keeps a character for each byte, and so the offsets."""
    with path.open(encoding="latin-1", newline="") as file:
        offset = 0
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), ""), 1):
            if len(text) == MAX_LINE_BYTES:
                raise InputError(f"line {number} is over the limit of {MAX_LINE_BYTES:,} bytes. Put a frame on a line.")
            if number == 1:
                require("\0" not in text, "it is not UTF-8 text. Save it as CSV UTF-8.")
            if (content := _CONTENT.search(text)) and not _COMMENT.match(text, content.start()):
                yield _Row(number, offset, text)
            offset += len(text)


def _tidy(cell: str) -> str:
    return "".join(cell.split()).lower().replace("−", "-")


def _loose_cells(row: _Row, separator: str) -> list[str]:
    """The cells of a row that may be a title, in any encoding."""
    try:
        return row.cells(separator)
    except (UnicodeDecodeError, csv.Error):
        return row.text.split(separator)


def _first_data(rows: list[_Row]) -> tuple[int, str, bool] | None:
    """The first row of samples, its separator, and whether it has complex numbers. Titles and headers come before."""

    def are_numbers(row: _Row, separator: str, pattern: re.Pattern[str]) -> list[bool]:
        return [bool(pattern.fullmatch(_tidy(cell))) for cell in _loose_cells(row, separator)]

    for pattern, (place, row), separator in itertools.product((_COMPLEX, _REAL), enumerate(rows), "\t;|, "):
        found = are_numbers(row, separator, pattern) if separator in f"{row.text.strip()} " else []
        if 2 * sum(found) > len(found):
            # A row of the same width with a number in it is a damaged row of samples, not a title.
            while place and any(above := are_numbers(rows[place - 1], separator, pattern)) and len(above) == len(found):
                place -= 1
            return place, separator, pattern is _COMPLEX
    return None


def _header(headings: list[list[str]], width: int) -> list[str]:
    """The names of the columns, from the row above the samples that has most of the known ones."""
    known = {name for role in ("i", "q", *_BESIDE) for name in ROLES[role]}
    full = [names for names in headings if len(names) == width]
    return max(full, key=lambda names: len(known.intersection(names)), default=[])


def _rails(headings: list[list[str]], table: list[list[str]]) -> list[int]:
    """Which columns of real numbers are I and Q."""
    width = len(table[0])
    pair = [k for role in "iq" for k, name in enumerate(_header(headings, width)) if name in ROLES[role]]
    if len(pair) != 2:
        pair = [0, 1]
        is_timed = any(len(names) > 1 and (names[0] in _TIMES or names[1] in ROLES["i"]) for names in headings)
        require(
            width == 2 and not is_timed,
            f"its rows hold {width} real numbers, and which are I and which Q cannot be told. Write complex numbers "
            "such as 0.1-0.2i, or two columns named I and Q.",
        )
    cells = [_tidy(row[k]) for row in table if len(row) == width for k in pair]
    marked = [cell for cell in cells if re.search("[.,]", cell)]
    if marked and all(map(_THOUSANDS.fullmatch, marked)) and any(re.fullmatch(r"[-+]?\d{2,3}", c) for c in cells):
        raise InputError(f"beside whole numbers, {marked[0]} may be thousands or a fraction. Save it without grouping.")
    return pair


def holds_samples(path: Path) -> bool:
    """Whether a table that was found in a folder holds samples, rather than labels or a list of files."""
    rows = list(itertools.islice(_rows(path), _HEAD_ROWS))
    found = _first_data(rows)
    is_beside = re.search(r"(?<![a-z])(label|snr)s?(?![a-z])", path.stem.lower())
    return found is not None and (found[2] or (not is_beside and len(rows[found[0]].cells(found[1])) > 1))


def _values(row: _Row, cells: list[str]) -> Any:
    text = _tidy("|".join(cells)).replace("inf", "1e999").replace("i", "j").replace(",", ".").replace("+-", "-")
    try:
        if text.count("(") > text.count("j"):
            raise ValueError("a real number in brackets may be a spreadsheet's negative one")
        if len(cells) > _LONG_ROW:
            return np.loadtxt([text], complex, comments=None, delimiter="|")
        return [complex(cell) for cell in text.split("|", len(cells) - 1)]
    except ValueError:
        if len(cells) > 1:
            return [value for cell in cells for value in _values(row, [cell])]
        raise InputError(f"line {row.number} has {cells[0][:40]!r}, which is not a number. Correct it.") from None


def read_csv(source: Source) -> list[Part]:
    """Index the rows now, and parse each when it is used. Labels and SNRs are in named columns or in files beside."""
    path = source.path
    head = list(itertools.islice(_rows(path), _HEAD_ROWS))
    if (found := _first_data(head)) is None:
        raise InputError("it has no row of numbers. Put a frame on each row, as complex numbers such as 0.1-0.2i.")
    first, separator, is_complex = found
    require(
        not (sum(row.text.count('"') for row in head[:first]) % 2 and head[first].text.count('"') % 2),
        f"line {head[first].number} starts inside quotes. Take the line break out of that cell.",
    )
    table = [row.cells(separator) for row in head[first:]]
    width = len(table[0])
    headings = [
        [re.sub(r"[^a-z0-9]", "", name.lower()) for name in _loose_cells(row, separator)] for row in head[:first]
    ]
    header = _header(headings, width)

    def checked(row: _Row) -> list[str]:
        cells = row.cells(separator)
        require(
            len(cells) == width,
            f"line {row.number} has {len(cells):,} values, but line {head[first].number} has {width:,}. "
            "If the file is truncated, copy it again.",
        )
        return cells

    data = itertools.islice(_rows(path), first, None)
    if not is_complex:
        pair = _rails(headings, table)
        return _one_sample_a_row(source, data, lambda row: [checked(row)[k] for k in pair])
    places = [k for cells in table for k, cell in enumerate(cells[:width]) if _COMPLEX.fullmatch(_tidy(cell))]
    columns = slice(min(places), max(places) + 1)
    named = {role: k for role in _BESIDE for k, name in enumerate(header) if name in ROLES[role]}
    for k in (*range(columns.start), *range(columns.stop, width)):
        counts = [cells[k].strip() for cells in table if len(cells) == width]
        is_index = k == 0 and any(counts == [str(n + base) for n in range(len(counts))] for base in (0, 1))
        require(
            k in named.values() or is_index or (header and not header[k].isdigit()),
            f"its column {k + 1} holds no complex numbers. Name it label or snr in a header row, or remove it.",
        )
    if columns.stop - columns.start == 1:
        return _one_sample_a_row(source, data, lambda row: checked(row)[columns])

    index, inside, separators = [], {role: list[str]() for role in named}, head[first].text.count(separator)
    for row in data:
        if named or row.text.count(separator) != separators:
            cells = checked(row)
            for role, k in named.items():
                inside[role].append(cells[k])
        index.append((row.number, row.offset, len(row.text)))
        check_size(len(index), width)
    _values(row, checked(row)[columns])  # a file that was cut short usually ends inside a number
    require(
        row.text.endswith(("\n", "\r")) or _COMPLEX.fullmatch(_tidy(checked(row)[columns][-1])),
        f"line {row.number} ends inside a number, so it is truncated. Copy the file again.",
    )

    def read(rows: Tensor) -> Tensor:
        samples = np.empty((len(rows), columns.stop - columns.start), np.complex64)
        with path.open("rb") as file, np.errstate(over="ignore"):
            for place, (number, offset, size) in enumerate(index[k] for k in rows.tolist()):
                file.seek(offset)
                line = _Row(number, offset, file.read(size).decode("latin-1"))
                samples[place] = _values(line, checked(line)[columns])
        return torch.from_numpy(samples)

    labels, snr_db = (inside.get(role) or _beside(path, names, len(index)) for role, names in _BESIDE.items())
    codes, classes, notes = _classes(labels or [source.default_class], is_named=not labels)
    with blaming(path, "its SNRs are not all numbers", "Correct them."):
        levels = [float(_tidy(cell).removesuffix("db").replace(",", ".")) for cell in snr_db] if snr_db else None
    origin = Origin(notes, named_by_files=source.named_by_file and not labels)
    stored = Stored(len(index), columns.stop - columns.start, read)
    return [Frames(stored, np.resize(codes, len(index)), classes, snr_db=levels, name=str(path), origin=origin)]


def _one_sample_a_row(source: Source, rows: Iterator[_Row], cells: Any) -> list[Part]:
    values = np.array([_values(row, cells(row)) for row in itertools.islice(rows, MAX_SAMPLE_ROWS)])
    require(next(rows, None) is None, f"it has over {MAX_SAMPLE_ROWS:,} rows, the limit. Save it as raw I/Q or .npy.")
    return from_arrays(source, {"X": values[:, 0] if values.shape[1] == 1 else values[:, 0] + 1j * values[:, 1]})


def _beside(path: Path, words: tuple[str, ...], count: int) -> list[str] | None:
    """The last column of the file beside `train_data.csv` that is named as `train_labels.csv` or `labels.csv` is."""
    stem, files = path.stem.lower(), {f.stem.lower(): f for f in path.parent.iterdir() if f.suffix.lower() in SUFFIXES}
    swapped = [word.join(stem.rsplit("data", 1)) for word in words if "data" in stem]
    names = [*swapped, *(f"{stem}{joint}{word}" for word in words for joint in "_-. "), *words]
    if (file := next((files[name] for name in names if name in files and name != stem), None)) is None:
        return None
    with blaming(file, "it cannot be read", "Save it as CSV UTF-8."):
        rows = list(itertools.islice(_rows(file), count + _HEAD_ROWS))
        separator = next((mark for mark in "\t;|" if rows and mark in rows[-1].text), ",")
        table = [row.cells(separator) for row in rows]
        values = table[-1] if table and len(table[-1]) == count > len(table) else [cells[-1] for cells in table]
        above, values = values[:-count], values[-count:]
        # Rows above the values are titles only if they cannot be values: they are a heading, or text above numbers.
        is_text = not all(_REAL.fullmatch(_tidy(cell)) for cell in values)
        headings = {*ROLES["y"], *ROLES["snr"]}
        has_title = not above or re.sub(r"[^a-z]", "", above[-1].lower()) in headings
        has_title = has_title or not (is_text or any(_REAL.fullmatch(_tidy(cell)) for cell in above))
        require(
            len(values) == count and has_title,
            f"it has {len(above) + len(values):,} values, but {path.name} has {count:,} frames. Give one for each.",
        )
    return values


def _classes(labels: list[str], is_named: bool) -> tuple[NDArray[Any], list[str] | None, tuple[str, ...]]:
    """Labels for `Frames`, their classes, and notes. Only HisarMod's codes skip from 4 to 10."""
    require(all(map(str.strip, labels)), "some of its labels are empty. Give each frame its class.")
    if is_named or not all(_REAL.fullmatch(_tidy(label)) for label in set(labels)):
        return np.array(labels), None, ()
    codes = np.array([float(_tidy(label).replace(",", ".")) for label in labels])
    distinct, inverse = np.unique(codes, return_inverse=True)
    if distinct[-1] >= 10 and set(distinct) <= set(HISARMOD):
        return inverse, [HISARMOD[int(code)] for code in distinct], ("The labels were read as HisarMod's codes.",)
    return codes, None, ()
