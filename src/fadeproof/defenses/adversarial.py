"""Adversarial training through the channel, on the one training loop and the one attack loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fadeproof.attacks.gradients import plain
from fadeproof.attacks.loop import Reading, Step, climb
from fadeproof.attacks.model import Model
from fadeproof.attacks.objectives import Objective
from fadeproof.attacks.steps import Normalised
from fadeproof.attacks.view import Goal, KnownChannel, Side, View
from fadeproof.channels import Channel
from fadeproof.core.power import divide, energy, from_db, inner, mean_spectrum, scaled, unit, with_energy
from fadeproof.core.seeds import Streams, seeded
from fadeproof.core.training import Journal, Schedule, fit
from fadeproof.receivers.rule import Decider
from fadeproof.receivers.training import Examples

SCHEDULE = Schedule(epochs=24, learning_rate=0.04, weight_decay=0, relative=True)
ABOVE_HALF_DB = 12  # the default budget, over the power at which the model loses half before hardening
_STEPS_FOR_FULL_RATE = 200  # a shorter run has no time to recover from it
_VALIDATION_STEPS = 10
_KEEPING = 2  # k in `adversarial_loss`
_FIRST_STEP = 0.75  # of the budget's radius, at most


@dataclass(frozen=True)
class StoppingShort:
    """A step of L2 PGD that ends just past the linearised boundary, where the energy `budget` (B,) reaches so far.

    w ← min(ε, t·(1 + t / ε))·d, with d = unit(unit(w) + unit(g)), and t where value + ⟨g, t·d − w⟩ = 0. Classes
    closer together than the budget cannot both be robust, and attacks that go far past teach the model to drop one.
    """

    budget: Tensor

    def __call__(self, sent: Tensor, reading: Reading, turn: int) -> Tensor:
        direction = unit(unit(sent) + unit(reading.slope)) if turn else unit(reading.slope)
        distance = divide(inner(reading.slope, sent) - reading.value, inner(reading.slope, direction)).clamp(min=0)
        radius = self.budget.sqrt()
        length = distance * (1 + distance / radius)
        return scaled(direction, torch.minimum(length, radius * (1 if turn else _FIRST_STEP)))


@dataclass(frozen=True)
class Adversary:
    """It knows the model, the frame and a fresh draw of the channel, and spends up to `psr_db` in `steps` steps.

    Against each class it spends no more than its `class_psr_db`, if given: on a fragile class the whole budget
    can make real members of another, which the model would then learn to get wrong.
    It starts from noise. Against a short attack from silence, a model learns to make its clean gradient mislead.
    """

    channel: Channel
    psr_db: float
    rule: Decider = Decider()  # noqa: RUF009 (frozen)
    class_psr_db: Sequence[float] = ()
    steps: int = 4
    step: Callable[[Tensor], Step] = StoppingShort

    def __call__(self, model: Model, frames: Tensor, labels: Tensor, streams: Streams) -> Tensor:
        """The frames (B, N) as they arrive under attack."""
        drawn, reference = self.channel.draw(streams.fork("channel"), frames.shape[1]), energy(frames)
        side = Side(frames, reference, mean_spectrum(frames), known := KnownChannel(drawn), streams, frames, reference)
        view = View(model, frames, labels, reference, known, side, streams)
        objective = Objective.of(view, Goal(rule=Decider(self.rule.groups)))
        budget = reference * from_db(reference.new_tensor(self.class_psr_db or [self.psr_db] * model.classes))[labels]
        noise = streams.fork("start").complex_normal(frames.shape[1])
        start = with_energy(noise, budget * _shares(streams.fork("noise")))
        return frames + drawn.apply(climb(view, objective, plain, self.step(budget), start, range(self.steps)))


def _shares(streams: Streams) -> Tensor:
    """Shares of a budget (B,), spread evenly in dB from the model's first half-success power up."""
    return from_db(-ABOVE_HALF_DB * streams.uniform(1)[:, 0])


def adversarial_loss(
    model: Model, adversary: Adversary, frames: Tensor, labels: Tensor, was_right: Tensor, streams: Streams
) -> Tensor:
    """Each frame's mean cross-entropy over its clean and its attacked form: (B,).

    If the original got a frame right and it now has the probability p, its clean form counts 1 + k·(1 − p) times.
    Otherwise a class that lies close to a larger one is given up for that one's robustness.
    """
    assert model.copy is not None
    logits = model.copy(torch.cat([frames, adversary(model, frames, labels, streams)]))
    right = adversary.rule.like(labels, model.classes)
    clean, attacked = -logits.log_softmax(1).unflatten(0, (2, -1)).masked_fill(~right, -torch.inf).logsumexp(2)
    forgotten = was_right * (1 - (-clean.detach()).exp())
    return ((1 + _KEEPING * forgotten) * clean + attacked) / 2


def validation_accuracies(model: Model, adversary: Adversary, examples: Examples, seed: int) -> tuple[float, float]:
    """The clean accuracy, and that under a longer attack at budgets spread over the 12 dB below the adversary's."""
    frames, labels = examples
    streams = Streams.of(seed, "validation", torch.arange(len(frames), device=frames.device))
    shares = _shares(streams.fork("budget"))

    def step(budget: Tensor) -> Step:
        return Normalised(shares * budget, 2 / _VALIDATION_STEPS)

    with torch.no_grad():
        attacked = replace(adversary, steps=_VALIDATION_STEPS, step=step)(model, frames, labels, streams)
    decisions = model.logits(torch.cat([frames, attacked])).argmax(1).view(2, -1)
    clean, robust = adversary.rule.is_right(decisions, labels).double().mean(1).tolist()
    return clean, robust


def train_adversarially(
    weights: nn.Module,
    current: Callable[[], Model],
    adversary: Adversary,
    augment: Callable[[Tensor, Streams], Tensor],
    train: Examples,
    validation: Examples,
    epochs: int,
    seed: int,
    journal: Journal | None = None,
) -> list[float]:
    """Fit the `weights` of the model that `current()` gives, and return each epoch's validation score.

    The score is the mean of the `validation_accuracies`. A frame of a class of n counts 1 / sqrt(n) in the loss, since
    a rare class is the cheapest to give up. For a frame that the original gets right, n counts only such frames.
    """
    frames, labels = train
    with seeded(seed, "original"):
        was_right = adversary.rule.is_right(current().logits(frames).argmax(1), labels)
    importance = torch.where(was_right, labels.bincount(was_right.float())[labels], labels.bincount()[labels]).rsqrt()
    importance /= importance.mean()

    def loss(rows: Tensor) -> Tensor:
        streams = Streams.of(int(torch.randint(2**62, ())), "hardening", rows)
        batch = augment(frames[rows], streams), labels[rows], was_right[rows]
        return (importance[rows] * adversarial_loss(current(), adversary, *batch, streams)).mean()

    def score() -> float:
        return sum(validation_accuracies(current(), adversary, validation, seed)) / 2

    share = min(1, max(0.5, epochs * len(frames) / SCHEDULE.batch_size / _STEPS_FOR_FULL_RATE))
    schedule = replace(SCHEDULE, epochs=epochs, learning_rate=share * SCHEDULE.learning_rate)
    return fit(weights, loss, len(frames), score, schedule, seed, "hardening", journal)
