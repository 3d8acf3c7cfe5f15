"""The paper's claims, each as a statistic of one seed's curves of success, in percent."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fadeproof.core.intervals import Floats
from fadeproof.studies.cells import Cell, Done
from fadeproof.studies.claims import Claim
from fadeproof.studies.papers.surrogate.experiment import DEPTHS, PNR_DB, Reading

Curves = dict[str, Floats]
Statistic = Callable[[Curves], Any]

_LEAST_PEAK, _FLAT, _LEVEL = 1, 1, 2  # margins, in points
_AT = ("A1", "A5")  # Figure 7 does not say where the adversary stands
_OVERHEARD = {"overheard-full": "at full power", "overheard-least": "by Algorithm 1"}


def _peaks_apart(higher: str, lower: str) -> Statistic:
    return lambda curves: curves[higher].max() - curves[lower].max()


def _fall(name: str, from_db: int, to_db: int) -> Statistic:
    return lambda curves: curves[name][PNR_DB.index(from_db)] - curves[name][PNR_DB.index(to_db)]


def _least_hump(curves: Curves) -> float:
    return min(own.max() - max(own[0], own[-1]) for own in (curves[f"A{k} mrpp-full"] for k in range(1, 5)))


def _shift_db(curves: Curves) -> float:
    near, far = (
        PNR_DB[own.argmax()] if own.any() else np.nan
        for own in map(curves.__getitem__, ("A1 mrpp-full", "A4 mrpp-full"))
    )
    return far - near


def claims_under(reading: Reading, runs: Sequence[Cell], frames: int) -> Iterator[Claim]:
    """Every claim, for the `runs` of one reading: one for each seed, on this many frames."""
    usual: dict[str, Any] = {"above": 0, "unit": "points", "resolution": 100 / (frames // 2)}

    def claim(text: str, paper: str, words: str, statistic: Statistic, also: str = "", **test: Any) -> Claim:
        def each_seed(done: Done) -> list[float]:
            return [statistic({k: 100 * np.array(v) for k, v in done[run]["curves"].items()}) for run in runs]

        test = usual | test
        return Claim(text, paper, words, each_seed, setting=", ".join(filter(None, [also, str(reading)])), **test)

    yield claim(
        "Fig. 5: success rises, then falls",
        "At full power, success first grows with PNR and then drops.",
        "the peak less the higher end of the curve, for the least of A1 to A4",
        _least_hump,
        above=_LEAST_PEAK,
    )
    yield claim(
        "Fig. 5: the peak moves right with distance",
        "Further from the transmitter, the peak needs more power.",
        "the PNR of A4's peak less that of A1's",
        _shift_db,
        unit="dB",
        resolution=PNR_DB[1] - PNR_DB[0],
    )
    yield claim(
        "Fig. 5: the white-box curve saturates",
        "With the transmitter's own classifier, success levels off.",
        "success at 10 dB less that at 30 dB",
        _fall("A1 mrpp-white-box", 10, 30),
        above=-_FLAT,
        below=_FLAT,
    )
    yield claim(
        "Fig. 5: the white-box curve lies above the surrogate's",
        "It is called an upper bound.",
        "its peak less that of full power, at A1",
        _peaks_apart("A1 mrpp-white-box", "A1 mrpp-full"),
    )
    yield claim(
        "Fig. 6: the peak falls away from the emitter",
        "The further the adversary is from the emitter, the lower the peak.",
        "A1's peak less A7's",
        _peaks_apart("A1 mrpp-full", "A7 mrpp-full"),
    )
    yield claim(
        "Fig. 6: A1 beats A5",
        "Nearer the emitter is better even than sharing the transmitter's distribution.",
        "A1's peak less A5's",
        _peaks_apart("A1 mrpp-full", "A5 mrpp-full"),
    )
    for place in _AT:
        yield claim(
            "Fig. 7: full power beats Algorithm 1",
            "Setting the power on the surrogate does poorly.",
            "the peak at full power less that of Algorithm 1",
            _peaks_apart(f"{place} mrpp-full", f"{place} mrpp-least"),
            f"at {place}",
        )
    overheard = [(place, name, f"at {place}, overheard {rule}") for place in _AT for name, rule in _OVERHEARD.items()]
    for place, name, setting in overheard:
        yield claim(
            "Fig. 7: Algorithm 1 beats the overheard frame",
            "From the adversary's own frame, the attack is the weakest.",
            "the peak of Algorithm 1 less that from the overheard frame",
            _peaks_apart(f"{place} mrpp-least", f"{place} {name}"),
            setting,
            added_later=place == "A5",
        )
    for place, name, setting in overheard:
        yield claim(
            "Fig. 7: from the overheard frame, success falls with PNR",
            "That curve drops as PNR grows.",
            "success at −20 dB less that at 10 dB",
            _fall(f"{place} {name}", -20, 10),
            setting,
            added_later=place == "A5",
        )
    yield claim(
        "Fig. 8: a deeper surrogate changes little",
        "More hidden layers make a negligible difference.",
        f"the peak with {DEPTHS[-1]} hidden layers less that with one, at A1",
        _peaks_apart(f"A1 mrpp-full depth {DEPTHS[-1]}", "A1 mrpp-full"),
        above=-_LEVEL,
        below=_LEVEL,
    )
