"""The code in README.md, docs/*.md and examples/, run through the real verbs at a small size.

Each page runs from top to bottom in a folder of its own, which holds the stand-in files of `_write_stand_ins`.

- A block whose first line is `# NAME.py` or `# NAME.toml` is written to that file.
- Any other Python block is run. It may use the names in `_names`, and those of the blocks above it.
- A `fadeproof` line in a shell block is parsed by the real command line. It is also run, if its verb is in `SHRUNK` or
  `CHEAP` and the files that it reads exist. It must end with status 0, or as its comment says: `# exit status 1`.
- A block after the line `<!-- slow -->` is only compiled or parsed.
"""

import contextlib
import functools
import inspect
import pickle
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import torch
import typer

import fadeproof as fp
from fadeproof.cli import app
from fadeproof.core.seeds import seeded

from toys import noise, rails

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
RUN_WHOLE_ELSEWHERE = {"sign-off.md"}
BLOCK = re.compile(r"^(<!-- slow -->\n+)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"[\w./-]+\.(?:py|np[yz]|onnx|safetensors|pth?|pt2|keras|h5|toml)\b")
NET = """
from torch import nn
def build():
    return nn.Sequential(nn.Flatten(), nn.Linear(256, 11))
"""

# The most that each verb may spend. A number caps an argument, a list stands in for none, and a tuple replaces it.
SHRUNK = {
    "audit": {"count": 4, "effort": 0.05, "threats": ["worst-case"]},
    "certify": {"count": 4, "effort": 0.05, "votes": 20},
    "estimate": {"frames": 8, "estimators": ["ls"]},
    "generate": {"count": 220, "snr_db": (18,)},
    "harden": {"epochs": 3},  # one epoch of so few frames often makes a model worse, and is refused
    "stress": {"count": 4, "impairments": ["gain"]},
    "train": {"epochs": 1},
}
CHEAP = {"check", "compare", "export", "inspect"}


def shrunk(verb, limits):
    @functools.wraps(verb)
    def smaller(*arguments, **named):
        bound = inspect.signature(verb).bind(*arguments, **named)
        for name, limit in limits.items():
            given = None if isinstance(limit, tuple) else bound.arguments.get(name)
            bound.arguments[name] = min(given or limit, limit) if isinstance(limit, int | float) else given or limit
        assert set(limits) <= set(bound.signature.parameters)
        return verb(*bound.args, **bound.kwargs)

    return smaller


def _write_stand_ins(folder):
    """A linear model under every name that the pages use, and frames that it gets right. Returns the two."""
    (folder / "net.py").write_text(NET)
    with seeded("docs"):
        module = runpy.run_path(str(folder / "net.py"))["build"]()
    frames = fp.generate(220, snr_db=[18])
    x = rails(frames.samples).flatten(1)
    module[1].weight.data = torch.linalg.solve(x.T @ x + 50 * torch.eye(256), x.T @ torch.eye(11)[frames.labels]).T
    module[1].bias.data *= 0
    torch.save(module.state_dict(), folder / "net.pth")
    fp.export(fp.Receiver(module, frames.classes, "unit-power", samples=128), folder / "model.onnx")
    shutil.copy(ROOT / "src/fadeproof/receivers/bundled.safetensors", folder / "cnn1d.safetensors")
    for name in ("captures", "data", "rml2016-04c"):
        fp.save(folder / name / "frames.npz", frames)
    by_class = {(name, 18): rails(frames.select(classes=[name]).samples).numpy() for name in frames.classes}
    (folder / "RML2016.10a_dict.pkl").write_bytes(pickle.dumps(by_class))
    return module, frames


def _names(module, frames):
    receiver = fp.Receiver(module, frames.classes, "unit-power")
    return {
        "fp": fp,
        "my_module": module,
        **dict.fromkeys(("receiver", "first", "second"), receiver),
        **dict.fromkeys(("frames", "copies", "frames_at_second"), frames),
        "received": noise(4, 64),  # OFDM symbols
    }


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    return folder, _names(*_write_stand_ins(folder))


@pytest.fixture
def small(stand_ins, tmp_path, monkeypatch, unrendered, short_surrogate_training, short_plans):
    """Work among the stand-ins with shrunk verbs, and give the names that a block may use."""
    shutil.copytree(stand_ins[0], tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in set(SHRUNK) & set(fp.__all__):
        monkeypatch.setattr(fp, name, shrunk(getattr(fp, name), SHRUNK[name]))
    with contextlib.chdir(tmp_path):
        yield dict(stand_ins[1])


def commands(block):
    """The words of each line, and the exit status that it should have."""
    for line in block.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            yield words, int("# exit status 1" in line)


def files_read(verb, words):
    """What a command line reads. It is an error if the verb does not take these words."""
    command = typer.main.get_command(app).commands[verb]
    given = {name: value for name, value in command.make_context(verb, list(words)).params.items() if name != "out"}
    arguments = {parameter.name for parameter in command.params if parameter.param_type_name == "argument"}
    for name, value in given.items():
        for item in filter(None, value if isinstance(value, list | tuple) else [value]):
            yield from [item] if name in arguments else FILE_NAME.findall(str(item))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_the_page(page, small, cli):
    for slow, language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        runs = not slow and page.name not in RUN_WHOLE_ELSEWHERE
        if file := re.match(r"# (\S+\.(py|toml))\b", block):
            Path(file[1]).write_text(block, encoding="utf-8")
        if language == "toml":
            tomllib.loads(block)
        elif language == "python":
            code = compile(block, page.name, "exec")
            if runs:
                exec(code, small)
        for (program, *words), status in commands(block) if language == "sh" else ():
            if program == "fadeproof":
                has_files = all([Path(name).exists() for name in files_read(words[0], words[1:])])  # noqa: C419
                if runs and has_files and words[0] in {*SHRUNK, *CHEAP}:
                    cli(*words, status=status)
            elif program == "make":
                assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
            elif program == "python" and words[0].endswith(".py"):
                assert (ROOT / words[0]).exists()


def test_a_command_with_an_unknown_option_is_noticed():
    assert set(map(str, files_read("audit", ["a", "--model", "net.py:build", "--out", "b.onnx"]))) == {"a", "net.py"}
    with pytest.raises(Exception, match="No such option"):
        list(files_read("audit", ["--modle", "net.py:build"]))


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_the_example_prints_its_figures_and_writes_a_report(script, small, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"-\d+\.\d", capsys.readouterr().out)
    assert list(Path("fadeproof-out").rglob("report.html"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def prose(path):
        return BLOCK.sub("", path.read_text(encoding="utf-8"))

    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
