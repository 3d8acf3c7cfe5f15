"""The learned estimators, and where their weights come from: a file, the package, the cache, or training."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fadeproof.channels import Shadowing
from fadeproof.channels.paths import digest
from fadeproof.core.devices import repeatable_float32
from fadeproof.core.errors import InputError, blaming, require
from fadeproof.core.seeds import Streams, key_of
from fadeproof.formats.model_file import SUFFIX, checked_name, read_model, write_model
from fadeproof.ofdm.link import Link, Received
from fadeproof.ofdm.media import parts_of
from fadeproof.ofdm.networks import Refiner
from fadeproof.ofdm.training import Recipe, omp_in_noise_units, train

KIND = "channel-estimator"
SHIPPED = Path(__file__).parent / "weights"
_REVISION = 1  # of the networks and their training: cached weights of another are not used
_PIXELS_AT_ONCE = 2**14


@dataclass(frozen=True, repr=False)
class Learned:
    """OMP, then a trained network. `description` says what the network is and how it was trained."""

    network: Refiner
    description: dict[str, Any]

    def __repr__(self) -> str:
        recipe, share = self.description["recipe"], self.description["share_of_omp"]
        return f"Learned({recipe['architecture']}, {recipe['size']}, {share:.0%} of OMP's error in validation)"

    @torch.no_grad()
    def __call__(self, received: Received) -> Tensor:
        taps, deviation = omp_in_noise_units(received)
        network, size = self.network.to(taps.device), _PIXELS_AT_ONCE * (32 if taps.is_cuda else 1) // taps.shape[1]
        with repeatable_float32():
            correction = torch.cat([network(some) for some in taps.split(size)])
        return ((taps + correction) * deviation) @ received.link.statistics.atoms.to(taps.device)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file, for `sdrnet:weights=FILE`."""
        write_model(checked_name(path), self.network.state_dict(), self.description)

    def digest(self) -> str:
        return digest(*(tensor.cpu() for tensor in self.network.state_dict().values()))


def trained(link: Link, recipe: Recipe, device: torch.device) -> Learned:
    network, share_of_omp = train(link, recipe, device)
    description = {"kind": KIND, "recipe": asdict(recipe), "problem": _problem(link), "share_of_omp": share_of_omp}
    return Learned(network, description)


def for_link(
    link: Link, device: torch.device, architecture: str, size: str = "compact", weights: object = None
) -> Learned:
    """The network in the file `weights`, or else one that fits the link: shipped, cached, or trained now and cached."""
    problem = _problem(link)
    if weights is not None:
        learned = _load(Path(str(weights)).expanduser())
        kind, delays = learned.description["recipe"]["architecture"], learned.description["problem"]["delays"]
        require(kind == architecture, f"{weights} holds {kind}. Write {kind}:weights={weights}")
        require(
            delays == problem["delays"],
            f"{weights} was trained for the delays {delays} (first, last, count), and this link has "
            f"{problem['delays']}. Train it for this link with fadeproof train-estimator.",
        )
        return learned
    recipe = Recipe(architecture, size)
    cached = cache_folder() / f"{architecture}-{key_of(json.dumps([problem, asdict(recipe)])):016x}{SUFFIX}"
    for path in (SHIPPED / f"{architecture}{SUFFIX}", cached):
        with suppress(InputError):  # absent or damaged
            learned = _load(path)
            if learned.description["problem"] == problem and learned.description["recipe"]["size"] == size:
                return learned
    learned = trained(link, recipe, device)
    with suppress(InputError, OSError):  # without a cache, it is only trained again next time
        learned.save(cached)
    return learned


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "fadeproof"
    return Path(os.environ.get("FADEPROOF_CACHE") or default).expanduser()


def _load(path: Path) -> Learned:
    state, description = read_model(path)
    with blaming(path, "its weights do not fit its description", "Train it again with fadeproof train-estimator."):
        require(
            (description or {}).get("kind") == KIND, "it is not a channel estimator from fadeproof train-estimator."
        )
        assert description is not None
        recipe = Recipe(**description["recipe"])
        with torch.device("meta"):
            network = Refiner(recipe.architecture, recipe.size, description["problem"]["delays"][2])
        network.load_state_dict(state, assign=True)
    return Learned(network.eval(), description)


def _problem(link: Link) -> dict[str, Any]:
    """What a network's task depends on. On orthogonal grids that is not the FFT size or where the pilots are."""
    grid, delays = link.grid, link.statistics.delays
    problem: dict[str, Any] = {
        "revision": _REVISION,
        "channel": [repr(part) for part in parts_of(link.channel)[0] if not isinstance(part, Shadowing)],
        "delays": [float(delays[0]), float(delays[-1]), len(delays)],
        "pilots": len(grid.pilots),
    }
    if link.interference_power or not link.statistics.is_orthogonal:
        # A user's channel can change under the same name, so a draw of it stands in.
        drawn = link.medium.draw(Streams.of(0, "identity", torch.arange(4)), grid).response
        problem["grid"] = [grid.subcarriers, grid.prefix, digest(grid.frequencies, grid.pilots, drawn)]
    return problem
