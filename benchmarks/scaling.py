"""The peak memory and time of an audit at 20 budgets, as the frames grow tenfold.

    python benchmarks/scaling.py [--frames 100000]

Each size runs through the command line, in a process of its own: the six default threats against a linear model, at a
low effort. The model and the effort change the time, but the memory only by one batch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import fadeproof as fp

from timing import hardware


def linear():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(256, 11))


def peak_mib_and_seconds(count, folder):
    # Unlabelled, so that every frame is attacked.
    fp.save(folder / "frames.npz", fp.generate(count + 2048).unlabelled())
    words = ["audit", folder / "frames.npz", "--model", f"{__file__}:linear", "--scale", "unit-power", "--out", folder]
    words += ["--classes", ",".join("abcdefghijk"), "--frames", str(count), "--psr", "-38:0:2", "--effort", "0.02"]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "fadeproof", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert json.loads((folder / "results.json").read_bytes())["attacked_frames"] == count
    return usage.ru_maxrss / 1024, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--frames", type=int, default=100_000)
    frames = parser.parse_args().frames
    print(hardware())
    for count in (max(1, frames // 100_000), frames // 100, frames // 10, frames):
        with tempfile.TemporaryDirectory() as folder:
            mib, seconds = peak_mib_and_seconds(count, Path(folder))
        print(f"{count:,} frames: {mib:,.0f} MiB, {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
