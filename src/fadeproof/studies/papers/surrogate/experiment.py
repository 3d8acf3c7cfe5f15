"""The paper's topologies, and everything that one training seed measures on them."""

from dataclasses import dataclass
from typing import Any

import torch

from fadeproof.sensing.sensors import EPOCHS, TRAINING_FRAMES, energy_detector, false_alarm_rate, imitate, train_sensor
from fadeproof.sensing.site import Site
from fadeproof.sensing.trials import Bench

AMPLITUDE_EXPONENT = 2.7  # the paper writes path loss on the amplitude, so power falls twice as fast

# Distances to the emitter and to the sensor, which are 1 apart.
PLACES = {
    "A1": (0.5, 0.5),
    "A2": (0.5, 1),
    "A3": (0.5, 1.25**0.5),
    "A4": (0.5, 1.5),
    "A5": (1, 0.5),
    "A6": (1.25**0.5, 0.5),
    "A7": (1.5, 0.5),
}
PNR_DB = list(range(-40, 31, 2))
BEYOND_PNR_DB = list(range(-20, 11, 5))
DEPTHS = (2, 3)
POWER_RULES = ("mrpp-full", "mrpp-least", "overheard-full", "overheard-least")


@dataclass(frozen=True)
class Reading:
    """What the paper leaves open: the sensor's SNR, and whether shadowing changes from frame to frame."""

    snr_db: float
    shadowing_db: float

    def __str__(self) -> str:
        return f"SNR {self.snr_db:g} dB, {f'{self.shadowing_db:g} dB' if self.shadowing_db else 'no'} shadowing"


@dataclass(frozen=True)
class Size:
    seeds: int = 6
    frames: int = 2000
    training_frames: int = TRAINING_FRAMES
    epochs: int = EPOCHS
    readings: tuple[Reading, ...] = (Reading(10, 8), Reading(10, 0), Reading(5, 0))


FULL = Size(seeds=20, frames=20_000, training_frames=2**17, epochs=20)  # the paper gives no size


def measure(reading: Reading, frames: int, training_frames: int, epochs: int, seed: int, device: str) -> dict[str, Any]:
    """Success by the name of each curve, against `PNR_DB` in `curves` and `BEYOND_PNR_DB` in `beyond`."""
    site = Site(snr_db=reading.snr_db, shadowing_db=reading.shadowing_db, exponent=2 * AMPLITUDE_EXPONENT)
    where = torch.device(device)
    cnn = train_sensor(site, frames=training_frames, epochs=epochs, seed=seed, device=where)
    false_alarm = false_alarm_rate(cnn, site, seed, where)
    sensors, surrogates, detection = {"cnn": cnn, "energy": energy_detector(site, false_alarm)}, {}, {}

    def run(place: str, names: list[str], pnr_db: list[int], sensor: str = "cnn", depth: int = 1) -> dict[str, Any]:
        heard_db, loss_db = (site.loss_db((0, 0), (distance, 0)) for distance in PLACES[place])
        if (key := (sensor, heard_db, depth)) not in surrogates:
            surrogates[key] = imitate(sensors[sensor], site, heard_db, training_frames, seed, where, epochs, depth)
        bench = Bench(sensors[sensor], site, frames, seed, where)
        found = bench.measure(names, pnr_db, loss_db, surrogates[key], heard_db)
        detection[sensor] = found["detected"] / found["signals"]
        variant = " energy" * (sensor == "energy") + f" depth {depth}" * (depth > 1)
        return {f"{place} {name}{variant}": found["curves"][name]["success"] for name in names}

    curves = run("A1", ["mrpp-white-box", *POWER_RULES], PNR_DB) | run("A5", list(POWER_RULES), PNR_DB)
    for place in ("A2", "A3", "A4", "A6", "A7"):
        curves |= run(place, ["mrpp-full"], PNR_DB)
    for depth in DEPTHS:
        curves |= run("A1", ["mrpp-full"], PNR_DB, depth=depth)
    curves |= run("A1", ["mrpp-full"], PNR_DB, "energy")
    beyond = run("A1", ["iterated", "cancel"], BEYOND_PNR_DB) | run("A7", ["iterated"], BEYOND_PNR_DB)
    beyond |= run("A1", ["iterated", "cancel"], BEYOND_PNR_DB, "energy")
    return {"curves": curves, "beyond": beyond, "detection": detection, "false_alarm": false_alarm}
