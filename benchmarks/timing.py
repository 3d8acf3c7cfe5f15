"""Timing contenders side by side."""

import platform
import statistics
import time
from pathlib import Path

import torch


def side_by_side(contenders, rounds=3):
    """Run each function once a round, in turn, and return {name: (median seconds, last result)}."""
    seconds, results = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            results[name] = run()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - start)
    return {name: (statistics.median(seconds[name]), results[name]) for name in contenders}


def hardware():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].partition(": ")[2] if names else platform.processor()
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{processor}, {torch.get_num_threads()} threads{gpu}, torch {torch.__version__}"
