"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file or option, the cause and the remedy."""


def look_up[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    """Return `table[name]` whatever the letter case, or raise with the nearest valid name."""
    key = name.strip().lower().replace("_", "-")
    if key in table:
        return table[key]
    nearest = difflib.get_close_matches(key, table, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"There is no {kind} named {name!r}.{hint} Choose from: {', '.join(table)}.")


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def whole(value: object, name: str, low: int, high: int, why: str = "") -> int:
    """The value of a setting that must be a whole number from `low` to `high`."""
    require(
        value in range(low, high + 1) and not isinstance(value, bool),
        f"{name} must be a whole number from {low} to {high}, not {value}{why}.",
    )
    return int(value)  # type: ignore[call-overload]


def describe(error: BaseException) -> str:
    """One line for an exception from code that is not ours."""
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')[:300]}"


@contextmanager
def at(key: str) -> Iterator[None]:
    """Put the key in front of any complaint."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


@contextmanager
def blaming(subject: object, problem: str, remedy: str) -> Iterator[None]:
    """Turn whatever a parser or a user's code raises into an `InputError` that names `subject`."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(subject)):
            raise
        raise InputError(f"{subject}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{subject}: {problem}, as it asks for more memory than there is. {remedy}") from error
    except Exception as error:
        raise InputError(f"{subject}: {problem} ({describe(error)}). {remedy}") from error
