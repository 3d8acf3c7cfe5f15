"""The TOML file of a study. docs/studies.md describes each key."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fadeproof.core.errors import InputError, require
from fadeproof.core.ranges import span, steps
from fadeproof.formats.toml_files import read_toml

FORMAT = 1


def _listed(value: Any) -> Any:
    """One value is as good as a list of one."""
    return value if isinstance(value, list) else [value]


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _budgets(value: Any) -> Any:
    return steps("the range", value) if isinstance(value, str) else _listed(value)


def _ends(value: Any) -> Any:
    return list(span("the range", value)) if isinstance(value, str) else _listed(value)


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(_listed), Field(min_length=1)]
Names = Annotated[list[Text], BeforeValidator(_names), Field(min_length=1)]
Budgets = Annotated[
    list[Annotated[float, Field(ge=-300, le=300)]], BeforeValidator(_budgets), Field(min_length=1, max_length=256)
]
Count = Annotated[int, Field(ge=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, str_strip_whitespace=True)

    def _one_of(self, kinds: dict[str, Iterable[str]]) -> Self:
        """Check that just one of the keys of `kinds` is given, and with only the keys that go with it."""
        given = [kind for kind in kinds if kind in self.model_fields_set]
        require(len(given) == 1, f"give one of {', '.join(kinds)}")
        stray = sorted(self.model_fields_set - {given[0], *kinds[given[0]]})
        require(not stray, f"{', '.join(stray)} does not go with {given[0]}, which takes: {', '.join(kinds[given[0]])}")
        return self


class DataTable(_Table):
    path: Texts = []
    generate: Count = 0
    snr: Annotated[list[float], BeforeValidator(_ends), Field(min_length=1, max_length=2)] | None = None
    samples: Count | None = None
    seed: int = 0
    dtype: Text | None = None
    arrays: dict[str, Text] = {}
    keep_silence: bool = False

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        reading = "snr", "samples", "dtype", "arrays", "keep_silence"
        return self._one_of({"path": reading, "generate": ("snr", "samples", "seed")})


class ModelTable(_Table):
    file: Text | None = None
    weights: Text | None = None
    classes: Names = []
    scale: Text | None = None
    layout: Text | None = None
    front_end: Text | None = None
    trust: bool = False
    arch: Text | None = None
    epochs: Count | None = None
    trained_on: Text | None = None
    harden: Text | None = None
    psr: Annotated[float, Field(ge=-100, le=100)] | None = None
    channel: Text | None = None
    impairments: Names = []

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        loading = "weights", "classes", "scale", "layout", "front_end", "trust"
        hardening = "epochs", "psr", "channel", "impairments", "trained_on"
        return self._one_of({"file": loading, "arch": ("epochs", "scale", "trained_on"), "harden": hardening})


class Study(_Table):
    format: Count = FORMAT
    title: Text | None = None
    data: dict[str, DataTable] = {}
    models: Annotated[dict[str, ModelTable], Field(min_length=1)]
    channels: Texts = ["multipath"]
    threats: Names = []
    attacks: Names = []
    estimators: Names = []
    seeds: Annotated[list[int], BeforeValidator(_listed), Field(min_length=1)] = [0]
    frames: Count = 256
    psr: Budgets | None = None
    pnr: Budgets | None = None
    target: Text | None = None
    surrogate: Text | None = None
    decisions: Annotated[int, Field(ge=2, le=10**6)] = 2048
    pilot_snr: Annotated[float, Field(ge=-100, le=100)] = 10
    bandwidth: Annotated[float, Field(gt=0, le=1)] | None = None
    effort: Annotated[float, Field(gt=0, le=100)] = 1
    precision: Text = "auto"
    same: Annotated[list[Names], BeforeValidator(_listed)] = []
    reject_below: float | None = None
    rejection: Text = "lost"
    depends_on: Texts = []


def read_study(path: Path) -> Study:
    tables = read_toml(path, "a study", '"0:18"')
    version = tables.get("format")
    require(not isinstance(version, int) or version <= FORMAT, f"{path}: its format is newer. Upgrade fadeproof.")
    try:
        return Study.model_validate(tables)
    except ValidationError as error:
        raise InputError(f"{path}: {_in_words(error)}") from None


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence or two that offer the `valid` names in place of this one."""
    by_case = {choice.lower(): choice for choice in valid}
    hints = [f"Did you mean {by_case[found]!r}? " for found in difflib.get_close_matches(name.lower(), by_case, n=1)]
    return f"{''.join(hints)}Choose from: {', '.join(by_case.values())}."


def _in_words(error: ValidationError) -> str:
    first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")  # a misspelt key also is missing
    place = [part for part in first["loc"] if isinstance(part, str)]
    key, tables = ".".join(place), {"data": DataTable, "models": ModelTable}
    if first["type"] == "extra_forbidden":
        if len(place) > 1 and place[-1] in Study.model_fields:
            return f"{key}: this is a key of the whole study. Move it above the first [table]."
        table: Any = tables[place[0]] if len(place) > 1 else Study
        return f"{key}: there is no such key. {nearest(place[-1], table.model_fields)}"
    if place[0] in tables and len(place) <= 2 and first["type"] != "value_error":
        example = 'path = "frames.npz"' if place[0] == "data" else 'file = "model.onnx"'
        return f"{key}: write a table for each, such as [{place[0]}.mine], and under it {example}."
    problem = first["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {problem}." if first["type"] == "value_error" else f"{key}: {problem}, not {first['input']!r:.80}."
