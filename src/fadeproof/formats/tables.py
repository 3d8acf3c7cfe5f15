"""Samples in CSV files: a frame of complex numbers on each row, as HisarMod has them, or a sample on each row."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fadeproof.core.classes import encode
from fadeproof.core.errors import InputError, require
from fadeproof.core.frames import Frames, Origin, Stored, check_size
from fadeproof.formats.arrays import ROLES, from_arrays
from fadeproof.formats.csv_labels import FILE_WORDS, beside, classes_of, snrs_of
from fadeproof.formats.csv_rows import (
    COMPLEX,
    HEAD_ROWS,
    REAL,
    Row,
    column_for,
    headings_in,
    is_index,
    loose_cells,
    rows_of,
    tidy,
)
from fadeproof.formats.source import Part, Recording, Segment, Source

MAX_SAMPLE_ROWS = 2**22  # of a file with one sample a row, which is read whole

_NOT_A_RAIL = re.compile(r"t|index|(time|phase|angle|freq|frequency)([mun]?s|stamp|rad|deg|[kmg]?hz)?")  # headings
_FRAME_NUMBERS = ("frame", "frameid", "frameindex", "framenumber")
_LONG_ROW = 64  # from here on NumPy's parser is faster than Python's
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _first_data(rows: list[Row]) -> tuple[int, str, bool] | None:
    """The first row of samples, its separator, and whether it has complex numbers. Titles and headers come before."""

    def are_numbers(row: Row, separator: str, pattern: re.Pattern[str]) -> list[bool]:
        return [bool(pattern.fullmatch(tidy(cell))) for cell in loose_cells(row, separator)]

    for pattern, (place, row), separator in itertools.product((COMPLEX, REAL), enumerate(rows), "\t;|, "):
        found = are_numbers(row, separator, pattern) if separator in f"{row.text.strip()} " else []
        if 2 * sum(found) > len(found):
            # A row of the same width with a number in it is a damaged row of samples, not a title.
            while place and any(above := are_numbers(rows[place - 1], separator, pattern)) and len(above) == len(found):
                place -= 1
            return place, separator, pattern is COMPLEX
    return None


def _header(headings: list[list[str]], width: int) -> list[str]:
    """The names of the columns, from the row above the samples that has most of the known ones."""
    known = {name for role in ("i", "q", *FILE_WORDS) for name in ROLES[role]}
    full = [names for names in headings if len(names) == width]
    return max(full, key=lambda names: len(known.intersection(names)), default=[])


def _rails(headings: list[list[str]], table: list[list[str]]) -> list[int]:
    """Which columns of real numbers are I and Q."""
    width = len(table[0])
    pair = [k for role in "iq" for k, name in enumerate(_header(headings, width)) if name in ROLES[role]]
    if len(pair) != 2:
        pair = [0, 1]
        is_other = any(
            len(names) > 1 and (any(map(_NOT_A_RAIL.fullmatch, names[:2])) or names[1] in ROLES["i"])
            for names in headings
        )
        require(
            width == 2 and not is_other,
            f"its rows hold {width} real numbers, and which are I and which Q cannot be told. Write complex numbers "
            "such as 0.1-0.2i, or two columns named I and Q.",
        )
    cells = [tidy(row[k]) for row in table if len(row) == width for k in pair]
    marked = [cell for cell in cells if re.search("[.,]", cell)]
    if marked and all(map(_THOUSANDS.fullmatch, marked)) and any(re.fullmatch(r"[-+]?\d{2,3}", c) for c in cells):
        raise InputError(f"beside whole numbers, {marked[0]} may be thousands or a fraction. Save it without grouping.")
    return pair


def holds_samples(path: Path) -> bool:
    """Whether a table that was found in a folder holds samples, rather than labels or a list of files."""
    rows = list(itertools.islice(rows_of(path), HEAD_ROWS))
    found = _first_data(rows)
    is_beside = re.search(r"(?<![a-z])(label|snr)s?(?![a-z])", path.stem.lower())
    return found is not None and (found[2] or (not is_beside and len(rows[found[0]].cells(found[1])) > 1))


def _values(row: Row, cells: list[str]) -> Any:
    text = tidy("|".join(cells)).replace("inf", "1e999").replace("i", "j").replace(",", ".").replace("+-", "-")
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
    head = list(itertools.islice(rows_of(path), HEAD_ROWS))
    if (found := _first_data(head)) is None:
        raise InputError("it has no row of numbers. Put a frame on each row, as complex numbers such as 0.1-0.2i.")
    first, separator, is_complex = found
    require(
        not (sum(row.text.count('"') for row in head[:first]) % 2 and head[first].text.count('"') % 2),
        f"line {head[first].number} starts inside quotes. Take the line break out of that cell.",
    )
    table = [row.cells(separator) for row in head[first:]]
    width = len(table[0])
    headings = [headings_in(row, separator) for row in head[:first]]
    header = _header(headings, width)
    named = {role: k for role in FILE_WORDS if (k := column_for(role, header, table[0])) is not None}

    def checked(row: Row) -> list[str]:
        cells = row.cells(separator)
        require(
            len(cells) == width,
            f"line {row.number} has {len(cells):,} values, but line {head[first].number} has {width:,}. "
            "If the file is truncated, copy it again.",
        )
        return cells

    data = itertools.islice(rows_of(path), first, None)
    marks = named | {name: k for k, name in enumerate(header) if name in _FRAME_NUMBERS}
    marks = {role: k for role, k in marks.items() if _is_steady([cells[k : k + 1] for cells in table])}
    if not is_complex:
        pair = _rails(headings, table)
        if not header and table[0] == ["0", "1"] and any("." in cell for cells in table for cell in cells):
            next(data)  # the header that pandas gives unnamed columns
        return _one_sample_a_row(source, data, checked, pair, {role: k for role, k in marks.items() if k not in pair})
    places = [k for cells in table for k, cell in enumerate(cells[:width]) if COMPLEX.fullmatch(tidy(cell))]
    columns = slice(min(places), max(places) + 1)
    first_used = is_index([cells[0] for cells in table if len(cells) == width])
    unread = [k for k in (*range(first_used, columns.start), *range(columns.stop, width)) if k not in named.values()]
    for k in unread:
        require(
            header and not header[k].isdigit(),
            f"its column {k + 1} holds no complex numbers. Name it label or snr in a header row, or remove it.",
        )
    if columns.stop - columns.start == 1:
        return _one_sample_a_row(source, data, checked, [columns.start], marks)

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
        row.text.endswith(("\n", "\r")) or COMPLEX.fullmatch(tidy(checked(row)[columns][-1])),
        f"line {row.number} ends inside a number, so it is truncated. Copy the file again.",
    )

    def read(rows: Tensor) -> Tensor:
        samples = np.empty((len(rows), columns.stop - columns.start), np.complex64)
        with path.open("rb") as file, np.errstate(over="ignore"):
            for place, (number, offset, size) in enumerate(index[k] for k in rows.tolist()):
                file.seek(offset)
                line = Row(number, offset, file.read(size).decode("latin-1"))
                samples[place] = _values(line, checked(line)[columns])
        return torch.from_numpy(samples)

    cells_of = beside(path, len(index), inside)
    labels = cells_of.get("y")
    codes, classes, notes = classes_of(labels or [source.default_class], is_named=not labels)
    if unread and not labels:
        notes += (f"No labels were found in the columns {[header[k] for k in unread[:20]]}. Head one `label`.",)
    levels = snrs_of(cells_of["snr"], path) if "snr" in cells_of else None
    origin = Origin(notes, named_by_files=source.named_by_file and not labels)
    stored = Stored(len(index), columns.stop - columns.start, read)
    return [Frames(stored, np.resize(codes, len(index)), classes, snr_db=levels, name=str(path), origin=origin)]


def _is_steady(column: list[list[str]]) -> bool:
    """Whether a column holds for several samples at a time, and so may speak of frames."""
    return sum(above != below for above, below in itertools.pairwise(column)) <= len(column) / 3


def _one_sample_a_row(
    source: Source, rows: Iterator[Row], cells_in: Callable[[Row], list[str]], rails: list[int], marks: dict[str, int]
) -> list[Part]:
    """A recording, with a new segment wherever one of the columns `marks` (a label, an SNR or a frame) changes."""
    samples, starts, marked = [], [], list[dict[str, str]]()
    for count, row in enumerate(itertools.islice(rows, MAX_SAMPLE_ROWS)):
        cells = cells_in(row)
        samples.append(_values(row, [cells[k] for k in rails]))
        own = {role: cells[k].strip() for role, k in marks.items()}
        if not marked or (own != marked[-1] and tidy(str(own)) != tidy(str(marked[-1]))):
            starts.append(count)
            marked.append(own)
    require(next(rows, None) is None, f"it has over {MAX_SAMPLE_ROWS:,} rows, the limit. Save it as raw I/Q or .npy.")
    values = np.array(samples)
    (recording,) = from_arrays(source, {"X": values[:, 0] if len(rails) == 1 else values[:, 0] + 1j * values[:, 1]})
    assert isinstance(recording, Recording)
    labels: Any = [None] * len(starts)
    snr_db = snrs_of([own["snr"] for own in marked], source.path) if "snr" in marks else labels
    if "y" in marks:
        codes, classes, notes = classes_of([own["y"] for own in marked], is_named=False)
        positions, names = encode(codes, classes)
        labels, recording = [names[k] for k in positions], replace(recording, notes=notes)
    return [replace(recording, segments=list(map(Segment, starts, [*starts[1:], len(values)], labels, snr_db)))]
