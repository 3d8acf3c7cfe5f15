"""docs/reference.md against the real command line."""

import re
from pathlib import Path

import typer

import fadeproof as fp
from fadeproof.cli import app

DOCS = Path(__file__).parents[1] / "docs"
VERBS = typer.main.get_command(app).commands


def rows(heading):
    """The cells of the table under this heading."""
    section = (DOCS / "reference.md").read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\|.*", section, re.MULTILINE)[2:]
    ]


def options_in(text):
    return re.findall(r"--[a-z][a-z-]*", text)


def test_it_lists_every_verb_with_its_function():
    assert sorted(verb.strip("`") for verb, _, _ in rows("Verbs")) == sorted(VERBS)
    assert all(callable(getattr(fp, function.strip("`").removeprefix("fp."))) for _, function, _ in rows("Verbs"))


def test_it_lists_each_option_of_each_verb_once():
    listed = [
        (verb, flag) for flags, verbs, _ in rows("Options") for verb in verbs.split(", ") for flag in options_in(flags)
    ]
    real = [(name, flag) for name, verb in VERBS.items() for one in verb.params for flag in options_in(one.opts[0])]
    assert sorted(listed) == sorted(real)


def test_each_option_is_on_the_page_that_it_points_to():
    for flags, _, where in rows("Options"):
        if page := re.search(r"\((\S+\.md)", where):
            assert set(options_in(flags)) <= set(options_in((DOCS / page[1]).read_text(encoding="utf-8"))), page[1]
