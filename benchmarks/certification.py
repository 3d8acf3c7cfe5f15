"""Certifying beside ART's randomised smoothing: python benchmarks/certification.py DATA [--frames N] [--votes N]

Both get the same frames, network, σ, confidence and numbers of draws. Our time is the whole of `fp.certify` without
its attack. ART's is `certify` alone, at its best batch size. `--agreement` checks our votes against the model.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing
from scipy import stats

import fadeproof as fp
from fadeproof.core.seeds import Streams
from fadeproof.defenses.smoothing import SELECTION_VOTES
from fadeproof.defenses.smoothing_screen import screened_votes

from models import parser_for, radioml, trained
from timing import hardware, side_by_side

SIGMA, ALPHA = 0.2, 0.001


class Scaled(torch.nn.Module):
    """The receiver on real (B, 2, N): its gain control, then its network."""

    def __init__(self, receiver):
        super().__init__()
        self.receiver, self.network = receiver, receiver.module.eval().requires_grad_(False)

    def forward(self, rails):
        return self.network(self.receiver.inputs(torch.complex(rails[:, 0], rails[:, 1])))


class Art(PyTorchRandomizedSmoothing):
    def _lower_confidence_bound(self, hits, draws):
        """The same bound, which ART takes from statsmodels."""
        return stats.beta.ppf(self.alpha, hits, draws - hits + 1)


def art_certifier(smoothed, frames, device):
    """A function that gives ART's certified PSRs in dB."""
    rails = torch.view_as_real(smoothed.levelled(frames.samples)).mT.contiguous().cpu().numpy()
    options = {"sample_size": SELECTION_VOTES, "scale": SIGMA, "alpha": ALPHA, "preprocessing": None}
    network, classes = Scaled(smoothed.receiver), len(smoothed.receiver.classes)
    art = Art(network, None, rails.shape[1:], classes, device_type="cpu" if device == "cpu" else "gpu", **options)
    tries = side_by_side({size: partial(art.certify, rails[:1], 1024, size) for size in (32, 128, 256, 1024)}, rounds=2)
    size = min(tries, key=lambda size: tries[size][0])

    def certify():
        radius = art.certify(rails, smoothed.votes, size)[1]
        with np.errstate(divide="ignore"):
            return 20 * np.log10(np.sin(2 * np.arcsin(radius / (2 * frames.length**0.5))))

    return certify


def differing_votes(smoothed, frames, device):
    count, cast = 0, partial(screened_votes, smoothed.receiver, smoothed.rule)
    for index, frame in zip(frames.index, smoothed.levelled(frames.samples).to(device), strict=True):
        streams = Streams.of(0, "agreement", index[None].to(device)).repeat(smoothed.votes)
        noisy = frame + smoothed.noise(streams, frames.length)
        count += int((cast(smoothed.screens, noisy) != cast((), noisy)).sum())
    return count


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--frames", type=int, default=128)
    parser.add_argument("--votes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--agreement", action="store_true")
    given = parser.parse_args()
    print(f"{given.frames} frames, {SELECTION_VOTES} + {given.votes:,} draws each; {hardware()}")
    for arch in given.arch:
        source, options = radioml(given.data), {"sigma": SIGMA, "confidence": 1 - ALPHA, "device": given.device}
        ours = partial(fp.certify, trained(given.data, arch), source, channel="none", attack=False, **options)
        first = ours(count=given.frames, votes=11)  # names the frames, and warms both sides up
        frames, smoothed = source.at(torch.tensor(first.frames["index"])), replace(first.smoothed, votes=given.votes)
        contenders = {"ours": partial(ours, count=given.frames, votes=given.votes)}
        timed = side_by_side(contenders | {"ART": art_certifier(smoothed, frames, given.device)}, given.rounds)
        (seconds, result), (art_seconds, art_db) = timed.values()
        ours_db = np.nan_to_num(np.array(result.frames["certified_db"], float), nan=-np.inf)
        print(
            f"{arch}: {seconds:.2f} s; ART takes {art_seconds / seconds:.2f}x that. "
            f"Median certificate {np.median(ours_db):.2f} dB; ART's {np.median(art_db):.2f} dB."
        )
        if given.agreement:
            differing = differing_votes(smoothed, frames, given.device)
            print(f"  {differing} of {len(frames) * given.votes:,} votes differ from the untouched model's.")


if __name__ == "__main__":
    main()
