"""The metrics of a curve beyond success and accuracy, each a list with one value a budget."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import special
from torch import Tensor

from fadeproof.core.frames import Frames
from fadeproof.core.power import energy, from_db, to_db
from fadeproof.evaluation.crossings import finite

FALSE_ALARM_RATE = 0.01
METRICS = (
    *("mr", "acac", "actc", "l2", "psr_sent_db", "psr_arrived_db", "pnr_sent_db", "pnr_arrived_db"),
    *("peak_to_average_db", "detected"),
)


def detection_probability(pnr: Tensor, samples: int) -> Tensor:
    """How often an energy detector notices a waveform of this linear PNR over `samples` samples of noise.

    It knows the noise power and has the wanted signal removed, so its statistic is non-central χ² with 2N degrees
    of freedom and non-centrality 2N·PNR (Urkowitz, 1967).
    """
    threshold, grid_db = special.chdtri(2 * samples, FALSE_ALARM_RATE), np.linspace(-70, 30, 2001)
    on_grid = 1 - special.chndtr(threshold, 2 * samples, 2 * samples * 10 ** (grid_db / 10))
    return torch.from_numpy(np.interp(to_db(pnr).clamp(min=-70).numpy(), grid_db, on_grid))


class Meter:
    """Measures the rows of one audit, over the attacked `frames`."""

    def __init__(self, frames: Frames, samples: Tensor, reference_energy: Tensor) -> None:
        self.length, self.reference, self.signal = frames.length, reference_energy.double(), energy(samples).double()
        knows_noise = frames.noise_power is not None or frames.snr_db is not None
        self.noise = frames.noise_floor().double() * frames.length if knows_noise else self.signal * torch.nan

    def metrics(self, measure: Callable[[str], Tensor]) -> dict[str, list[float | None]]:
        """`measure(name)` gives the verdicts (budgets, frames). A metric that has no frames or no noise power is None.

        Confidences are means over the fooled frames, and the rest over the frames for which something was sent.
        """
        sent, arrived = (from_db(measure(name).double()) * self.reference for name in ("sent_db", "arrived_db"))
        fooled, is_sent = measure("fooled"), sent > 0

        def mean(values: Tensor, among: Tensor = is_sent) -> Tensor:
            return (values * among).sum(1) / among.sum(1)

        values = (
            fooled.double().mean(1),
            mean(measure("decided_probability"), fooled),
            mean(measure("true_probability"), fooled),
            mean(sent.sqrt()),
            *(to_db(mean(part / whole)) for whole in (self.signal, self.noise) for part in (sent, arrived)),
            to_db(mean(measure("peak_to_average"))),
            mean(detection_probability(arrived / self.noise, self.length)),
        )
        return {name: list(map(finite, column.tolist())) for name, column in zip(METRICS, values, strict=True)}
