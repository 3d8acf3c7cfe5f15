"""Training SDNet or SDRNet for a link."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from fadeproof.channels import Shadowing
from fadeproof.channels.drawn import rotation
from fadeproof.core import progress
from fadeproof.core.errors import look_up, whole
from fadeproof.core.power import energy, inner
from fadeproof.core.seeds import seeded
from fadeproof.core.training import Schedule, fit
from fadeproof.ofdm.link import Link, Received
from fadeproof.ofdm.media import PathMedium
from fadeproof.ofdm.networks import DENOISERS, WIDTHS, Refiner
from fadeproof.ofdm.omp import Omp

SNRS_DB = range(0, 21)
MAX_TRAINING_VALUES = 2**27  # frames × taps
_VALIDATION_FRAMES = 2**11


@dataclass(frozen=True)
class Recipe:
    """How a network is trained. The defaults are those for a link that has no weights yet."""

    architecture: str = "sdrnet"
    size: str = "compact"
    frames: int = 2**16
    epochs: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        look_up("network", self.architecture, DENOISERS)
        look_up("size", self.size, WIDTHS)
        whole(self.epochs, "epochs", 1, 10_000)


def omp_in_noise_units(received: Received) -> tuple[Tensor, Tensor]:
    """OMP's taps (frames, atoms) over the noise deviation of one tap, and that deviation (frames, 1)."""
    deviation = (received.pilot_noise_power / len(received.grid.pilots)).sqrt()
    return Omp().taps(received) * deviation.reciprocal(), deviation


def without_shadowing(link: Link) -> Link:
    """Shadowing only moves a frame's SNR, so it needs no network of its own."""
    if isinstance(link.medium, PathMedium):
        medium = copy.copy(link.medium)
        link = copy.copy(link)
        medium.factors = [factor for factor in medium.factors if not isinstance(factor, Shadowing)]
        link.medium = medium
    return link


def train(link: Link, recipe: Recipe, device: torch.device) -> tuple[Refiner, float]:
    """A trained network, and its validation error as a share of OMP's.

    The loss is the squared error of the response, with each SNR weighted by the inverse of OMP's error there.
    """
    link, atoms = without_shadowing(link), link.statistics.atoms.to(device)
    with seeded(recipe.seed, "weights"):
        network = Refiner(recipe.architecture, recipe.size, len(atoms)).to(device)
    frames = whole(recipe.frames, "the number of training frames", 2, MAX_TRAINING_VALUES // len(atoms))
    total, activity = frames + _VALIDATION_FRAMES, f"training {recipe.architecture}"
    taps, missed = (atoms.new_empty(total, len(atoms)) for _ in range(2))
    error, level, done = torch.empty(total, device=device), torch.arange(total, device=device) % len(SNRS_DB), 0
    for streams in link.batches(recipe.seed, "training", total, device):
        rows, sent = slice(done, done + len(streams)), link.transmit(streams)
        taps[rows], deviation = omp_in_noise_units(sent.at(SNRS_DB[0] + level[rows, None]))
        left = sent.truth.response * deviation.reciprocal() - taps[rows] @ atoms
        missed[rows], error[rows], done = left @ atoms.mH, energy(left), rows.stop
        progress.report(f"{activity}: drawing frames", done / total)
    weight = 1 / torch.stack([error[level == k].mean() for k in range(len(SNRS_DB))])[level]
    gram = atoms @ atoms.mH

    def loss(rows: Tensor) -> Tensor:
        # ||left − correction @ atoms||², expanded so that no response need be kept. The carrier phase is arbitrary.
        turn = rotation(torch.rand(len(rows), 1, device=device)) if network.training else torch.ones(1, device=device)
        correction = network(taps[rows] * turn)
        return ((error[rows] + inner(correction, correction @ gram - 2 * missed[rows] * turn)) * weight[rows]).mean()

    def score() -> float:
        held_out = torch.arange(frames, total, device=device)
        return -float(loss(held_out) / (error[held_out] * weight[held_out]).mean())

    schedule = Schedule(recipe.epochs, batch_size=256, learning_rate=8e-3 if recipe.size == "compact" else 5e-4)
    return network, -max(fit(network, loss, frames, score, schedule, recipe.seed, activity))
