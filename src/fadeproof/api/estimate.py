"""`estimate` and `train_estimator`: OFDM channel estimators compared on the same draws, and trained."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fadeproof.api.placing import device_for
from fadeproof.core.devices import choose_device
from fadeproof.core.errors import blaming, require, whole
from fadeproof.core.provenance import provenance
from fadeproof.formats.output import keep_other_results, publishing
from fadeproof.ofdm import ESTIMATORS, Estimator, Link, as_estimator
from fadeproof.ofdm.learned import Learned, trained
from fadeproof.ofdm.link import checked_snr
from fadeproof.ofdm.media import PathMedium
from fadeproof.ofdm.networks import DENOISERS, MAX_INPUT_TAPS
from fadeproof.ofdm.scoring import MAX_FRAMES, Curve, score
from fadeproof.ofdm.training import Recipe
from fadeproof.report import estimation_tables
from fadeproof.report.notebook import as_html
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


@dataclass(frozen=True, repr=False)
class Estimation:
    """Each estimator's error and bit error rate against SNR. `result["omp"]` is one curve."""

    curves: list[Curve]
    frames: int
    link: dict[str, Any]
    notes: list[str]
    provenance: dict[str, Any]

    def __getitem__(self, estimator: str) -> Curve:
        return {curve.estimator: curve for curve in self.curves}[estimator]

    def __repr__(self) -> str:
        return "\n\n".join([repr(self.table()), repr(self.table("ber")), *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return as_html(self.table(), self.plot(), self.notes)

    def table(self, measure: str = "nmse") -> Table:
        """`nmse` in dB, or `ber`, with a row for each estimator."""
        return estimation_tables.summary(self.curves, measure)

    def plot(self, measure: str = "nmse") -> "Figure":
        """`nmse` or `ber` against SNR, with intervals."""
        from fadeproof.report import estimation

        return estimation.plot(self.curves, measure)

    def save(self, folder: str | Path) -> None:
        """Write report.html, results.json, results.csv and figures/."""
        from fadeproof.report import estimation

        keep_other_results(Path(folder).expanduser(), "estimate")
        with publishing(Path(folder).expanduser(), {"format": FORMAT, "kind": "estimate"} | asdict(self)) as scratch:
            estimation.write(scratch, **vars(self))


def estimate(
    estimators: object = None,
    channel: object = "multipath",
    *,
    snr_db: float | Iterable[float] = range(0, 21, 2),
    frames: int = 2000,
    seed: int = 0,
    device: str | torch.device | None = None,
    **grid: Any,
) -> Estimation:
    """Compare `estimators` (names, functions, or a dict of them by label; by default all that fit) on a link.

    `channel` is a channel, with `grid` as the other settings of `fadeproof.ofdm.Link`, or a `Link` itself.
    """
    link, where = _as_link(channel, grid), device_for(device, parts=[estimators])
    with blaming("snr_db", "it is not a number or a list of numbers", "Give the SNRs in dB."):
        snrs_db = sorted({float(snr) for snr in (snr_db if isinstance(snr_db, Iterable) else [snr_db])})
    # Checked before any network is trained.
    checked_snr(torch.tensor(snrs_db))
    frames = whole(frames, "frames", 1, MAX_FRAMES)
    require(len(link.grid.data), "every used subcarrier is a pilot, so no bits are sent. Use fewer pilots.")
    chosen = _choose(estimators, link, where)
    curves = score(link, chosen, snrs_db, frames, seed, where)
    networks = {one.name: one.function for one in chosen if isinstance(one.function, Learned)}
    options = {
        "estimators": [one.name for one in chosen],
        "channel": repr(link.channel),
        "snr_db": snrs_db,
        "frames": frames,
    }
    options |= {name: repr(value) for name, value in grid.items() if value is not None}
    weights = {name: one.description["recipe"] | {"digest": one.digest()} for name, one in networks.items()}
    notes = _notes(link, bool(networks))
    return Estimation(curves, frames, link.describe(), notes, provenance(seed, where, options, networks=weights))


def train_estimator(
    architecture: str = Recipe.architecture,
    channel: object = "multipath",
    *,
    size: str = Recipe.size,
    frames: int = 2**18,
    epochs: int = 6,
    seed: int = 0,
    device: str | torch.device | None = None,
    **grid: Any,
) -> Learned:
    """Train `sdnet` or `sdrnet` for a link, at `compact` or `paper` size. The result is an estimator, with `save`."""
    recipe = Recipe(architecture.lower(), size.lower(), frames, epochs, seed)
    return trained(_as_link(channel, grid), recipe, choose_device(device))


def _as_link(channel: object, grid: dict[str, Any]) -> Link:
    if isinstance(channel, Link):
        require(not grid, f"a Link has its own settings. Give {', '.join(grid)} to it instead.")
        return channel
    return Link(channel, **grid)


def _choose(estimators: object, link: Link, device: torch.device) -> list[Estimator]:
    if estimators is None:
        unfit = [] if isinstance(link.medium, PathMedium) else ["genie"]
        unfit += DENOISERS if len(link.statistics.delays) > MAX_INPUT_TAPS else []
        estimators = [name for name in ESTIMATORS if name not in unfit]
    if isinstance(estimators, dict):
        chosen = [
            Estimator(str(label), as_estimator(spec, link, device).function) for label, spec in estimators.items()
        ]
    else:
        specs = estimators.split(",") if isinstance(estimators, str) else estimators
        specs = list(specs) if isinstance(specs, list | tuple | set) else [specs]
        chosen = [as_estimator(spec, link, device) for k, spec in enumerate(specs) if spec not in specs[:k]]
    names = [one.name for one in chosen]
    require(names, f"no estimator was given. Choose from: {', '.join(ESTIMATORS)}.")
    require(
        len(set(names)) == len(names),
        f"{max(names, key=names.count)} names two estimators. Leave one out, or in Python label each in a dict.",
    )
    return chosen


def _notes(link: Link, has_networks: bool) -> list[str]:
    """What a reader must know to take the figures at their worth."""
    grid, window, notes = link.grid, link.medium.window, []
    if link.interference_power:
        notes.append(
            f"The prefix of {grid.prefix} samples is shorter than the channel ({window.last:.4g}). The interference, "
            f"{10 * math.log10(link.interference_power):.1f} dB, comes on top of the noise, and the estimators are "
            "told of it."
        )
    resolved = len(grid.pilots) * grid.subcarriers / grid.used
    if window.last - window.first >= resolved:
        notes.append(
            f"The channel spans {window.taps} samples, and pilots this sparse resolve {resolved:.3g}. Evenly spaced, "
            "they make delays alias. Placed irregularly they do not, but they can still pin down only a sparse channel."
        )
    if count := link.medium.distinct:
        notes.append(
            f"The channel is a given set of responses ({count:,}). The intervals hold for that set, not for other "
            "channels, and lmmse knows its covariance."
        )
        if has_networks:
            notes.append(
                "Unless their weights came from other data, the networks were trained on the same responses with other "
                "noise, so their figures may be optimistic."
            )
    return notes
