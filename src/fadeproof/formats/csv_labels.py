"""The labels and SNRs of a CSV file's frames: finding them in files beside it, and reading them."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadeproof.core.errors import blaming, require
from fadeproof.formats.csv_rows import (
    HEAD_ROWS,
    SUFFIXES,
    column_for,
    headings_in,
    is_index,
    is_number,
    loose_cells,
    rows_of,
    tidy,
)

# HisarMod 2019.1 numbers a class by its family (the last digit) and its place in that family.
_FAMILIES = (
    ("BPSK", "QPSK", "8PSK", "16PSK", "32PSK", "64PSK"),
    ("4QAM", "8QAM", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    ("2FSK", "4FSK", "8FSK", "16FSK"),
    ("4PAM", "8PAM", "16PAM"),
    ("AM-DSB", "AM-DSB-SC", "AM-USB", "AM-LSB", "FM", "PM"),
)
HISARMOD = {10 * place + family: name for family, names in enumerate(_FAMILIES) for place, name in enumerate(names)}

FILE_WORDS = {"y": ("labels", "label"), "snr": ("snr", "snrs")}  # by role
_UNNAMED = ["", "0"]  # the header that pandas gives an index and a column with no name


def beside(path: Path, count: int, inside: dict[str, list[str]]) -> dict[str, list[str]]:
    """By role, the cells of `count` frames: those `inside` the file, else in the role's own file, else in another."""
    found: dict[str, list[str]] = {}
    for role, words in FILE_WORDS.items():
        if role not in inside and (file := _file_beside(path, words)) is not None:
            with blaming(file, "it cannot be read", "Save it as CSV UTF-8."):
                columns = _columns(file, role, count, path.name)
            found = columns | found | {role: columns[role]}
    return found | inside


def _file_beside(path: Path, words: tuple[str, ...]) -> Path | None:
    """The file beside `train_data.csv` that is named as `train_labels.csv` or `labels.csv` is."""
    stem, files = path.stem.lower(), {f.stem.lower(): f for f in path.parent.iterdir() if f.suffix.lower() in SUFFIXES}
    swapped = [word.join(stem.rsplit("data", 1)) for word in words if "data" in stem]
    names = [*swapped, *(f"{stem}{joint}{word}" for word in words for joint in "_-. "), *words]
    return next((files[name] for name in names if name in files and name != stem), None)


def _columns(file: Path, role: str, count: int, owner: str) -> dict[str, list[str]]:
    """The file's column for `role`, and any that is headed for another. Without a heading it must be the only one."""
    rows = list(itertools.islice(rows_of(file), count + HEAD_ROWS))
    require(rows, f"it has 0 values, but {owner} has {count:,} frames. Give one for each.")
    separator = next((mark for mark in "\t;|" if mark in rows[-1].text), ",")
    if len(rows) < count == len(rows[-1].cells(separator)):
        return {role: rows[-1].cells(separator)}
    above, rows = rows[:-count], rows[-count:]
    headings = [headings_in(row, separator) for row in above]
    header = next((names for names in headings[::-1] if column_for(role, names) is not None), [])
    table = [row.cells(separator) for row in rows]
    columns = [list(cells) for cells in itertools.zip_longest(*table, fillvalue="")]
    if (role, separator, len(header), len(columns)) == ("snr", ",", 1, 2) and not is_index(columns[0]):
        columns = [list(map(",".join, table))]  # under a lone heading, a comma is a decimal one
    # Rows above the values are titles only if they cannot be values: they are a heading, or text above numbers.
    is_text = not all(map(is_number, columns[-1]))
    has_numbers_above = any(is_number(loose_cells(row, separator)[-1]) for row in above)
    has_title = not above or headings[-1] in (header, _UNNAMED) or not (is_text or has_numbers_above)
    require(
        len(rows) == count and has_title,
        f"it has {len(above) + len(rows):,} values, but {owner} has {count:,} frames. Give one for each.",
    )
    if len(header) == len(columns):
        return {own: columns[k] for own in FILE_WORDS if (k := column_for(own, header, table[0])) is not None}
    require(
        len(columns) == 1 or (len(columns) == 2 and is_index(columns[0])),
        f"it has {len(columns)} columns, or decimal commas. Put the heading {FILE_WORDS[role][0]} over the one to use.",
    )
    return {role: columns[-1]}


def snrs_of(cells: list[str], path: Path) -> list[float]:
    with blaming(path, "its SNRs are not all numbers", "Correct them."):
        return [float(tidy(cell).removesuffix("db").replace(",", ".")) for cell in cells]


def classes_of(labels: list[str], is_named: bool) -> tuple[NDArray[Any], list[str] | None, tuple[str, ...]]:
    """Labels for `Frames`, their classes, and notes. Only HisarMod's codes skip from 4 to 10."""
    require(all(map(str.strip, labels)), "some of its labels are empty. Give each frame its class.")
    if is_named or not all(map(is_number, set(labels))):
        return np.array(labels), None, ()
    codes = np.array([float(tidy(label).replace(",", ".")) for label in labels])
    distinct, inverse = np.unique(codes, return_inverse=True)
    if distinct[-1] >= 10 and set(distinct) <= set(HISARMOD):
        return inverse, [HISARMOD[int(code)] for code in distinct], ("The labels were read as HisarMod's codes.",)
    return codes, None, ()
