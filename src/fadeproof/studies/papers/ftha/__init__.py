"""The attacks of the SDRNet and FTHA paper: its Tables 2 to 7 and Figure 12."""

from functools import partial

from fadeproof.studies.papers.ftha.claims import claims_of
from fadeproof.studies.papers.ftha.experiment import DEFAULT, FULL, Size, lay_out
from fadeproof.studies.papers.ftha.page import INTRODUCTION, present
from fadeproof.studies.reproduction import Paper, Request


def plan(request: Request, size: Size | None = None) -> Paper:
    experiment = lay_out(request, size or (FULL if request.full else DEFAULT))
    title = "FTA and FTHA: frequency-domain attacks on modulation classifiers"
    return Paper(title, INTRODUCTION, experiment.cells, claims_of(experiment), partial(present, experiment))
