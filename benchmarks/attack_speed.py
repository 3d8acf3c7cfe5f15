"""Each attack beside its peer at equal settings, and FTHA beside the bare rate of the fast copy.

    python benchmarks/attack_speed.py DATA [--arch cnn1d] [--frames 256] [--device cuda]

Times are of the attack alone, at four budgets through `multipath`. Peers run at their best batch size.
"""

import foolbox
import numpy as np
import torch
from art.attacks.evasion import MomentumIterativeMethod

import fadeproof as fp
from fadeproof import attacks

import peers
from models import parser_for, radioml, trained
from timing import hardware, side_by_side


def contenders(view, budgets, batch_size):
    """For each attack of ours: the name of its peer, and a function that runs the peer."""
    l2 = peers.radii(view, budgets)
    linf = [radius / (2 * view.samples) ** 0.5 for radius in l2]

    def from_foolbox(attack, radii):
        return "Foolbox", lambda: [peers.foolbox_attack(attack, view, batch_size, epsilon=radius) for radius in radii]

    def momentum(radius):
        return lambda model, size: MomentumIterativeMethod(
            model, np.inf, radius, radius / 10, 1.0, 10, False, size, False
        )

    def bare_gradients():
        for _ in range(200):
            view.model.gradients(view.frames.repeat(len(budgets), 1), lambda logits, _: torch.ones_like(logits)[None])

    return {
        "fgsm": from_foolbox(foolbox.attacks.FGSM(), linf),
        "mrpp": from_foolbox(foolbox.attacks.FGM(), l2),
        "bim": from_foolbox(foolbox.attacks.LinfBasicIterativeAttack(), linf),
        "pgd": from_foolbox(foolbox.attacks.L2PGD(rel_stepsize=0.125, steps=20, random_start=False), l2),
        "mi-fgsm": ("ART", lambda: [peers.art_attack(momentum(radius), view, batch_size) for radius in linf]),
        "ftha": ("200 bare gradients a frame", bare_gradients),
    }


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", type=int, default=128)
    arguments = parser.parse_args()
    print(hardware())
    print("| Model | Attack | Our time | Peer | Its time |")
    for arch in arguments.arch:
        receiver, frames = trained(arguments.data, arch), radioml(arguments.data)
        batch_size = peers.best_batch_size(receiver, frames[:1024].samples, arguments.device)

        def measure(view, goal, budgets, arch=arch, batch_size=batch_size):
            for name, (peer, run) in contenders(view, budgets, batch_size).items():
                ours = attacks.ATTACKS[name]
                pair = {"ours": lambda ours=ours: ours(view, goal, budgets), "theirs": run}
                seconds = side_by_side(pair, rounds=1 if name == "ftha" else 3)
                ratio = seconds["theirs"][0] / seconds["ours"][0]
                print(f"| {arch} | {name} | {seconds['ours'][0]:.2f} s | {peer} | {ratio:.2f}x |", flush=True)
            return attacks.noise(view, goal, budgets)

        options = {"psr_db": [-30, -24, -18, -12], "count": arguments.frames, "device": arguments.device}
        fp.audit(receiver, frames, threats="worst-case", attacks=measure, **options)


if __name__ == "__main__":
    main()
