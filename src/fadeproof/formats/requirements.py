"""The TOML file of requirements that `check` judges."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fadeproof.core.errors import InputError, require
from fadeproof.formats.toml_files import read_toml

_QUANTITY = re.compile(r"\s*±?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z%°/]*)\s*", re.IGNORECASE)
_UNITS = {"khz": ("hz", 1e3), "mhz": ("hz", 1e6), "dbc": ("db", 1), "°": ("degrees", 1), "deg": ("degrees", 1)}
_UNITS |= {singular: (singular + "s", 1) for singular in ("bit", "degree", "sample")}


def _quantity(value: object) -> tuple[float, str]:
    """A number and its unit in lower case, which may be missing.

    >>> _quantity("±2 kHz"), _quantity(-3)
    ((2000.0, 'hz'), (-3.0, ''))
    """
    found = _QUANTITY.fullmatch(str(value).replace("−", "-").replace("–", "-"))
    if not found or not math.isfinite(float(found[1])):
        raise ValueError(f'{value!r} is not a number and its unit, such as "-30 dB", "0.5 kHz" or "80%"')
    unit, factor = _UNITS.get(found[2].lower(), (found[2].lower(), 1))
    return float(found[1]) * factor, unit


def _share(value: object) -> float:
    number, unit = _quantity(value)
    if unit != "%" or not 0 <= number <= 100:  # a bare 1 could be 1% or all
        raise ValueError(f'write a share from "0%" to "100%", in quotes and with its percent sign, not {value!r}')
    return number / 100


def _decibels(value: object) -> float:
    number, unit = _quantity(value)
    if unit not in ("", "db"):
        raise ValueError(f'write a power ratio such as "-30 dB", not {value!r}')
    return number


Share = Annotated[float, BeforeValidator(_share)]
Decibels = Annotated[float, BeforeValidator(_decibels)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)  # a misspelt key must not be a requirement dropped


class Requirement(_Table):
    run: str | None = None  # the name of the one folder to judge


class OnFrames(Requirement):
    of_class: str | None = Field(None, alias="class")


class Clean(OnFrames):
    """With no adversary and no impairment, at least this share is right."""

    min_accuracy: Share


class Attack(OnFrames):
    """Under this threat, the share `lost` is lost at no less than this power."""

    threat: str
    lost: Annotated[Share, Field(ge=1e-9, lt=1)]
    min_psr: Decibels | None = None
    min_pnr: Decibels | None = None
    attack: str | None = None
    target: str | None = None

    @model_validator(mode="after")
    def _has_one_power(self) -> Self:
        if (self.min_psr is None) == (self.min_pnr is None):
            raise ValueError('give either min_psr or min_pnr, as in min_psr = "-30 dB"')
        return self


class Stress(OnFrames):
    """At every level of this impairment up to `level`, at least this share is right."""

    impairment: str
    level: Annotated[tuple[float, str], BeforeValidator(_quantity)]
    min_accuracy: Share


class Unknown(Requirement):
    """Of this kind of unknown signal, or of every kind, at most this share is accepted as a known class."""

    kind: str | None = None
    max_accepted: Share


def _listed(tables: Any) -> Any:
    return [tables] if isinstance(tables, dict) else tables  # [clean] is as good as [[clean]]


class _File(_Table):
    format: Literal[1] = 1
    clean: Annotated[list[Clean], BeforeValidator(_listed)] = []
    attack: Annotated[list[Attack], BeforeValidator(_listed)] = []
    stress: Annotated[list[Stress], BeforeValidator(_listed)] = []
    unknown: Annotated[list[Unknown], BeforeValidator(_listed)] = []


def read_requirements(path: Path) -> list[Requirement]:
    tables = read_toml(path, "requirements", '"80%"')
    try:
        file = _File.model_validate(tables)
    except ValidationError as error:
        raise InputError(f"{path}: {_in_words(error)}.") from None
    requirements: list[Requirement] = [*file.clean, *file.attack, *file.stress, *file.unknown]
    require(requirements, f"{path}: it holds no requirement. Add a [[clean]], [[attack]], [[stress]] or [[unknown]].")
    return requirements


def _in_words(error: ValidationError) -> str:
    first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")  # a misspelt key also is missing
    table, *inner = first["loc"]
    where = ", ".join([f"[[{table}]] number {int(inner[0]) + 1}", *map(str, inner[1:])]) if inner else table
    if first["type"] == "extra_forbidden":
        tables: dict[object, type[_Table]] = {"clean": Clean, "attack": Attack, "stress": Stress, "unknown": Unknown}
        keys = (field.alias or key for key, field in (tables[table] if inner else _File).model_fields.items())
        return f"{where}: there is no such key. Choose from: {', '.join(keys)}"
    return f"{where}: {'it is missing' if first['type'] == 'missing' else first['msg'].removeprefix('Value error, ')}"
