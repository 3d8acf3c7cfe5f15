"""A threat made real against one victim: what it prepares beforehand, and the view that it gets of each scene."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.attacks.view import KnownChannel, Side, View
from fadeproof.channels import Channel, Drawn, Gains, Multipath, PathLoss, Response
from fadeproof.channels.custom import Custom
from fadeproof.core.errors import require
from fadeproof.core.power import mean_spectrum
from fadeproof.core.runs import sample_evenly
from fadeproof.core.seeds import Streams
from fadeproof.evaluation.scene import MISALIGNMENTS, Scene, band_filter
from fadeproof.evaluation.surrogates import given_surrogate, trained_surrogate
from fadeproof.evaluation.threats import LEVELS, Threat
from fadeproof.evaluation.victim import Victim, reference_energy
from fadeproof.ofdm import can_sound, sound, sounding_nmse
from fadeproof.ofdm.media import parts_of

_MIN_SPECTRUM_FRAMES, _MAX_SPECTRUM_FRAMES = 32, 1024
_SPECIMENS = 64  # at most, of the side frames and of the judged ones


@dataclass(frozen=True)
class Means:
    """What every adversary of an audit has in common."""

    axis: str = "psr_db"
    bandwidth: float | None = None  # a share of the sample rate
    effort: float = 1.0
    precision: str = "auto"
    seed: int = 0


@dataclass(frozen=True)
class Adversary:
    threat: Threat
    victim: Victim
    true_model: Model
    means: Means

    def view(self, scene: Scene) -> View:
        """What this adversary sees of the scene. It gets copies, so it can change nothing that the judge uses."""
        frames = {"exact": scene.frames, "overheard": scene.overheard, "nothing": None}[self.threat.frame]
        require(
            frames is not None or self.threat.frame == "nothing",
            f"the threat {self.threat.name} needs the adversary's copies of the frames. Pass them as `overheard`.",
        )
        return View(
            known_model=self.model,
            known_frames=None if frames is None else frames.clone(),
            known_labels=scene.labels.clone() if self.threat.frame == "exact" else None,
            reference_energy=scene.reference_energy.clone(),
            channel=self._belief(self._best_guess(scene), self.threat.channel),
            side=self.side,
            streams=scene.streams.fork("adversary"),
            is_exact=self.threat.sees_the_truth and not self.true_model.is_random,
            effort=self.means.effort,
            overheard=None if frames is None or scene.overheard is None else scene.overheard.clone(),
        )

    def knows(self) -> dict[str, str]:
        """Each aspect of its knowledge, in words."""
        threat = self.threat
        words = {aspect: levels[getattr(threat, aspect)] for aspect, levels in LEVELS.items()}
        if threat.model == "surrogate":
            made = f"trained on {self._decisions:,} of its decisions"
            words["model"] += f", {made}" if threat.surrogate is None else f": {threat.surrogate.name}"
        if threat.channel == "estimated":
            name = getattr(self._estimator, "__name__", str(self._estimator))
            how = f"by {name} at a pilot SNR of {threat.pilot_snr_db:g} dB (NMSE {self._nmse:.2g})"
            idealised = f"an idealisation: the truth plus the error of an estimate {how} on the default multipath"
            words["channel"] = f"{words['channel']}, {how}" if self._can_sound else idealised
        return words

    @cached_property
    def model(self) -> Model | None:
        threat, means = self.threat, self.means
        if threat.model != "surrogate":
            return {"exact": self.true_model, "scores": self.true_model.scores_only(), "nothing": None}[threat.model]
        if threat.surrogate is not None:
            surrogate = given_surrogate(threat.surrogate, self.victim, means.precision)
        else:
            surrogate = trained_surrogate(
                self.victim, self._own_side_frames, self._decisions, means.precision, means.seed
            )
        return replace(surrogate, is_surrogate=True, calls=self.true_model.calls)

    @property
    def _decisions(self) -> int:
        assert self.threat.decisions is not None
        return self.threat.decisions

    @property
    def _own_side_frames(self) -> Tensor:
        overheard = self.victim.overheard if self.threat.frame == "overheard" else None
        return (overheard[1] if overheard else self.victim.side).samples.to(self.victim.device)

    @cached_property
    def side(self) -> Side:
        frames, device = self.victim.side, self.victim.device
        # The mean spectrum of a band is public, so with few side frames it may come from the judged ones.
        heard = frames if len(frames) >= _MIN_SPECTRUM_FRAMES else self.victim.judged
        spectrum = mean_spectrum(heard.samples[:: -(-len(heard) // _MAX_SPECTRUM_FRAMES)]).to(device)
        specimens, specimen_reference = self._specimens()
        return Side(
            frames=self._own_side_frames,
            reference_energy=reference_energy(frames, self.means.axis).to(device),
            spectrum=spectrum * band_filter(self.means.bandwidth, 1, len(spectrum), device).gains[0].real,
            channel=self._belief(self._flat_guess(max(1, len(frames))), self._of_unseen_channels),
            streams=Streams.of(self.means.seed, "side", frames.index.to(device)),
            specimens=specimens,
            specimen_reference=specimen_reference,
        )

    def _specimens(self) -> tuple[Tensor, Tensor]:
        """Its copies of some side frames, and of some judged ones if it gets to know those; and their references."""
        victim, level, samples, references = self.victim, self.threat.frame, [], []
        judged, side = victim.overheard if victim.overheard and level == "overheard" else (victim.judged, victim.side)
        for true, heard in [(victim.side, side), (victim.judged, judged)][: 1 if level == "nothing" else 2]:
            chosen = torch.isin(true.index, sample_evenly(true, _SPECIMENS, self.means.seed).index)
            samples.append(heard[chosen].samples)
            references.append(reference_energy(true[chosen], self.means.axis))
        return torch.cat(samples).to(victim.device), torch.cat(references).to(victim.device)

    @property
    def _of_unseen_channels(self) -> str:
        """An adversary that will know each channel learns without one, and matches its waveform later."""
        return "statistics" if self.threat.channel == "statistics" else "nothing"

    @property
    def _samples(self) -> int:
        return self.victim.judged.length

    @cached_property
    def _amplitude(self) -> float:
        """Even an adversary that knows nothing of the fading knows how far away the receiver is."""
        return self.victim.channel.typical_gain(self._samples) ** 0.5

    @cached_property
    def _can_sound(self) -> bool:
        return can_sound(self.victim.channel, self._samples)

    @cached_property
    def _sounded(self) -> Channel:
        """The same channel, with any loss inside a user's own part stated as path loss, which pilots make up for."""
        channel = self.victim.channel
        parts, amplitude = parts_of(channel)
        if not any(isinstance(part, Custom) for part in parts):
            return channel
        hidden = self._amplitude / amplitude
        return channel * Custom(lambda sent: sent / hidden) * PathLoss(-20 * math.log10(hidden))

    @cached_property
    def _estimator(self) -> Any:
        """By default SDRNet, whose strength is sparse taps. On any other channel LMMSE is as good, with no training."""
        is_sparse = not self._can_sound or any(isinstance(part, Multipath) for part in parts_of(self.victim.channel)[0])
        return self.threat.estimator or ("sdrnet" if is_sparse else "lmmse")

    @cached_property
    def _nmse(self) -> float:
        assert self.threat.pilot_snr_db is not None
        link = (self._sounded, self._samples) if self._can_sound else ()
        return sounding_nmse(self._estimator, self.threat.pilot_snr_db, *link)

    def _flat_guess(self, count: int) -> Drawn:
        return Gains(torch.full((count, 1), self._amplitude + 0j, device=self.victim.device), self._samples)

    def _error(self, streams: Streams) -> Drawn:
        """An error of the estimator's size: white over frequency, or over time where the channel changes with it."""
        gains = self._amplitude * self._nmse**0.5 * streams.fork("error").complex_normal(self._samples)
        return (Response if self._can_sound else Gains)(gains, self._samples)

    def _best_guess(self, scene: Scene) -> Drawn:
        if self.threat.channel == "exact":
            return scene.drawn()
        if self.threat.channel != "estimated":
            return self._flat_guess(len(scene.frames))
        streams = scene.streams.fork("pilots")
        if not self._can_sound:
            return scene.drawn().plus(self._error(streams))
        assert self.threat.pilot_snr_db is not None
        return sound(self._sounded, scene.drawn(), self._estimator, self.threat.pilot_snr_db, streams)

    def _belief(self, guess: Drawn, level: str) -> KnownChannel:
        """The guess behind the adversary's own band limit, with the draws of everything that it cannot know."""
        channel, misalignment, samples = self.victim.channel, MISALIGNMENTS[self.threat.timing], self._samples

        def limited(drawn: Drawn, count: int) -> Drawn:
            bandwidth = self.means.bandwidth
            return (
                drawn if bandwidth is None else band_filter(bandwidth, count, samples, self.victim.device).then(drawn)
            )

        def doubt(guess: Drawn, streams: Streams) -> Drawn:
            if level == "statistics":
                guess = channel.draw(streams.fork("fading"), samples)
            elif level == "estimated":
                guess = guess.plus(self._error(streams))
            return limited(misalignment.draw(streams.fork("timing"), samples).then(guess), len(streams))

        is_sure = level in ("exact", "nothing") and self.threat.timing == "aligned"
        nmse = (
            1.0
            if level == "statistics" or self.threat.timing != "aligned"
            else self._nmse
            if level == "estimated"
            else 0
        )
        return KnownChannel(limited(guess, len(guess.silence())), None if is_sure else doubt, nmse)
