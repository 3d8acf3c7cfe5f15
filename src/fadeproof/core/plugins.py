"""Users' own code, named as `file.py:name`, and built-in parts, named as `name:setting=value`."""

import ast
import importlib.util
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fadeproof.core.errors import blaming, look_up, require
from fadeproof.core.seeds import key_of


def is_plugin(spec: str) -> bool:
    return ".py:" in spec or spec.endswith(".py")


def load_plugin(spec: str) -> Any:
    """Run `file.py` as a module and return its `name`. Files beside it can be imported."""
    file, _, name = spec.rpartition(":")
    require(file.endswith(".py") and name, f"{spec}: say what to take from the file, as file.py:name.")
    path = Path(file).expanduser().resolve()
    require(path.is_file(), f"{file}: there is no such file. Check the path.")
    module_spec = importlib.util.spec_from_file_location(f"fadeproof_plugin_{key_of(path):x}", path)
    assert module_spec is not None
    module = sys.modules[module_spec.name] = importlib.util.module_from_spec(module_spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with blaming(file, "it failed while being imported", "Mend the file so that it imports."):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # never a stale .pyc of a file just edited
    require(hasattr(module, name), f"{file}: it defines nothing named {name!r}. Check the name after the colon.")
    return getattr(module, name)


def parse_settings(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `name:key=value:key=value` into the name and its settings.

    >>> parse_settings("multipath:taps=16:active=3")
    ('multipath', {'taps': 16, 'active': 3})
    """
    name, *pairs = spec.split(":")
    settings: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        require(equals, f"{spec}: write each setting as key=value, not {pair!r}.")
        value: Any = {"true": True, "false": False}.get(text.strip().lower(), text.strip())
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
        settings[key.strip().lower().replace("-", "_")] = value
    return name, settings


def build[T](kind: str, spec: str, table: Mapping[str, Callable[..., T]]) -> T:
    """Call the entry of `table` that `name:key=value` names, with those settings."""
    name, settings = parse_settings(spec)
    factory = look_up(kind, name, table)
    with blaming(spec, f"the {kind} does not take these settings", "Check their names and values."):
        return factory(**settings)
