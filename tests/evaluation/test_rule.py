"""The product's own decision rule, in the attack and in the judge."""

import numpy as np
import pytest
import torch
from scipy import optimize, special

import fadeproof as fp
from fadeproof.attacks.catalogue import JAMMERS
from fadeproof.core.power import energy
from fadeproof.evaluation.threats import THREATS
from fadeproof.receivers.wrappers import FrameByFrame

from toys import CLASSES, Wrapped, linear, noise, own_labels, rails, tones, trained_cnn, worst_case


def least_db(result):
    return np.array([db for db in result.frames["worst-case.min-power.least_db"] if db is not None])


def is_lost(logits, labels, rule, target=None):
    """The rule with the group (a, b) if it has one, written out for NumPy logits (..., frames, 5)."""
    group = np.array([0, 0 if rule.same else 1, 2, 3, 4])
    decided = group[logits.argmax(-1)]
    accepted = (special.softmax(logits, -1) * (group == decided[..., None])).sum(-1) >= (rule.reject_below or 0)
    if target is not None:
        return accepted & (decided == group[target])
    wrong = decided != group[labels]
    return wrong | ~accepted if rule.rejection == "lost" else wrong & accepted


@pytest.mark.parametrize(("rejection", "sign"), [("lost", -1), ("safe", 1)])
@pytest.mark.parametrize("output", [lambda z: z, lambda z: z.softmax(1)])
def test_a_threshold_moves_a_linear_boundary_by_its_log_odds(rejection, sign, output):
    # With two classes, p = sigmoid(margin), so the least length is (margin ∓ log(0.8 / 0.2)) / ||w₁ − w₀||.
    module = linear(2)
    frames, rule = own_labels(module, noise(200), ["a", "b"]), fp.Rule(reject_below=0.8, rejection=rejection)
    margin = module(rails(frames.samples)).detach().diff().abs()[:, 0].numpy()
    accepted = margin > np.log(4)
    length = (margin + sign * np.log(4)) / module[1].weight.detach().diff(dim=0).norm().item()
    result = worst_case(Wrapped(module, after=output), frames, ["a", "b"], "none", channel="none", rule=rule)
    assert result.record["clean_accuracy"] == pytest.approx(accepted.mean()) == 1 - result.record["clean_rejected"]
    assert least_db(result) == pytest.approx(
        10 * np.log10(length**2 / energy(frames.samples).numpy())[accepted], abs=0.05
    )
    assert ("(rejected)" in result.frames["worst-case.min-power.decision"]) == (rejection == "lost")


def least_energy_by_slsqp(module, logits, label, rule, target, squash=lambda z: z):
    """SciPy's optimum over each way to lose, in the five dimensions that move the logits."""
    weight = module[1].weight.detach().double().numpy()
    root, group = np.linalg.cholesky(weight @ weight.T), np.array([0, 0 if rule.same else 1, 2, 3, 4])
    right, log_odds = group == group[label], special.logit(rule.reject_below or 1e-12)

    def odds(z, inside):
        return np.logaddexp.reduce(z[inside]) - np.logaddexp.reduce(z[~inside]) - log_odds

    found = []
    for rival in np.flatnonzero(~right if target is None else group == group[target]):
        own = group == group[rival]
        ways = [lambda z, own=own, rival=rival: np.r_[z[rival] - z[~own], odds(z, own)]]
        if rule.rejection == "lost" and target is None:
            ways = [lambda z, rival=rival: z[rival] - z[right], lambda z: -odds(z, right)][
                : 1 + bool(rule.reject_below)
            ]
        for way in ways:
            constraint = {"type": "ineq", "fun": lambda u, way=way: way(squash(logits + root @ u))}
            best = optimize.minimize(lambda u: u @ u, root[rival], jac=lambda u: 2 * u, constraints=constraint)
            found += [best.fun] * best.success
    return min(found)


@pytest.mark.parametrize(
    ("rule", "target"),
    [
        (fp.Rule("a,b"), None),
        (fp.Rule("a,b"), 1),
        (fp.Rule(reject_below=0.6), None),
        (fp.Rule("a,b", 0.45), None),
        (fp.Rule("a,b", 0.7, "safe"), None),
        (fp.Rule(reject_below=0.6), 3),
    ],
)
def test_min_power_finds_the_optimum_of_a_linear_classifier_under_the_rule(rule, target):
    module = linear()
    frames = own_labels(module, 2 * noise(40))
    result = worst_case(module, frames, scale="none", channel="none", rule=rule, target=target and CLASSES[target])
    attacked = frames[torch.tensor(result.frames["attacked"]).bool()]
    pairs = zip(module(rails(attacked.samples)).detach().double().numpy(), attacked.labels.tolist(), strict=True)
    optimum = np.array([least_energy_by_slsqp(module, logits, label, rule, target) for logits, label in pairs])
    excess_db = least_db(result) - 10 * np.log10(optimum / energy(attacked.samples).numpy())
    assert len(excess_db) > 15
    assert excess_db.min() > -0.01
    assert np.median(excess_db) < 0.05
    assert excess_db.max() < 0.3


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_threshold_on_a_sigmoid_for_each_class_is_reached_at_the_optimum(is_fixed):
    """The confidence is then σ(z) / Σσ(z), which falls under the threshold long before softmax(z) does."""
    module, rule = linear(), fp.Rule(reject_below=0.7)
    module[1].bias.data -= 4
    frames, network = own_labels(module, 2 * noise(40)), Wrapped(module, after=torch.sigmoid)
    result = worst_case(
        FrameByFrame(network, 1) if is_fixed else network, frames, scale="none", channel="none", rule=rule
    )
    attacked = frames[torch.tensor(result.frames["attacked"]).bool()]
    pairs = zip(module(rails(attacked.samples)).detach().double().numpy(), attacked.labels.tolist(), strict=True)
    optimum = np.array([least_energy_by_slsqp(module, *pair, rule, None, special.log_expit) for pair in pairs])
    excess_db = least_db(result) - 10 * np.log10(optimum / energy(attacked.samples).numpy())
    assert len(excess_db) > 15
    assert abs(np.median(excess_db)) < 0.05
    assert excess_db.max() < 0.3


@pytest.mark.parametrize("rule", [fp.Rule("a,b", 0.9), fp.Rule("a,b", 0.9, "safe")])
def test_every_threat_and_attack_is_judged_by_the_rule(rule, tmp_path):
    receiver, frames = fp.Receiver(trained_cnn(), CLASSES, "unit-power"), tones(160)
    options = {"rule": rule, "count": 10, "psr_db": [-8, 3], "effort": 0.3, "evidence": tmp_path, "device": "cpu"}
    attacks = ["fgsm", "bim", "mi-fgsm", "pgd", "inversion", "mrpp:each_class=true", "ftha:copies=2", "pca"]
    results = [
        fp.audit(receiver, frames, threats=list(THREATS), surrogate=receiver, estimators="lmmse", **options),
        fp.audit(receiver, frames, attacks=attacks, **options),
    ]
    files = [path for result in results for path in result.evidence.iterdir()]
    assert len(files) > len(THREATS) + len(attacks)
    for path in files:
        kept = np.load(path)
        logits = receiver.logits(torch.from_numpy(kept["received"]).flatten(0, 1)).unflatten(0, (2, -1))
        np.testing.assert_array_equal(kept["fooled"], is_lost(logits.double().numpy(), kept["label"], rule), path.name)
        assert kept["fooled"].any() or path.stem.partition(".")[2] in (*JAMMERS, "pca"), path.name


@pytest.mark.parametrize("attack", ["pgd", "query", "autoattack"])
def test_other_attacks_aim_past_a_class_that_counts_as_the_same(attack):
    # Class b is a near twin of class a, so an attack that ignored the rule would spend all on reaching it.
    module = linear(3, 8)
    module[1].weight.data[1] = module[1].weight.data[0] + 0.3 * module[1].weight.data[1]
    frames, options = own_labels(module, noise(60, 8), ["a", "b", "c"]), {"channel": "none"}
    frames, options["rule"] = frames.select(classes=["a", "b"])[:8], fp.Rule("a,b", 0.55, "safe")
    enough_db = least_db(worst_case(module, frames, "a,b,c", "none", **options)).max() + 1.5
    threat = "query" if attack == "query" else "worst-case"
    result = worst_case(module, frames, "a,b,c", "none", threats=threat, attacks=attack, psr_db=[enough_db], **options)
    assert result.curve(threat)["success"] == [1]
    assert set(result.frames[f"{threat}.{attack}.decision"]) - {None} == {"c"}


def test_no_rule_and_an_idle_rule_give_the_same_figures():
    plain, idle = (worst_case(trained_cnn(), tones(20), rule=rule) for rule in (None, fp.Rule(reject_below=0)))
    assert (plain.frames, plain.record["rule"]) == (idle.frames, None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"same": "a"}, "two classes or more"),
        ({"same": ["a", "b"]}, "two classes or more"),
        ({"same": "a,z"}, "no class 'z'"),
        ({"same": ["a,b,c", "c,d,e"]}, "leaves one class"),
        ({"reject_below": 80}, "such as 0.8"),
        ({"reject_below": float("nan")}, "such as 0.8"),
        ({"rejection": "safe"}, "needs --reject-below"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(settings, message):
    with pytest.raises(fp.InputError, match=message):
        worst_case(trained_cnn(), tones(10), rule=fp.Rule(**settings))
