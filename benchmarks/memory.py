"""The peak memory and time of an audit at 20 budgets, as the frames grow tenfold.

    python benchmarks/memory.py [--frames 100000] [--threat NAME ...] [--effort 0.1] [--model FILE]

Each size runs through the command line in a process of its own. Effort changes the time, not the memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from timing import hardware


def peak_mib_and_seconds(words):
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        process = subprocess.Popen([sys.executable, "-m", "fadeproof", *words, "--out", out], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--frames", type=int, default=100_000)
    arguments, more = parser.parse_known_args()
    print(hardware())
    for count in (arguments.frames // 10, arguments.frames):
        mib, seconds = peak_mib_and_seconds(["audit", "--frames", str(count), "--psr", "-38:0:2", *more])
        print(f"{count:,} frames: {mib:,.0f} MiB, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
