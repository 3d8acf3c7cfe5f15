"""A certification on tensors: certify each frame through its channel, then attack the same smoothed receiver."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from fadeproof.attacks.model import Model
from fadeproof.attacks.view import KnownChannel
from fadeproof.channels.gain_bound import gain_bound
from fadeproof.core import progress
from fadeproof.core.errors import blaming, require
from fadeproof.core.power import energy, norm, to_db
from fadeproof.core.runs import sample_evenly
from fadeproof.core.seeds import Streams, seeded
from fadeproof.defenses.smoothing import Smoothed
from fadeproof.defenses.smoothing_attack import attack
from fadeproof.defenses.smoothing_noise import TUNING_FRAMES, affordable_sigma, typical_power
from fadeproof.defenses.smoothing_record import Certificates, record_of
from fadeproof.defenses.smoothing_screen import screens_for
from fadeproof.evaluation import records
from fadeproof.evaluation.adversary import Adversary, Means
from fadeproof.evaluation.casting import Link, cast
from fadeproof.evaluation.records import Record
from fadeproof.evaluation.scene import Scene
from fadeproof.evaluation.selfcheck import PROBE_FRAMES, RANDOM, checked_model
from fadeproof.evaluation.threats import THREATS
from fadeproof.evaluation.victim import Victim
from fadeproof.receivers.adapting import frames_for
from fadeproof.receivers.rule import Rule

_MIN_TUNING_FRAMES = 64
_NOISE_LIMITS_DB = (-80, 40)  # over the typical frame; weaker noise is lost in float32's rounding
_SCREENING_DRAWS, _MAX_SCREENED_SAMPLES = 1024, 2**14  # the draws are held at once
_CHUNK_SAMPLES = {"cpu": 2**13, "cuda": 2**19}


@dataclass(frozen=True)
class Settings:
    sigma: float | None  # None to choose it
    votes: int
    confidence: float
    attack: bool
    screen: bool
    effort: float
    count: int
    rule: Rule
    seed: int
    device: torch.device


@torch.inference_mode(False)  # a caller's inference mode would hide every gradient
def run_certification(link: Link, settings: Settings) -> tuple[Smoothed, Record, dict[str, list[Any]]]:
    """The smoothed receiver, the record of the run, and the columns of its table of frames."""
    progress.report("preparing", 0)
    receiver, frames, channel = link
    frames, seed = frames_for(receiver, frames), settings.seed
    with seeded(seed, "certify"):
        links, how = [(receiver, frames, channel)], (seed, settings.device, settings.rule)
        (victim,), sample, notes = cast(links, None, settings.count, TUNING_FRAMES, False, *how)
        smoothed, smoothing = _smoothed(victim, settings, notes)
        adversary, means = None, Means(effort=settings.effort, seed=seed)
        if settings.attack:
            adversary = Adversary(THREATS["worst-case"], victim, _model(victim, smoothed, notes), means)
        found = _certificates(victim, smoothed, adversary, seed)
    facts = records.clean_facts(victim, frames, sample.held_out) | {"channel": repr(channel), "smoothing": smoothing}
    return smoothed, *record_of(victim, found, facts, settings.attack, [*notes, *frames.origin.notes])


def _smoothed(victim: Victim, settings: Settings, notes: list[str]) -> tuple[Smoothed, Record]:
    sigma, judged, chosen_on = settings.sigma, victim.judged, None
    if sigma is None:
        chosen_on = "side" if len(victim.side) >= _MIN_TUNING_FRAMES else "judged"
        tuning = victim.side if chosen_on == "side" else sample_evenly(judged, TUNING_FRAMES, settings.seed)
        sigma = affordable_sigma(victim, tuning, settings.seed)
    if chosen_on == "judged":
        notes.append("With too few spare frames, σ was chosen on the judged ones. That can flatter only the accuracy.")
    smoothed = Smoothed(victim.receiver, sigma, votes=settings.votes, confidence=settings.confidence, rule=victim.rule)
    noise_db = float(to_db(torch.tensor(sigma).double().square() * 2 / typical_power(smoothed, judged)))
    require(
        _NOISE_LIMITS_DB[0] <= noise_db <= _NOISE_LIMITS_DB[1],
        f"--sigma {sigma:g} puts the noise at {noise_db:+.0f} dB against the typical frame, outside "
        "{} to {:+} dB. Leave it out to have it chosen.".format(*_NOISE_LIMITS_DB),
    )
    if settings.screen and judged.length <= _MAX_SCREENED_SAMPLES:
        noisy = _noisy(victim, smoothed, _SCREENING_DRAWS, settings.seed)
        smoothed = replace(smoothed, screens=screens_for(victim.receiver, victim.rule, noisy))
    return smoothed, {
        **{key: getattr(smoothed, key) for key in ("sigma", "votes", "confidence", "has_gain_control")},
        "noise_db": noise_db,
        "sigma_chosen_on": chosen_on,
        "screens": [{"by": screen.copy.description, "doubt": screen.doubt} for screen in smoothed.screens],
    }


def _model(victim: Victim, smoothed: Smoothed, notes: list[str]) -> Model:
    """The model as an adversary can run it, checked on noisy frames."""
    model, unusual = checked_model(
        victim.receiver, _noisy(victim, smoothed, PROBE_FRAMES, 0), "auto", victim.rule.rejects
    )
    notes += [note for note in unusual if note != RANDOM]  # as every smoothed receiver is
    return model


def _noisy(victim: Victim, smoothed: Smoothed, count: int, seed: int) -> Tensor:
    """So many noisy copies, spread over the judged frames."""
    frames = victim.judged.samples[torch.linspace(0, len(victim.judged) - 1, count).round().long()]
    noise = smoothed.noise(Streams.of(seed, "probe", torch.arange(count)), frames.shape[1])
    return (smoothed.levelled(frames) + noise).to(victim.device)


def _certificates(victim: Victim, smoothed: Smoothed, adversary: Adversary | None, seed: int) -> Certificates:
    """The frames meet the channels that an audit with this seed draws for them."""
    judged, device, parts = victim.judged, victim.device, []
    for rows in torch.arange(len(judged)).split(max(8, _CHUNK_SAMPLES[device.type] // judged.length)):
        progress.report("certifying", int(rows[0]) / len(judged))
        frames, labels, index = (part[rows].to(device) for part in (judged.samples, victim.labels, judged.index))
        scene = Scene(victim.receiver, frames, labels, energy(frames), victim.channel, Streams.of(seed, "scene", index))
        drawn = scene.drawn()
        with blaming(f"channel {victim.channel!r}", "its gain cannot be found", "Check that it is linear."):
            gain_db = 2 * to_db(gain_bound(drawn))
            require(gain_db.isfinite().all(), "it passes nothing, or gives NaN or infinity.")
        decisions, arrived_db = smoothed.certify(frames, scene.streams.fork("smoothing"))
        right = (decisions >= 0) & victim.rule.is_right(decisions.clamp(min=0), labels)
        attacked_db, taken_for = torch.full_like(gain_db, torch.inf), decisions.clone()
        if adversary and right.any():
            view = replace(adversary.view(scene), channel=KnownChannel(drawn))[right.nonzero()[:, 0]]
            sent, taken_for[right] = attack(smoothed, view, scene.streams[right].fork("judge"))
            attacked_db[right] = to_db(energy(sent) / view.reference_energy).where(norm(sent) > 0, torch.inf).double()
        parts.append((decisions, right, gain_db, arrived_db - gain_db, attacked_db, taken_for))
    return Certificates(*(torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)))
