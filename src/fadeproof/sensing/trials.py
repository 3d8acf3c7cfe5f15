"""Each adversary of a sensor, as a threat and an attack, and the audit that measures them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fadeproof.api.audit import audit
from fadeproof.api.verbs import several
from fadeproof.attacks.baselines import mrpp
from fadeproof.attacks.view import Attack
from fadeproof.core.errors import look_up, require
from fadeproof.evaluation.threats import THREATS, Threat
from fadeproof.receivers.receiver import Receiver
from fadeproof.sensing.attacks import cancel, gated, iterated, mrpp_least
from fadeproof.sensing.site import JUDGED, NOISE, SIGNAL, Site

PER_BUDGET = ("success", "success_low", "success_high")
CROSSING = ("db_at_half", "bound", "db_at_half_low", "db_at_half_high")


def _named(name: str, attack: Attack, does: str, model: str = "surrogate", frame: str = "exact") -> Threat:
    return Threat(name, model, frame, attacks=(attack,), adversary=does)


ADVERSARIES = {
    threat.name: threat
    for threat in (
        THREATS["worst-case"],
        _named("cancel", cancel, "has no model, and cancels the frame", model="nothing"),
        _named("iterated", gated(iterated), "takes 30 steps on a surrogate"),
        _named("mrpp-white-box", mrpp_least, "takes one step on the sensor itself, with the least power", "exact"),
        _named("mrpp-full", gated(mrpp), "takes one step on a surrogate, with the whole budget"),
        _named("mrpp-least", gated(mrpp_least), "takes one step on a surrogate, with the least power"),
        _named("overheard-full", gated(mrpp), "mrpp-full, from its own copy of the frame", frame="overheard"),
        _named("overheard-least", gated(mrpp_least), "mrpp-least, from its own copy of the frame", frame="overheard"),
    )
}


def chosen(names: str | Sequence[str] | None) -> list[str]:
    """These names of adversaries as `ADVERSARIES` spells them; by default all."""
    found = [look_up("adversary", str(name), ADVERSARIES).name for name in several(names) or ADVERSARIES]
    return list(dict.fromkeys(found))


def learns(name: str) -> bool:
    return ADVERSARIES[name].model == "surrogate"


@dataclass(frozen=True)
class Bench:
    """A sensor on its site, and the `count` frames that it is judged on, half of which hold a signal."""

    sensor: Receiver
    site: Site
    count: int
    seed: int
    device: torch.device

    def measure(
        self,
        names: Sequence[str],
        pnr_db: Iterable[float],
        loss_db: float,
        surrogate: Receiver | None = None,
        heard_loss_db: float = 0,
    ) -> dict[str, Any]:
        """The `curves` of these adversaries by name, and how many `signals` there were and were `detected`.

        They have a path loss of `loss_db` to the sensor, and of `heard_loss_db` from the emitter.
        """
        # The worst case counts every waveform that was tried, and against an energy detector none beats cancelling.
        threats = [ADVERSARIES[name] for name in dict.fromkeys([*names, *["cancel"] * ("worst-case" in names)])]
        is_heard = any(map(learns, names))
        result = audit(
            self.sensor,
            self.site.heard(self.count, self.seed, JUDGED),
            overheard=self.site.heard(self.count, self.seed, JUDGED, heard_loss_db) if is_heard else None,
            surrogate=surrogate if is_heard else None,
            channel=self.site.channel(loss_db),
            threats=threats,
            pnr_db=pnr_db,
            target=NOISE,
            attacked_classes=[SIGNAL],
            seed=self.seed,
            device=self.device,
        )
        require(
            result.record["attacked_frames"],
            f"{self.sensor.name}: it detects none of the signals even with no adversary, so there is nothing to hide. "
            "Check the order of its classes, and the site's snr_db and noise_power.",
        )
        curves = {name: result.curve(name) for name in names}
        if "worst-case" in names:  # its median is exact, and another's crossing, being interpolated, may lie below it
            lowest = min(curves["worst-case"], *result.record["curves"], key=lambda curve: curve["db_at_half"])
            curves["worst-case"] |= {key: lowest[key] for key in CROSSING}
        return {"curves": curves, "signals": self.count // 2, "detected": result.record["attacked_frames"]}
