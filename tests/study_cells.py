"""Functions for cells, in a module that worker processes can import."""

import os

import torch


def total(parts, log=None):
    if log:
        with open(log, "a") as file:  # noqa: PTH123
            file.write("ran\n")
    return sum(parts)


def length(file):
    return len(file.path.read_bytes())


def rewrite(file):
    file.path.write_text("something else")


def draw(count):
    print("a user's code may print")
    return {"numbers": torch.randn(count, dtype=torch.complex64), "threads": torch.get_num_threads()}


def crash():
    os._exit(7)
