"""What each threat's default attack saves over the published ones, in dB at half success.

    python benchmarks/strength.py DATA [--arch cnn1d] [--part baselines effort targets autoattack]
                                       [--training-seed 0 1 2] [--target WBFM]

`baselines` compares attacks on the same frames and draws. `effort` compares each default row with ten times the
effort. `targets` compares the worst case for each target with that and with Foolbox's DDN. `autoattack` compares the
frames fooled and the time taken with no channel, at min-power's median budget.
"""

import itertools
import math

import foolbox

import fadeproof as fp
from fadeproof.attacks import LeastPower

import peers
from models import parser_for, radioml, trained
from timing import hardware


def half_db(audit, grid, **options):
    """The crossing of the strongest row."""
    curve = audit(psr_db=grid, **options).record["curves"]
    best = min(curve, key=lambda row: row["db_at_half"])
    assert best["bound"] == "exact", (options, best["bound"], best["db_at_half"])
    return best["db_at_half"]


def around(db, below=2, above=8):
    return range(2 * math.floor((db - below) / 2), 2 * math.ceil((db + above) / 2) + 1, 2)


def baselines(audit):
    wide = range(-40, 21, 2)
    for channel in ("rayleigh", "multipath"):
        exact = {"channel": channel, "threats": "worst-case"}
        ours = half_db(audit, wide, **exact)
        yield f"worst-case, {channel}", ours, "FTHA", half_db(audit, around(ours, 0), attacks="ftha", **exact)
        yield f"worst-case, {channel}", ours, "MRPP", half_db(audit, wide, attacks="mrpp", **exact)
    worst, estimated = ours, {"threats": "estimated-channel", "estimators": "sdrnet", "pilot_snr_db": 10}
    ours = half_db(audit, None, **estimated)
    yield "estimated-channel", ours, "FTHA", half_db(audit, around(ours, 0), attacks="ftha", **estimated)
    yield "estimated-channel", ours, "the worst case", worst
    ours = half_db(audit, None, threats="universal")
    yield "universal", ours, "PCA", half_db(audit, wide, threats="universal", attacks="pca")
    yield "universal", ours, "the best jammer", half_db(audit, wide, threats="jammer")


def effort(audit):
    for curve in audit().record["curves"]:
        if curve["threat"] != "jammer" and curve["attack"] != "best":
            more = half_db(audit, around(curve["db_at_half"], 8, 2), threats=curve["threat"], effort=10)
            yield curve["threat"], curve["db_at_half"], "ten times the effort", more


def targets(audit):
    def ddn(view, goal, _):
        return LeastPower(peers.foolbox_attack(foolbox.attacks.DDNAttack(steps=100), view, 64, goal.target))

    for name in audit(threats="jammer").record["classes"]:
        options = {"grid": range(-60, 61, 4), "threats": "worst-case", "target": name}
        ours = half_db(audit, **options)
        yield f"to {name}", ours, "ten times the effort", half_db(audit, effort=10, **options)
        theirs = audit(psr_db=options.pop("grid"), attacks=ddn, **options).curve("worst-case")
        yield f"to {name}", ours, "DDN", theirs["db_at_half"] if theirs["bound"] == "exact" else math.inf


def autoattack(audit):
    options = {"channel": "none", "threats": "worst-case", "count": 512}
    budget = round(audit(**options).curve("worst-case")["db_at_half"])
    theirs = audit(attacks="autoattack", psr_db=[budget], **options).curve("worst-case")
    print(f"At {budget} dB, AutoAttack fools {theirs['success'][0]:.1%} in {theirs['seconds']:.0f} s.")
    for effort in (1, 2, 4):
        ours = audit(psr_db=[budget], effort=effort, **options).curve("worst-case")
        ratio = theirs["seconds"] / ours["seconds"]
        print(f"min-power at effort {effort} fools {ours['success'][0]:.1%}, {ratio:.0f} times as fast.")
    return ()


PARTS = {part.__name__: part for part in (baselines, effort, targets, autoattack)}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--part", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--frames", type=int, default=256)
    parser.add_argument("--training-seed", nargs="+", type=int, default=[0], help="the savings vary with it")
    parser.add_argument("--target", help="for the parts `baselines` and `effort`")
    arguments = parser.parse_args()
    usual = {"count": arguments.frames, "device": arguments.device, "target": arguments.target}
    print(hardware())
    print("| Model, seed | Threat | Half lost | Against | Half lost | Saved |")
    for arch, seed in itertools.product(arguments.arch, arguments.training_seed):
        receiver, frames = trained(arguments.data, arch, seed), radioml(arguments.data)

        def audit(receiver=receiver, frames=frames, **options):
            return fp.audit(receiver, frames, **usual | options)

        for part in arguments.part:
            for threat, ours, other, theirs in PARTS[part](audit):
                against = f"{other} | {theirs:.1f} dB | {theirs - ours:.2f} dB"
                print(f"| {arch}, {seed} | {threat} | {ours:.1f} dB | {against} |", flush=True)


if __name__ == "__main__":
    main()
