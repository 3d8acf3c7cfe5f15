"""The whole worst-case curve beside Foolbox's DDN and a sweep of ART's PGD: time, and strength by our judge.

    python benchmarks/worst_case.py DATA [--arch cnn1d] [--frames 256] [--channel multipath] [--no-art]

Our time is the whole of `fp.audit`: choosing frames, self-checks, the fast copy, the search, judging and intervals.
It runs with the defaults, in float32, and as a quick look (effort 0.5), which is nearer the sweep's strength.
A peer's time is its attack alone, at the best of several batch sizes. Up to 1,000 frames or 2^17 samples, all take
turns on three seeds: a ratio is then the median of the three, and a power the mean.
"""

import argparse
import time
from functools import partial

import foolbox
import numpy as np

import fadeproof as fp
from fadeproof.attacks import LeastPower

import peers
from models import parser_for, radioml, trained
from timing import hardware

BUDGETS_DB = range(-44, 1, 4)
OURS = [{}, {"precision": "float32"}, {"effort": 0.5}]
COLUMNS = "Frames | Our time | Half lost | Lost at 0 dB | In float32 | Half lost | Quick | Half lost"
PEER_COLUMNS = " | {}'s time over ours | Over float32 | Over quick | Half lost | Lost at 0 dB"


def timed(attack, seconds):
    """`attack` as an attack of ours that adds its own time to the list `seconds`."""

    def peer(view, goal, budgets):
        start = time.perf_counter()
        sent = attack(view, budgets)
        seconds.append(time.perf_counter() - start)
        return sent

    return peer


def compare(receiver, frames, count, channel, device, art=False, module=None):
    """A row of the table. The peers attack `module`, the same network in torch, where `receiver` is not one."""
    module = module or receiver
    batch_size = peers.best_batch_size(module, frames[:1024].samples, device)
    options = {"channel": channel, "threats": "worst-case", "psr_db": BUDGETS_DB, "count": count, "device": device}

    def ddn(view, _):
        return LeastPower(peers.foolbox_attack(foolbox.attacks.DDNAttack(steps=100), view, batch_size))

    def sweep(view, budgets):
        return peers.art_pgd(view, budgets, batch_size)

    def ours(settings, seed):
        start = time.perf_counter()
        curve = fp.audit(receiver, frames, seed=seed, **settings, **options).curve("worst-case")
        return time.perf_counter() - start, curve["db_at_half"], curve["success"][-1]

    def theirs(attack, seed):
        seconds = []
        curve = fp.audit(module, frames, attacks=timed(attack, seconds), seed=seed, **options).curve("worst-case")
        return sum(seconds), curve["db_at_half"], curve["success"][-1]

    contenders = [*(partial(ours, settings) for settings in OURS), partial(theirs, ddn), partial(theirs, sweep)]
    # A fresh seed a round, since a repeat would find every kernel already compiled for its batch sizes.
    seeds = range(3 if count <= 1000 or count * frames.length <= 2**17 else 1)
    rounds = np.array([[run(seed) for run in contenders[: len(OURS) + 1 + art]] for seed in seeds])
    seconds, half_db, lost = rounds.T  # each (contenders, rounds)
    line = f"{count} | {np.median(seconds[0]):.2f} s | {half_db[0].mean():.2f} dB | {lost[0].mean():.1%}"
    for own in range(1, len(OURS)):
        line += f" | {np.median(seconds[own]):.2f} s | {half_db[own].mean():.2f} dB"
    for peer in range(len(OURS), len(seconds)):
        line += "".join(f" | {ratio:.1f}x" for ratio in np.median(seconds[peer] / seconds[: len(OURS)], 1))
        line += f" | {half_db[peer].mean():.2f} dB | {lost[peer].mean():.1%}"
    return line


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", nargs="+", type=int, default=[256, 2000])
    parser.add_argument("--channel", nargs="+", default=["none", "rayleigh", "multipath"])
    parser.add_argument("--art", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    print(hardware())
    print(f"| Model | Channel | {COLUMNS}{PEER_COLUMNS.format('DDN')}{PEER_COLUMNS.format('ART') * arguments.art} |")
    for arch in arguments.arch:
        receiver = trained(arguments.data, arch)
        for count in arguments.frames:
            for channel in arguments.channel:
                line = compare(receiver, radioml(arguments.data), count, channel, arguments.device, arguments.art)
                print(f"| {arch} | {channel} | {line} |", flush=True)


if __name__ == "__main__":
    main()
