"""The tables, the figure and the rows of results.csv."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fadeproof.report.figures import line_style, new_figure, plot_band
from fadeproof.report.sections import Section
from fadeproof.report.tables import Table
from fadeproof.studies.cells import Done
from fadeproof.studies.claims import in_percent, over_seeds
from fadeproof.studies.papers.ftha.claims import AIMS, named
from fadeproof.studies.papers.ftha.experiment import NETWORKS, SWEPT, Experiment, Row
from fadeproof.studies.papers.ftha.measuring import ANCHOR_SHARE, METRICS
from fadeproof.studies.reproduction import Findings

INTRODUCTION = (
    "MR is the share of correctly classified frames that an attack gets misclassified. ACAC and ACTC are the mean "
    "confidence in the wrong and in the true class, over the fooled frames. Where the paper leaves something open, "
    "a claim is tested under each reading, which is given in brackets."
)
_RULE = (
    "The paper gives no budget for its tables. Each trained network gets the PSR at which the least-power search, "
    f"with no channel, fools {ANCHOR_SHARE:.0%} of its correct validation frames. Every attack sends that energy, on "
    "held-out frames. The rule uses none of the attacks that are compared, so only gaps between them, and not the "
    "paper's own percentages, can be tested."
)
_TABLES = {  # by channel: the first table's number, its subject, and how to read it
    "none": (
        2,
        "with no channel",
        "Transfer is MR when the same waveforms meet the other network. Where AutoAttack fails it sends nothing, and "
        "its L2 and powers are means over the other frames.",
    ),
    "rayleigh": (
        4,
        "through a Gaussian channel",
        "Each sample has its own complex Gaussian gain. If the paper means noise alone, FTHA is FTA, and the table "
        "with no channel stands.",
    ),
    "multipath": (
        6,
        "by channel estimator",
        "FTHA steers by an estimate of its own sparse multipath channel, from one OFDM symbol of pilots.",
    ),
}


def present(experiment: Experiment, done: Done) -> Findings:
    sections = [Section("The networks and their budgets", _RULE, name="networks", table=_networks(experiment, done))]
    for channel, (first, subject, caption) in _TABLES.items():
        for number, network in enumerate(NETWORKS, first):
            rows = [row for row in experiment.rows if (row.network, row.channel) == (network, channel)]
            title, table = f"Table {number}: {network} {subject}", _table(experiment, done, rows)
            sections.append(Section(title, name=f"table-{number}", table=table, caption=caption))
    at = "all SNRs" if experiment.sweep_snr_db is None else f"an SNR of {experiment.sweep_snr_db:g} dB"
    caption = (
        f"Through Rayleigh gains that every attack but FTA knows, at {at}. On the left each seed draws one target "
        "class. On the right any wrong class will do, and MRPP tries each. Bands are 95% intervals over seeds."
    )
    figure = _figure(experiment, done)
    sections.insert(3, Section("Figure 12: accuracy against power", name="figure-12", figure=figure, caption=caption))
    return Findings(sections, list(_rows(experiment, done)), list(_notes(experiment, done)))


def _accuracies(experiment: Experiment, done: Done, network: str) -> list[float]:
    return [done[one]["test_accuracy"] for one in experiment.trained[network]]


def _networks(experiment: Experiment, done: Done) -> Table:
    rows = [
        [network, in_percent(_accuracies(experiment, done, network)), ", ".join(f"{done[one]:.1f}" for one in budgets)]
        for network, budgets in experiment.budgets.items()
    ]
    return Table(["Network", "Held-out accuracy", "Each seed's PSR (dB)"], rows)


def _knows(row: Row) -> str:
    words = {"nothing": "no", "exact": "exactly"}
    return words.get(row.knows, f"by {row.knows}, from pilots at {row.pilot_snr_db:g} dB")


def _table(experiment: Experiment, done: Done, rows: Sequence[Row]) -> Table:
    def mean(name: str, form: str) -> Callable[[Row], str]:
        return lambda row: format(experiment.metric(done, row, name).mean(), form).replace("nan", "")

    columns: dict[str, Callable[[Row], str]] = {
        "Attack": lambda row: named(row.attack) + f", {row.raised_db:.2f} dB stronger" * bool(row.raised_db),
        "Knows the channel": _knows,
        "MR": lambda row: in_percent(experiment.metric(done, row, "mr")),
        "Transfer": lambda row: in_percent(experiment.metric(done, row, "transfer")),
        **{"ACAC": mean("acac", ".3f"), "ACTC": mean("actc", ".3f"), "L2": mean("l2", ".3g")},
        **{"PSR (dB)": mean("psr_sent_db", ".1f"), "PNR (dB)": mean("pnr_sent_db", ".1f")},
    }
    del columns["Knows the channel" if rows[0].channel == "none" else "Transfer"]
    return Table(list(columns), [[column(row) for column in columns.values()] for row in rows])


def _figure(experiment: Experiment, done: Done) -> Figure:
    networks, ((axis, budgets),) = experiment.size.swept_networks, experiment.sweep_db.items()
    figure = new_figure(8.6, 3.6 * len(networks))
    for network, panels in zip(networks, figure.subplots(len(networks), 2, sharey=True, squeeze=False), strict=True):
        for (is_targeted, aim), axes in zip(AIMS.items(), panels, strict=True):
            for position, attack in enumerate(SWEPT):
                band = (end.clip(0, 1) for end in over_seeds(experiment.accuracy(done, network, is_targeted, attack)))
                plot_band(axes, budgets, *(end.tolist() for end in band), **line_style(position))
            clean = np.mean([done[one]["clean"] for one in experiment.sweeps[network, is_targeted, SWEPT[0]]])
            axes.axhline(clean, color="grey", linestyle="--")
            axes.set(title=f"{network}, {aim}", xlabel=f"{axis[:3].upper()} (dB)", ylim=(-0.02, 1.02))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        panels[0].set_ylabel("Accuracy")
    figure.legend(figure.axes[0].lines, [*map(named, SWEPT), "no attack"], loc="outside right upper")
    return figure


def _summary(values: Any) -> dict[str, float]:
    return dict(zip(("mean", "low", "high"), map(float, over_seeds(values)), strict=True))


def _rows(experiment: Experiment, done: Done) -> Iterator[dict[str, Any]]:
    for network, budgets in experiment.budgets.items():
        figures = {"test_accuracy": _accuracies(experiment, done, network), "psr_db": [done[one] for one in budgets]}
        for name, values in figures.items():
            yield {"part": "networks", "network": network, "measure": name} | _summary(values)
    for row in experiment.rows:
        place = {"part": f"table {_TABLES[row.channel][0] + NETWORKS.index(row.network)}"} | row._asdict()
        place["pilot_snr_db"] = row.pilot_snr_db if row.knows in experiment.size.estimators else None
        for name in (*METRICS, *["transfer"] * (row.channel == "none")):
            yield place | {"measure": name} | _summary(experiment.metric(done, row, name))
    ((axis, budgets_db),) = experiment.sweep_db.items()
    for network, is_targeted, attack in experiment.sweeps:
        place = {"part": "figure 12", "network": network, "attack": attack, "aim": AIMS[is_targeted]}
        for budget, values in zip(budgets_db, experiment.accuracy(done, network, is_targeted, attack).T, strict=True):
            yield place | {axis: budget, "measure": "accuracy"} | _summary(values)


def _notes(experiment: Experiment, done: Done) -> Iterator[str]:
    size = experiment.size
    right = [f"{network} gets {np.mean(_accuracies(experiment, done, network)):.1%}" for network in NETWORKS]
    yield (
        f"Of held-out frames ({experiment.source}), {' and '.join(right)} right. Each of {size.seeds} seeds trains "
        f"both, and judges up to {size.judged:,} frames for the tables and {size.swept_frames:,} for the figure."
    )
    if size.examples:
        yield (
            f"Short of --full, training is brief, which lowers a network's confidence and so ACAC. AutoAttack is cut "
            f"down to autoattack{size.autoattack}. So are FTHA and FTA, to ftha{size.repeated_transforms}, but only in "
            "Tables 6 and 7 and Figure 12."
        )
    if experiment.source != "generated frames":
        yield "PNR is nominal where it comes from SNR labels, which in RadioML 2016 are not the true SNR."
