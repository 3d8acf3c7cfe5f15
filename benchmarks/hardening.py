"""Hardening: what it gains, whether the peers agree, and the time of a training step beside ART's trainer.

    python benchmarks/hardening.py DATA [--arch cnn1d] [--part gain budgets ddn effort autoattack step]

`gain` hardens with the defaults and keeps the model, which `ddn`, `effort` and `autoattack` then attack. `budgets`
makes short runs, each with one training budget for all classes.

`step` gives both trainers the same network, frames, batches of 128 and four steps of L2 PGD from a random start, with
no channel and no augmentation. Each takes a step on the clean and attacked frames together.
"""

import time
from functools import partial
from pathlib import Path

import foolbox
import numpy as np
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.defences.trainer import AdversarialTrainer
from art.estimators.classification import PyTorchClassifier

import fadeproof as fp
from fadeproof.api.verbs import as_run
from fadeproof.attacks import LeastPower
from fadeproof.attacks.steps import Normalised
from fadeproof.core.power import with_energy
from fadeproof.defenses.adversarial import Adversary, train_adversarially
from fadeproof.defenses.gains import gains
from fadeproof.defenses.learning import Learning

import peers
from models import CACHE, parser_for, radioml, trained
from timing import hardware, side_by_side

BATCH, STEPS, PSR_DB = 128, Adversary.steps, -15


def path_of(data, arch):
    return CACHE / f"{Path(data).stem}.{arch}.hardened.safetensors"


def hardened(data, arch):
    if not path_of(data, arch).exists():
        fp.harden(trained(data, arch), radioml(data)).save(path_of(data, arch))
    return fp.load_receiver(path_of(data, arch))


def gain(data, arch, arguments):
    start = time.process_time()
    result = fp.harden(trained(data, arch), radioml(data), device=arguments.device)
    result.save(path_of(data, arch))
    print(result.report(), f"\n{(time.process_time() - start) / 60:.1f} CPU-minutes, with the report.")


def budgets(data, arch, arguments):
    print("| Training PSR | Gain | Clean accuracy | The class that loses most |")
    for psr_db in arguments.psr:
        result = fp.harden(trained(data, arch), radioml(data), psr_db=psr_db, epochs=6, device=arguments.device)
        record = result.report(1000).record
        groups = [record["overall"], *record["per_class"]]
        points = [100 * (group["accuracy_after"] - group["accuracy_before"]) for group in groups]
        worst = 1 + np.argmin(points[1:])
        line = f"{groups[0]['gain_db']:+.1f} dB | {points[0]:+.1f} | {groups[worst]['name']}, {points[worst]:+.1f}"
        print(f"| {psr_db} dB | {line} |", flush=True)


def worst_case(data, arch, arguments, **options):
    options |= {"threats": "worst-case", "device": arguments.device}
    return partial(fp.audit, hardened(data, arch), radioml(data), **options)


def least_db(result):
    """Each attacked frame's least power, under the one attack that ran."""
    column = result.frames[f"worst-case.{result.curve('worst-case')['attack']}.least_db"]
    return np.nan_to_num(np.array(column, float)[np.array(result.frames["attacked"], bool)], nan=np.inf)


def ddn(data, arch, arguments):
    def peer(view, goal, budgets):
        return LeastPower(peers.foolbox_attack(foolbox.attacks.DDNAttack(steps=100), view, BATCH))

    for channel in ("multipath", "none"):
        audit = worst_case(data, arch, arguments, count=500, channel=channel)
        ours, theirs = least_db(audit()), least_db(audit(attacks=peer))
        halves = (np.median(own) for own in (ours, theirs, np.minimum(ours, theirs)))
        print("{}: half lost at {:.2f} dB; by DDN at {:.2f}; by the better of both at {:.2f}.".format(channel, *halves))


def effort(data, arch, arguments):
    """A model that only hides its gradients would lose its gain to a longer search."""
    for times in (1, 4):
        options = {"threats": "worst-case", "count": 256, "effort": times, "device": arguments.device}
        audits = [fp.audit(model(data, arch), radioml(data), **options) for model in (trained, hardened)]
        overall = gains(*map(as_run, audits), PSR_DB)["overall"]
        print("Effort {}: from {db_at_half_before:.2f} to {db_at_half_after:.2f} dB.".format(times, **overall))


def autoattack(data, arch, arguments):
    """If AutoAttack fools under half at 0.3 dB below our figure, it does not find the model 0.3 dB weaker."""
    audit = worst_case(data, arch, arguments, count=arguments.frames, channel="none")
    ours = least_db(audit())
    budget = float(np.median(ours)) - 0.3
    theirs = np.isfinite(least_db(audit(attacks="autoattack", psr_db=[budget])))
    print(
        f"At {budget:.2f} dB, 0.3 below our figure for {len(ours)} frames, AutoAttack fools {theirs.mean():.1%} and "
        f"min-power {(ours <= budget).mean():.1%}. Together: {(theirs | (ours <= budget)).mean():.1%}."
    )


def step(data, arch, arguments):
    frames, device = radioml(data), torch.device(arguments.device)
    frames = frames[torch.linspace(0, len(frames) - 1, arguments.batches * BATCH).long()]
    samples, labels = with_energy(frames.samples, torch.tensor(128.0)).to(device), frames.labels.to(device)
    mine, other = (trained(data, arch).on(device).batched_for(samples) for _ in range(2))
    learning, radius = Learning(mine, samples), (128 * 10 ** (PSR_DB / 10)) ** 0.5
    adversary = Adversary(fp.channels.Identity(), PSR_DB, steps=STEPS, step=partial(Normalised, size=0.4))
    train, few = (samples, labels), (samples[:2], labels[:2])
    optimiser = torch.optim.AdamW(other.module.parameters(), 1e-4, fused=True)
    options = {"preprocessing": None, "device_type": "gpu" if samples.is_cuda else "cpu"}
    classifier = PyTorchClassifier(
        other.module, torch.nn.CrossEntropyLoss(), (2, 128), len(other.classes), optimiser, **options
    )
    attack = ProjectedGradientDescent(
        classifier, 2, radius, 0.4 * radius, max_iter=STEPS, num_random_init=1, batch_size=BATCH, verbose=False
    )
    # ART attacks a share of each batch in place, so it gets each frame twice, in batches of twice the size.
    x, y = other.inputs(samples).repeat(2, 1, 1).numpy(force=True), np.eye(len(other.classes))[frames.labels.repeat(2)]
    contenders = {
        "ours": lambda: train_adversarially(mine.module, learning, adversary, lambda x, _: x, train, few, 1, 0),
        "ART": lambda: AdversarialTrainer(classifier, attack, ratio=0.5).fit(x, y, batch_size=2 * BATCH, nb_epochs=1),
    }
    ours, theirs = (1000 * seconds / arguments.batches for seconds, _ in side_by_side(contenders).values())
    print(f"A step takes {ours:.0f} ms, and ART's {theirs:.0f} ms: {theirs / ours:.1f}x.")


PARTS = {part.__name__: part for part in (gain, budgets, ddn, effort, autoattack, step)}


def main():
    parser = parser_for(__doc__)
    parser.set_defaults(arch=["cnn1d"])
    parser.add_argument("--part", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--psr", nargs="+", type=float, default=[-26, -20, -14], help="for `budgets`")
    parser.add_argument("--frames", type=int, default=256, help="for `autoattack`")
    parser.add_argument("--batches", type=int, default=12, help="for `step`")
    arguments = parser.parse_args()
    print(hardware())
    for arch in arguments.arch:
        for part in arguments.part:
            print(f"\n{arch}: {part}", flush=True)
            PARTS[part](arguments.data, arch, arguments)


if __name__ == "__main__":
    main()
