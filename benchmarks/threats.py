"""Each threat, and each attack that no peer has, beside the same number of model calls on the plain torch module.

    python benchmarks/threats.py DATA [--arch cnn1d] [--frames 64] [--device cuda]

Our time is the whole of `fp.audit` at four budgets through `multipath`, so it includes any learning and the judging.
The baseline is the least that a program could take that ran the module as it is, at its best batch size.
"""

import time

import torch

import fadeproof as fp
from fadeproof.evaluation.threats import THREATS

import peers
from models import parser_for, radioml, trained
from timing import hardware, side_by_side

WITHOUT_A_PEER = {"inversion": "worst-case", "fta": "worst-case", "ftha": "worst-case", "pca": "universal"}
BUDGETS_DB = [-24, -18, -12, -6]


def seconds_a_call(receiver, frames, device):
    """Of a gradient and of a forward pass of the plain module, for one frame."""
    size = peers.best_batch_size(receiver, frames, device)
    receiver = receiver.on(torch.device(device))
    network, batches = receiver.module.eval().requires_grad_(False), receiver.inputs(frames.to(device)).split(size)
    contenders = {
        "gradient": lambda: [network(batch.clone().requires_grad_()).sum().backward() for batch in batches],
        "forward": lambda: [network(batch) for batch in batches],
    }
    return {name: seconds / len(frames) for name, (seconds, _) in side_by_side(contenders).items()}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", type=int, default=64)
    arguments = parser.parse_args()
    print(hardware())
    print("| Model | Threat | Attack | Our time | Gradients | Forward passes | The plain module's time over ours |")
    rows = [(threat, None) for threat in THREATS] + [(threat, attack) for attack, threat in WITHOUT_A_PEER.items()]
    for arch in arguments.arch:
        receiver, frames = trained(arguments.data, arch), radioml(arguments.data)
        costs = seconds_a_call(receiver, frames[:1024].samples, arguments.device)
        options = {"psr_db": BUDGETS_DB, "count": arguments.frames, "device": arguments.device}
        for threat, attack in rows:
            start = time.perf_counter()
            record = fp.audit(receiver, frames, threats=threat, attacks=attack, **options).record
            seconds = time.perf_counter() - start
            curves = [curve for curve in record["curves"] if curve["attack"] != "best"]
            calls = {kind: sum(curve["model_calls"].get(kind, 0) for curve in curves) for kind in costs}
            slots = sum(1 if curve["threat"] in ("worst-case", "query") and not attack else 4 for curve in curves)
            calls["forward"] += record["frames"] + slots * record["attacked_frames"]  # the judge's
            ratio = sum(calls[kind] * costs[kind] for kind in costs) / seconds
            names, counts = ", ".join(curve["attack"] for curve in curves), " | ".join(f"{n:,}" for n in calls.values())
            print(f"| {arch} | {threat} | {names} | {seconds:.2f} s | {counts} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
