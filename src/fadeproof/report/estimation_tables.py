"""The tables of a channel estimation run."""

import math
from collections.abc import Sequence
from typing import Any

from fadeproof.core.errors import look_up
from fadeproof.ofdm.scoring import Curve
from fadeproof.report.tables import Table

MEASURES = {"nmse": "NMSE (dB)", "ber": "Bit error rate"}
_MOST_COLUMNS = 11


def label(curve: Curve) -> str:
    if not curve.bound:
        return curve.estimator
    return f"{curve.estimator} ({'pilot-only bound' if any(curve.nmse) else 'bound'})"


def in_db(ratio: float) -> float:
    return 10 * math.log10(ratio) if ratio > 0 else -math.inf


def summary(curves: Sequence[Curve], measure: str) -> Table:
    """A row for each estimator and a column for each SNR, or for an even choice of them where there are many."""
    title, snrs_db = look_up("measure", measure, MEASURES), curves[0].snr_db
    shown = sorted({*range(0, len(snrs_db), math.ceil(len(snrs_db) / _MOST_COLUMNS)), len(snrs_db) - 1})

    def cell(curve: Curve, k: int) -> str:
        if measure == "nmse":
            return f"{in_db(curve.nmse[k]):z.1f}" if curve.nmse[k] else "exact"
        return f"{curve.ber[k]:#.3g}" if curve.ber[k] else "0"

    rows = [[label(curve), *(cell(curve, k) for k in shown)] for curve in curves]
    return Table([f"{title} at SNR", *(f"{snrs_db[k]:g} dB" for k in shown)], rows)


def speeds(curves: Sequence[Curve], frames: int) -> Table:
    rows = [[c.estimator, f"{frames * len(c.snr_db) / c.seconds:,.0f}"] for c in curves if not c.bound]
    return Table(["Estimator", "Estimates a second"], rows)


def settings(link: dict[str, Any]) -> Table:
    first, last = link["delay_samples"]
    rows = [
        ["Channel", link["channel"]],
        ["Delays", f"{first:.3g} to {last:.3g} samples"],
        ["Subcarriers", f"{link['used']} used of {link['subcarriers']}"],
        ["Pilots", str(len(link["pilots"]))],
        ["Cyclic prefix", f"{link['prefix']} samples"],
        ["Modulation", link["modulation"].upper()],
    ]
    return Table(["Setting", "Value"], rows)
