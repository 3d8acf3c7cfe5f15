import pytest
import torch

import fadeproof as fp
from fadeproof.formats.data import save

import toys

MODELS = """
import torch
from torch import nn

from gain import GAIN


def linear(gain=GAIN):
    network = nn.Sequential(nn.Flatten(), nn.Linear(64, 5))
    network.load_state_dict(torch.load("linear.pt"))
    network[1].bias.data *= gain
    return network


def skewed():
    return linear(8)
"""
ATTACKS = """
import os
import pathlib
import time

from fadeproof.attacks.baselines import mrpp


def broken(view, goal, budgets):
    raise RuntimeError("out of ideas")


def stalling(view, goal, budgets):
    marker = pathlib.Path("stalled")
    if os.environ.get("STALL") and not marker.exists():
        pathlib.Path("pid").write_text(str(os.getpid()))
        marker.touch()
        time.sleep(600)
    return mrpp(view, goal, budgets)
"""


@pytest.fixture
def study(tmp_path):
    """Write a study, with these lines above and below its tables, beside linear models and frames that they label."""
    module = toys.linear()
    torch.save(module.state_dict(), tmp_path / "linear.pt")
    save(tmp_path / "frames.npz", toys.own_labels(module, toys.noise(200)))
    for name, text in {"nets": MODELS, "mine": ATTACKS, "gain": "GAIN = 1"}.items():
        (tmp_path / f"{name}.py").write_text(text)

    def write(above="", below="", models=("linear",)):
        settings = 'classes = "a,b,c,d,e"\nscale = "none"'
        tables = "".join(f'[models.{name}]\nfile = "nets.py:{name}"\n{settings}\n' for name in models)
        (tmp_path / "study.toml").write_text(f'{above}\n[data.noise]\npath = "frames.npz"\n{tables}{below}')
        return tmp_path / "study.toml"

    return write


@pytest.fixture
def run(tmp_path):
    return lambda path, cache="cache": fp.run_study(path, cache=tmp_path / cache, workers=0)
