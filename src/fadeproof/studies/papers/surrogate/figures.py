"""Figures 5 to 8, and what lies beyond the paper, with a panel for each reading."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fadeproof.core.intervals import Floats
from fadeproof.report.figures import line_style, new_figure, plot_band
from fadeproof.report.sections import Section
from fadeproof.report.tables import Table
from fadeproof.sensing.pages import POWER_LABEL, SUCCESS_LABEL
from fadeproof.sensing.sensors import CALIBRATION_FRAMES
from fadeproof.studies.claims import in_percent, over_seeds
from fadeproof.studies.papers.surrogate.experiment import BEYOND_PNR_DB, DEPTHS, PLACES, PNR_DB, Reading
from fadeproof.studies.reproduction import Findings

Runs = dict[Reading, list[dict[str, Any]]]  # what each seed measured

_RULES = {
    "mrpp-full": "full power",
    "mrpp-least": "Algorithm 1",
    "overheard-full": "overheard, full power",
    "overheard-least": "overheard, Algorithm 1",
}
_BOUND = {"A1 mrpp-white-box": "white box at A1"}
_BEYOND = {
    "A1 mrpp-full": "MRPP",
    "A1 iterated": "iterated",
    "A7 iterated": "iterated, from A7",
    "A1 cancel": "cancellation",
    "A1 mrpp-full energy": "energy detector: MRPP",
    "A1 iterated energy": "energy detector: iterated",
    "A1 cancel energy": "energy detector: cancellation",
}
# By name: the title, and each curve's label.
_FIGURES = {
    "figure-5": (
        "Figure 5: further from the transmitter",
        {f"{a} mrpp-full": f"{a}: {PLACES[a][1]:.3g} from it" for a in ("A1", "A2", "A3", "A4")} | _BOUND,
    ),
    "figure-6": (
        "Figure 6: further from the emitter",
        {f"{a} mrpp-full": f"{a}: {PLACES[a][0]:.3g} from it" for a in ("A1", "A5", "A6", "A7")} | _BOUND,
    ),
    "figure-7": ("Figure 7: the power rules at A1", {f"A1 {name}": label for name, label in _RULES.items()} | _BOUND),
    "figure-7-at-a5": ("The same at A5", {f"A5 {name}": label for name, label in _RULES.items()}),
    "figure-8": (
        "Figure 8: deeper surrogates at A1",
        {"A1 mrpp-full": "1 hidden layer"} | {f"A1 mrpp-full depth {k}": f"{k} hidden layers" for k in DEPTHS},
    ),
    "beyond": ("Beyond the paper: stronger attacks, and an energy detector", _BEYOND),
}
_CAPTION = "Means over training seeds, with pointwise 95% bands. Each panel has its own scale."


def _curve(seeds: list[dict[str, Any]], name: str) -> tuple[list[int], Floats]:
    """The budgets, and success (seeds, budgets)."""
    group, pnr_db = ("curves", PNR_DB) if name in seeds[0]["curves"] else ("beyond", BEYOND_PNR_DB)
    return pnr_db, np.array([seed[group][name] for seed in seeds])


def _figure(runs: Runs, labels: dict[str, str]) -> Figure:
    figure = new_figure(3 + 2.4 * len(runs), 3.9)
    for axes, (reading, seeds) in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs.items(), strict=True):
        for position, (name, label) in enumerate(labels.items()):
            pnr_db, success = _curve(seeds, name)
            plot_band(axes, pnr_db, *np.clip(over_seeds(success), 0, 1), label=label, **line_style(position))
        axes.set_title(str(reading), fontsize=10)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[0].set_ylabel(SUCCESS_LABEL)
    figure.supxlabel(POWER_LABEL, fontsize=10)
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=min(len(labels), 5 - (len(labels) > 5)),
        fontsize=9,
    )
    return figure


def _beyond(runs: Runs) -> Table:
    def peaks(seeds: list[dict[str, Any]], name: str) -> Floats:
        pnr_db, success = _curve(seeds, name)
        return success[:, np.array(pnr_db) <= BEYOND_PNR_DB[-1]].max(1)

    def column(seeds: list[dict[str, Any]]) -> list[str]:
        one_step = peaks(seeds, "A1 mrpp-full").mean()
        return [
            in_percent([seed["false_alarm"] for seed in seeds], 3),
            *(in_percent([seed["detection"][sensor] for seed in seeds]) for sensor in ("cnn", "energy")),
            *(in_percent(peaks(seeds, name)) for name in _BEYOND),
            f"{peaks(seeds, 'A1 iterated').mean() / one_step:.1f}×" if one_step else "MRPP hid none",
        ]

    names = ["False alarms", "Detected by the CNN", "Detected by the energy detector"]
    names += [*(f"Peak: {label}" for label in _BEYOND.values()), "Iterated over MRPP"]
    return Table(["", *map(str, runs)], list(zip(names, *map(column, runs.values()), strict=True)))


def findings(runs: Runs) -> Findings:
    sections = [
        Section(title, name=name, figure=_figure(runs, labels), caption=_CAPTION)
        for name, (title, labels) in _FIGURES.items()
    ]
    words = f"From A1 unless stated. Peaks are each seed's own, up to a PNR of {BEYOND_PNR_DB[-1]} dB."
    words += f" False alarms are counted on {CALIBRATION_FRAMES:,} frames, so 0.001% stands for none."
    sections.append(Section("", name="peaks", table=_beyond(runs), caption=words))
    rows = [
        {"snr_db": reading.snr_db, "shadowing_db": reading.shadowing_db, "curve": name}
        | dict(zip(("pnr_db", "success", "success_low", "success_high"), point, strict=True))
        for reading, seeds in runs.items()
        for name in (*seeds[0]["curves"], *seeds[0]["beyond"])
        for pnr_db, success in [_curve(seeds, name)]
        for point in zip(pnr_db, *np.clip(over_seeds(success), 0, 1), strict=True)
    ]
    return Findings(sections, rows)
