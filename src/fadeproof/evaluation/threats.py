"""Threats: what the adversary knows. A threat turns the scene into a view."""

from dataclasses import dataclass

import torch

from fadeproof.attacks.model import Model
from fadeproof.attacks.view import KnownChannel, Side, View
from fadeproof.channels import Drawn, Gains
from fadeproof.core.errors import look_up
from fadeproof.core.seeds import Streams
from fadeproof.evaluation.scene import MISALIGNMENTS, Scene

# Each level of knowledge, strongest first, in the words of the report.
LEVELS = {
    "model": {"exact": "the model itself", "nothing": "nothing"},
    "frame": {"exact": "every sample, as it will arrive", "nothing": "nothing"},
    "channel": {"exact": "the exact channel", "statistics": "only its statistics", "nothing": "nothing"},
    "timing": {
        "aligned": "aligned in time, phase and frequency",
        "phase-unknown": "aligned in time, but not in carrier phase",
        "unknown": "not aligned in time, phase or frequency",
    },
}


@dataclass(frozen=True)
class Threat:
    """One cell of the knowledge table, with the attacks that it runs unless others are asked for."""

    name: str
    model: str = "exact"
    frame: str = "exact"
    channel: str = "exact"
    timing: str = "aligned"
    attacks: tuple[str, ...] = ("min-power",)
    adversary: str = ""  # who this is, in a few plain words

    def __post_init__(self) -> None:
        for aspect, levels in LEVELS.items():
            level = look_up(f"level of {aspect} knowledge", getattr(self, aspect), {name: name for name in levels})
            object.__setattr__(self, aspect, level)

    @property
    def knows_everything(self) -> bool:
        return (self.model, self.frame, self.channel, self.timing) == ("exact", "exact", "exact", "aligned")

    def assumptions(self) -> dict[str, str]:
        return {aspect: levels[getattr(self, aspect)] for aspect, levels in LEVELS.items()}

    def view(self, scene: Scene, model: Model, side: Side, effort: float) -> View:
        """What this adversary sees of the scene."""
        knows_frame = self.frame == "exact"
        return View(
            known_model=model if self.model == "exact" else None,
            known_frames=scene.frames.clone() if knows_frame else None,
            known_labels=scene.labels.clone() if knows_frame else None,
            channel=self._known_channel(scene),
            side=side,
            streams=scene.streams.fork("adversary"),
            is_exact=self.knows_everything and not model.is_random,
            effort=effort,
        )

    def _known_channel(self, scene: Scene) -> KnownChannel:
        channel, (count, samples) = scene.channel, scene.frames.shape
        # Even an adversary that knows nothing of the fading knows how far away the receiver is.
        typical = torch.full((count, 1), channel.typical_gain(samples) ** 0.5 + 0j, device=scene.frames.device)
        best_guess = scene.drawn() if self.channel == "exact" else Gains(typical, samples)
        if self.channel != "statistics" and self.timing == "aligned":
            return KnownChannel(best_guess)
        knows_statistics, misalignment = self.channel == "statistics", MISALIGNMENTS[self.timing]

        def doubt(guess: Drawn, streams: Streams) -> Drawn:
            fading = channel.draw(streams.fork("fading"), samples) if knows_statistics else guess
            return misalignment.draw(streams.fork("timing"), samples).then(fading)

        return KnownChannel(best_guess, doubt)


THREATS = {
    threat.name: threat
    for threat in (
        Threat("worst-case", adversary="knows everything"),
        Threat("unknown-channel", channel="statistics", attacks=("pgd",), adversary="does not know the channel"),
        Threat(
            "jammer",
            model="nothing",
            frame="nothing",
            channel="nothing",
            timing="unknown",
            attacks=("noise", "shaped-noise", "tone"),
            adversary="sends only noise or a tone",
        ),
    )
}
DEFAULT_THREATS = ("worst-case", "unknown-channel", "jammer")
