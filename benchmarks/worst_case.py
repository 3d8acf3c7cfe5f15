"""The whole worst-case curve beside Foolbox's DDN and a sweep of ART's PGD: time, and strength by our judge.

    python benchmarks/worst_case.py DATA [--arch cnn1d] [--frames 256] [--channel multipath] [--precision float32]

Our time is the whole of `fp.audit`: choosing frames, self-checks, the fast copy, the search, judging and intervals.
A peer's time is its attack alone, at the best of several batch sizes.
"""

import argparse
import time

import foolbox
import numpy as np

import fadeproof as fp
from fadeproof.attacks import LeastPower

import peers
from models import parser_for, radioml, trained
from timing import hardware, side_by_side

BUDGETS_DB = range(-44, 1, 4)


def timed(attack, seconds):
    """`attack` as an attack of ours that adds its own time to the list `seconds`."""

    def peer(view, goal, budgets):
        start = time.perf_counter()
        sent = attack(view, budgets)
        seconds.append(time.perf_counter() - start)
        return sent

    return peer


def compare(receiver, frames, count, channel, arguments):
    batch_size = peers.best_batch_size(receiver, frames[:1024].samples, arguments.device)
    options = {"channel": channel, "threats": "worst-case", "psr_db": BUDGETS_DB, "count": count}
    options |= {"device": arguments.device, "seed": arguments.seed}

    def ddn(view, _):
        return LeastPower(peers.foolbox_attack(foolbox.attacks.DDNAttack(steps=100), view, batch_size))

    def sweep(view, budgets):
        return peers.art_pgd(view, budgets, batch_size)

    # Fresh seeds, since a repeat would find every kernel already compiled for its batch sizes.
    seeds = iter(range(arguments.seed + 2, arguments.seed - 1, -1))

    def ours():
        return fp.audit(receiver, frames, precision=arguments.precision, **options | {"seed": next(seeds)})

    our_seconds, result = side_by_side({"ours": ours}, rounds=3)["ours"]
    curve = result.curve("worst-case")
    line = f"{our_seconds:.2f} s | {curve['db_at_half']:.2f} dB | {curve['success'][-1]:.1%}"
    for attack in (ddn, sweep) if arguments.art else (ddn,):
        seconds = []
        theirs = fp.audit(receiver, frames, attacks=timed(attack, seconds), **options).curve("worst-case")
        ratio = np.sum(seconds) / our_seconds
        line += f" | {ratio:.1f}x | {theirs['db_at_half']:.2f} dB | {theirs['success'][-1]:.1%}"
    return f"{result.record['frames']} | {line}"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", nargs="+", type=int, default=[256, 2000])
    parser.add_argument("--channel", nargs="+", default=["none", "rayleigh", "multipath"])
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--art", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    print(hardware())
    print("| Model | Channel | Frames | Our time | Half lost | Lost at 0 dB |", end="")
    print(" DDN's time | Half lost | Lost at 0 dB |" + " ART's time | Half lost | Lost at 0 dB |" * arguments.art)
    for arch in arguments.arch:
        receiver = trained(arguments.data, arch)
        for count in arguments.frames:
            for channel in arguments.channel:
                line = compare(receiver, radioml(arguments.data), count, channel, arguments)
                print(f"| {arch} | {channel} | {line} |", flush=True)


if __name__ == "__main__":
    main()
