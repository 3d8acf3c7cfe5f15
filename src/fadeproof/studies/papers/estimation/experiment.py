"""The links of Figures 7 to 11, and what one training seed measures on each."""

from dataclasses import dataclass
from typing import Any

import torch

from fadeproof.channels import Multipath
from fadeproof.ofdm import Estimator, Link, as_estimator
from fadeproof.ofdm.learned import trained
from fadeproof.ofdm.scoring import score
from fadeproof.ofdm.training import Recipe

SNR_DB = list(range(0, 21, 2))
EB_N0_OF_10_DB = 13.01  # as Es/N0, for QPSK
TAPS = 32
NETWORKS = ("sdnet", "sdrnet")
BASELINES = ("ls", "dft", "lmmse", "omp", "genie", "perfect")


@dataclass(frozen=True)
class Setup:
    """A link, with a number of `pilots` or else a comb at an `interval`."""

    subcarriers: int = 256
    pilots: int | None = 32
    interval: int | None = None
    active: int = 6

    def link(self) -> Link:
        channel = Multipath(TAPS, self.active)
        return Link(channel, subcarriers=self.subcarriers, pilots=self.pilots, pilot_interval=self.interval)

    @property
    def trained_on(self) -> "Setup":
        """A full comb poses the same problem whatever the number of subcarriers, so its networks serve them all."""
        return Setup(pilots=self.pilots) if self.pilots == TAPS and self.subcarriers != 256 else self


DEFAULT = Setup()
BAND_FIXED, COUNT_FIXED = "256 subcarriers, so the count of pilots varies", "32 pilots, so the band varies"
WHOLE_CHANNEL, PER_ACTIVE_TAP = "the whole channel's error", "the error per active tap"
_BY_SPARSITY = {active: Setup(active=active) for active in (3, 6, 9, 12)}
# What is varied, and the link for each value. The pilots' count and interval cannot both be held on one band.
SWEEPS = {
    BAND_FIXED: {4: Setup(pilots=64), 8: DEFAULT, 12: Setup(pilots=None, interval=12)},
    COUNT_FIXED: {interval: Setup(subcarriers=32 * interval) for interval in (4, 8, 12)},
    "pilots": {count: Setup(pilots=count) for count in (8, 16, 32, 64)},
    WHOLE_CHANNEL: _BY_SPARSITY,
    PER_ACTIVE_TAP: _BY_SPARSITY,
}


@dataclass(frozen=True)
class Size:
    seeds: int = 4
    frames: int = 2000
    widths: str = "compact"
    training_frames: int = 2**15
    epochs: int = 3


FULL = Size(seeds=5, frames=20_000, widths="paper", training_frames=2000, epochs=100)


def measure(
    setups: list[Setup], widths: str, training_frames: int, epochs: int, frames: int, seed: int, device: str
) -> list[dict[str, Any]]:
    """Train both networks for the first link. For each link, `nmse` and `ber` by estimator, against `SNR_DB`.

    `ber_at_eb_n0` is SDRNet's where the 10 dB are Eb/N0.
    """
    where, found = torch.device(device), []
    recipes = [Recipe(name, widths, training_frames, epochs, seed) for name in NETWORKS]
    networks = [Estimator(recipe.architecture, trained(setups[0].link(), recipe, where)) for recipe in recipes]
    for setup in setups:
        link, names = setup.link(), BASELINES if setup == DEFAULT else ("omp",)
        curves = score(
            link, [*(as_estimator(name, link, where) for name in names), *networks], SNR_DB, frames, seed, where
        )
        own: dict[str, Any] = {
            key: {curve.estimator: getattr(curve, key) for curve in curves} for key in ("nmse", "ber")
        }
        found.append(own | {"ber_at_eb_n0": score(link, networks[1:], [EB_N0_OF_10_DB], frames, seed, where)[0].ber[0]})
    return found
