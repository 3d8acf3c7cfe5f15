"""What the cells do."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fadeproof.api.audit import Audit, audit
from fadeproof.api.verbs import as_run
from fadeproof.core.errors import require
from fadeproof.core.seeds import key_of
from fadeproof.core.splits import split
from fadeproof.studies.subjects import Data, Model

ANCHOR_SHARE = 0.9
METRICS = ("mr", "acac", "actc", "l2", "psr_sent_db", "pnr_sent_db")


def budget_db(model: Model, data: Data, **options: Any) -> float:
    """The PSR at which the least-power search, with no channel, fools `ANCHOR_SHARE` of the validation frames."""
    with model.loaded() as receiver:
        validation = split(data.load().audible())[1]
        result = audit(replace(receiver, split=None), validation, channel="none", threats="worst-case", **options)
    run, curve = as_run(result), _curve(result)
    found = float(np.quantile(run.least_db(curve)[run.flags("attacked")], ANCHOR_SHARE, method="higher"))
    require(np.isfinite(found), "the network decides alike for almost any frame. Give it more frames to learn from.")
    return round(found, 1)


def at_budget(
    model: Model, data: Data, psr_db: float, raised_db: float = 0, other: Model | None = None, **options: Any
) -> dict[str, float | None]:
    """One attack's metrics. `transfer` is the MR of its waveforms on `other`, over the frames that both get right."""
    with model.loaded() as receiver:
        result = audit(receiver, data.load(), psr_db=[psr_db + raised_db], evidence=other is not None, **options)
    metrics = {name: _curve(result)[name][0] for name in METRICS}
    if other is not None and result.evidence:
        with other.loaded() as second, np.load(next(result.evidence.glob("*.npz"))) as evidence:
            labels = torch.from_numpy(evidence["label"])
            is_right = second.decide(torch.from_numpy(evidence["clean"])) == labels
            is_lost = second.decide(torch.from_numpy(evidence["received"][0])) != labels
        metrics["transfer"] = float(is_lost[is_right].double().mean())
    return metrics


def swept(model: Model, data: Data, snr_db: float | None, is_targeted: bool, **options: Any) -> dict[str, Any]:
    """Accuracy at each budget, on frames of this SNR. The seed picks the target."""
    with model.loaded() as receiver:
        target = receiver.classes[key_of(options["seed"], "target") % len(receiver.classes)] if is_targeted else None
        result = audit(receiver, data.load().select(snr_db=snr_db), target=target, **options)
    return {"accuracy": _curve(result)["accuracy"], "clean": result.record["clean_accuracy"], "target": target}


def _curve(result: Audit) -> dict[str, Any]:
    require(result.record["curves"], "the network gets none of these frames right. Give it more to learn from.")
    return result.record["curves"][0]
