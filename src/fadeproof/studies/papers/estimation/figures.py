"""Figures 7 to 11."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fadeproof.report.figures import line_style, new_figure, plot_band
from fadeproof.report.sections import Section
from fadeproof.report.tables import Table
from fadeproof.studies.claims import over_seeds
from fadeproof.studies.papers.estimation.claims import NAMES, Seed, error_db, swept_db
from fadeproof.studies.papers.estimation.experiment import (
    BAND_FIXED,
    COUNT_FIXED,
    DEFAULT,
    PER_ACTIVE_TAP,
    SNR_DB,
    SWEEPS,
    WHOLE_CHANNEL,
)
from fadeproof.studies.reproduction import Findings

_LABELS = NAMES | {"genie": "bound: known taps", "perfect": "bound: perfect channel"}
_SWEPT = ("omp", "sdnet", "sdrnet")
_BANDS = "Means over training seeds, with pointwise 95% bands."
_SHOWN_DB = (0, 10, 20)


def _line(axes: Axes, name: str, x: list[int], values: Any) -> None:
    dashed = {"linestyle": "--", "zorder": 3} if name in ("dft", "sdrnet") else {}  # each lies almost on another
    style = line_style(list(_LABELS).index(name)) | dashed
    mean, low, high = np.array(over_seeds(values)).tolist()
    plot_band(axes, x, mean, low, high, label=_LABELS[name], **style)


def _against_snr(title: str, name: str, label: str, curves: dict[str, Any], digits: str) -> Section:
    figure = new_figure()
    axes = figure.subplots()
    for estimator, values in curves.items():
        _line(axes, estimator, SNR_DB, values)
    axes.set(xlabel="SNR, Es/N0 (dB)", ylabel=label, xticks=SNR_DB, yscale="log" if label == "BER" else "linear")
    if label == "BER":
        axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper", fontsize=9)
    rows = [
        [_LABELS[estimator], *(f"{np.mean(values, 0)[SNR_DB.index(snr)]:{digits}}" for snr in _SHOWN_DB)]
        for estimator, values in curves.items()
    ]
    table = Table([label, *(f"at {snr} dB" for snr in _SHOWN_DB)], rows)
    return Section(title, name=name, figure=figure, table=table, caption=_BANDS)


def _swept(seeds: list[Seed], title: str, name: str, label: str, *sweeps: str) -> Section:
    figure: Figure = new_figure(8.6, 3.6)
    rows = []
    for axes, sweep in zip(figure.subplots(1, len(sweeps), sharey=True, squeeze=False)[0], sweeps, strict=True):
        reading = sweep * (len(sweeps) > 1)
        for estimator in _SWEPT:
            values = [swept_db(seed, estimator, sweep) for seed in seeds]
            _line(axes, estimator, list(SWEEPS[sweep]), values)
            rows.append([f"{NAMES[estimator]}{reading and f': {reading}'}", *map("{:.2f}".format, np.mean(values, 0))])
        axes.set(xlabel=label, xticks=list(SWEEPS[sweep]))
        axes.set_title(reading, fontsize=10)
    figure.axes[0].set_ylabel("NMSE (dB), mean over SNRs")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize=9)
    table = Table([label, *map(str, SWEEPS[sweeps[0]])], rows)
    return Section(title, name=name, figure=figure, table=table, caption=f"{_BANDS} SNRs run from 0 to 20 dB.")


def findings(seeds: list[Seed], notes: list[str]) -> Findings:
    errors = {name: [error_db(seed, name) for seed in seeds] for name in _LABELS if name != "perfect"}
    bers = {name: [seed[DEFAULT]["ber"][name] for seed in seeds] for name in _LABELS}
    sections = [
        _against_snr("Figure 7: error against SNR", "figure-7", "NMSE (dB)", errors, ".2f"),
        _against_snr("Figure 8: bit errors against SNR", "figure-8", "BER", bers, ".3g"),
        _swept(seeds, "Figure 9: the pilot interval", "figure-9", "Pilot interval", BAND_FIXED, COUNT_FIXED),
        _swept(seeds, "Figure 10: the number of pilots", "figure-10", "Pilots", "pilots"),
        _swept(seeds, "Figure 11: sparsity", "figure-11", "Active taps", WHOLE_CHANNEL, PER_ACTIVE_TAP),
    ]
    rows = []
    for setup, first in seeds[0].items():
        link = {"subcarriers": setup.subcarriers, "pilots": len(setup.link().grid.pilots), "active_taps": setup.active}
        for name in first["nmse"]:
            columns = {"snr_db": SNR_DB}
            for key in ("nmse", "ber"):
                ends = np.maximum(over_seeds([seed[setup][key][name] for seed in seeds]), 0)
                columns |= dict(zip((key, f"{key}_low", f"{key}_high"), ends, strict=True))
            rows += [
                link | {"estimator": name} | dict(zip(columns, point, strict=True))
                for point in zip(*columns.values(), strict=True)
            ]
    return Findings(sections, rows, notes)
