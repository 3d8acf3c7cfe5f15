"""Threats: what the adversary knows."""

from dataclasses import dataclass

from fadeproof.attacks.view import Attack
from fadeproof.core.errors import look_up, require
from fadeproof.receivers.receiver import Receiver

# Each level of knowledge, strongest first, in the words of the report.
LEVELS = {
    "model": {
        "exact": "the model itself",
        "scores": "its scores for any input",
        "surrogate": "a surrogate",
        "nothing": "nothing",
    },
    "frame": {"exact": "every sample, as it will arrive", "overheard": "its own overheard copy", "nothing": "nothing"},
    "channel": {
        "exact": "the exact channel",
        "estimated": "an estimate from pilots",
        "statistics": "only its statistics",
        "nothing": "nothing",
    },
    "timing": {
        "aligned": "aligned in time, phase and frequency",
        "phase-unknown": "aligned in time, but not in carrier phase",
        "unknown": "not aligned in time, phase or frequency",
    },
}
MAX_DECISIONS = 10**6
USUAL_PILOT_SNR_DB, USUAL_DECISIONS = 10, 2048


@dataclass(frozen=True)
class Threat:
    """One cell of the knowledge table: a level from `LEVELS` for each of model, frame, channel and timing.

    `attacks` run unless others are asked for; by default the strongest for the cell. The last four fields matter
    only for an estimated channel or a surrogate, and where they are None the audit's own options fill them in.
    """

    name: str
    model: str = "exact"
    frame: str = "exact"
    channel: str = "exact"
    timing: str = "aligned"
    attacks: tuple[str | Attack, ...] = ()
    adversary: str = ""  # who this is, in a few plain words
    estimator: object = None
    pilot_snr_db: float | None = None
    surrogate: Receiver | None = None
    decisions: int | None = None  # of the victim, to train a surrogate on

    def __post_init__(self) -> None:
        for aspect, levels in LEVELS.items():
            level = look_up(f"level of {aspect} knowledge", getattr(self, aspect), {name: name for name in levels})
            object.__setattr__(self, aspect, level)
        object.__setattr__(self, "attacks", tuple(self.attacks) or self.strongest_attacks)
        require(
            self.decisions is None or 2 <= self.decisions <= MAX_DECISIONS,
            f"--decisions must lie from 2 to {MAX_DECISIONS:,}.",
        )
        require(abs(self.pilot_snr_db or 0) <= 100, f"--pilot-snr must lie within ±100 dB, not {self.pilot_snr_db}.")

    @property
    def strongest_attacks(self) -> tuple[str, ...]:
        if self.model == "nothing":
            return "noise", "shaped-noise", "tone"
        if self.frame == "nothing":
            return ("universal",)
        if self.channel == "statistics" or self.timing != "aligned":
            return ("pgd",)
        return ("query",) if self.model == "scores" else ("min-power",)

    @property
    def sees_the_truth(self) -> bool:
        """Whether a waveform that works on this adversary's view is sure to work."""
        knows_the_link = (self.frame, self.channel, self.timing) == ("exact", "exact", "aligned")
        return knows_the_link and self.model in ("exact", "scores")

    @property
    def learns(self) -> bool:
        """Whether it needs side frames."""
        is_universal = self.frame == "nothing" and self.model != "nothing"
        return is_universal or (self.model == "surrogate" and self.surrogate is None)


THREATS = {
    threat.name: threat
    for threat in (
        Threat("worst-case", adversary="knows everything"),
        Threat("query", model="scores", adversary="can only ask the model for its scores"),
        Threat("estimated-channel", channel="estimated", adversary="must estimate the channel"),
        Threat(
            "surrogate",
            model="surrogate",
            channel="estimated",
            adversary="must imitate the model and estimate the channel",
        ),
        Threat(
            "unknown-phase", channel="estimated", timing="phase-unknown", adversary="cannot match the carrier phase"
        ),
        Threat("unknown-channel", channel="statistics", adversary="does not know the channel"),
        Threat("blind", channel="nothing", adversary="ignores the channel"),
        Threat("universal", "exact", "nothing", "statistics", "unknown", adversary="sends one waveform for all frames"),
        Threat("jammer", "nothing", "nothing", "nothing", "unknown", adversary="sends only noise or a tone"),
    )
}
DEFAULT_THREATS = ("worst-case", "estimated-channel", "surrogate", "unknown-channel", "universal", "jammer")
