"""Class names: reading labels as people store them, and matching one list of names to another."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fadeproof.core.errors import InputError, require
from fadeproof.core.layouts import as_array

MAX_CLASSES = 10_000

_MODULATION = re.compile(
    r"(a?psk|qam|[fa]sk|pam)\d+|(b|d|db|q|oq|dq)psk|(g|cp)fsk|g?msk|ook|ofdm|(wb|nb)?fm|am([dslu]sb(sc|wc)?)?"
)
_NOTHING = re.compile(r"(?<![a-z])(noise|idle|silence|awgn|empty|vacant|unoccupied|background|no ?signal)(?![a-z])")


def canonical(name: str) -> str:
    """A key that ignores case, separators and which side the order is written on.

    >>> canonical("16QAM") == canonical("qam-16")
    True
    """
    return re.sub(r"^(\d+)([a-z]+)$", r"\2\1", re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()))


def is_modulation(name: str) -> bool:
    """Whether this is the usual name of one modulation, and so surely meant as a class."""
    return bool(_MODULATION.fullmatch(canonical(name)))


def is_noise(name: str) -> bool:
    """Whether this class stands for an empty channel.

    >>> [is_noise(name) for name in ("Noise", "idle_01", "no-signal", "psk_noisy")]
    [True, True, True, False]
    """
    return bool(_NOTHING.search(re.sub(r"[_-]", " ", name.casefold())))


def as_names(names: ArrayLike) -> tuple[str, ...]:
    """Text for names stored as strings, bytes or numbers."""
    items = as_array(names).ravel().tolist()
    return tuple((name.decode() if isinstance(name, bytes) else str(name)).strip() for name in items)


def numbered(count: int) -> tuple[str, ...]:
    """Names for classes that have none: their positions."""
    return tuple(map(str, range(count)))


def merge(names: Sequence[str]) -> tuple[Tensor, tuple[str, ...]]:
    """Each name's position among the distinct classes, and those classes as first spelt."""
    first: dict[str, tuple[int, str]] = {}
    positions = [first.setdefault(canonical(name), (len(first), name))[0] for name in names]
    return torch.tensor(positions, dtype=torch.int64), tuple(name for _, name in first.values())


def encode(labels: ArrayLike | Tensor, classes: ArrayLike | None) -> tuple[Tensor, tuple[str, ...]]:
    """Int64 labels (B,) and class names, from integers, one-hot rows or names."""
    values = np.atleast_1d(as_array(labels))
    names = None if classes is None else as_names(classes)
    if values.ndim == 2 and values.shape[1] > 1:
        one_hot = values.dtype.kind in "biuf" and ((values != 0).sum(1) == 1).all()
        require(one_hot, "labels with several columns must be one-hot, with one class a frame.")
        names, values = names or numbered(values.shape[1]), values.argmax(1)
    values = values.ravel()
    if values.dtype.kind in "SUO":
        distinct, inverse = np.unique(values, return_inverse=True)
        require(len(distinct) <= MAX_CLASSES, f"its {len(distinct):,} classes are over the limit of {MAX_CLASSES:,}.")
        positions, found = merge(as_names(distinct))
        of_distinct = torch.tensor(match(found, names or found, "the class list"))[positions]
        return of_distinct[torch.from_numpy(inverse)], names or found
    whole = values.dtype.kind in "biuf" and (values.astype(float) % 1 == 0).all()
    require(whole, "labels must be whole numbers, one-hot rows or class names.")
    codes = torch.from_numpy(values.astype(np.int64))
    limit = len(names) if names else MAX_CLASSES
    low, high = int(codes.min()), int(codes.max())
    require(low >= 0 and high < limit, f"labels run from {low} to {high}, but must lie in 0 to {limit - 1}.")
    positions, merged = merge(names or numbered(high + 1))
    return positions[codes], merged


def match(names: Sequence[str], known: Sequence[str], owner: str) -> list[int]:
    """The position in `known` of each name. A bare number that is not a name there is a position."""
    table = {str(position): position for position in range(len(known))}
    if any(name.isdigit() for name in known):
        table = {}
    table |= {canonical(name): position for position, name in enumerate(known)}
    if missing := [name for name in names if canonical(name) not in table]:
        raise InputError(
            f"{owner} has no class {', '.join(map(repr, missing))}. Its classes are: {', '.join(known)}. "
            "Correct the names, or leave those frames out."
        )
    return [table[canonical(name)] for name in names]
