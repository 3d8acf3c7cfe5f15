"""`certify`: for each frame, a power below which no waveform changes the smoothed receiver's decision."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fadeproof.api.placing import device_for
from fadeproof.api.verbs import Result, require_effort, require_subject, stamped
from fadeproof.channels import as_channel
from fadeproof.core.errors import look_up
from fadeproof.core.frames import Frames
from fadeproof.defenses.smoothing import Smoothed, require_settings
from fadeproof.defenses.smoothing_run import Settings, run_certification
from fadeproof.receivers.receiver import Receiver
from fadeproof.receivers.rule import Rule
from fadeproof.report import certify_tables
from fadeproof.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Certification(Result):
    """The result of `certify`. `smoothed` is the receiver that the certificates speak of."""

    smoothed: Smoothed

    def __repr__(self) -> str:
        return certify_tables.summary(self.record)

    def curve(self, name: str) -> dict[str, Any]:
        """The record of the "certified" or the "attacked" curve."""
        return look_up("curve", name, {curve["name"]: curve for curve in self.record["curves"]})

    def table(self) -> Table:
        """The certified and the attacked power at which half, and a tenth, of the frames are lost."""
        return certify_tables.headlines(self.record)

    def plot(self) -> "Figure":
        """Certified and attacked accuracy against power, with 95% bands."""
        from fadeproof.report.certify_page import bracket

        return bracket(self.record)

    def save(self, folder: str | Path) -> None:
        """Write report.html, results.json, results.csv, frames.csv and figures/ into `folder`."""
        from fadeproof.report.certify_page import write_certification

        with self._publishing(folder) as scratch:
            write_certification(scratch, self.record)


def certify(
    receiver: Receiver,
    frames: Frames,
    *,
    channel: object = "multipath",
    sigma: float | None = None,
    votes: int = 1000,
    confidence: float = 0.999,
    attack: bool = True,
    screen: bool = True,
    effort: float = 1,
    rule: Rule | None = None,
    count: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Certification:
    """Smooth the receiver with noise, certify `count` of the frames (by default all), and attack the same receiver.

    `sigma` is on each of I and Q, for a frame at unit power, or in the data's units under the scale "none". By default
    it is the most that costs five points of accuracy. Without `screen`, no faster copy of the model casts any vote.
    docs/certification.md explains the rest.
    """
    require_subject("certify", receiver, frames, count, rule)
    require_settings(sigma, votes, confidence)
    require_effort(effort)
    sigma, where = None if sigma is None else float(sigma), device_for(device, [(receiver, frames)])
    how = sigma, votes, confidence, attack, screen, effort
    settings = Settings(*how, count or len(frames), rule or Rule(), seed, where)
    smoothed, record, columns = run_certification((receiver, frames, as_channel(channel)), settings)
    options = {"model": receiver.name, "data": frames.name, "channel": record["channel"], "sigma": smoothed.sigma}
    options |= {"votes": votes, "confidence": confidence, "attack": attack, "screen": screen, "effort": effort}
    options |= {"count": count, "rule": record["rule"]}
    return Certification(stamped("certify", record, seed, where, options), columns, smoothed)
