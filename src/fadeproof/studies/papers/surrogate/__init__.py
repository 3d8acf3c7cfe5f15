"""Kim, Sagduyu, Erpek, Davaslioglu and Ulukus: surrogate models against a spectrum sensor. Figures 5 to 8."""

from fadeproof.studies.cells import Done, cell
from fadeproof.studies.papers.surrogate.claims import claims_under
from fadeproof.studies.papers.surrogate.experiment import FULL, Size, measure
from fadeproof.studies.papers.surrogate.figures import findings
from fadeproof.studies.reproduction import Findings, Paper, Request

_TITLE = "Channel effects on surrogate models of adversarial attacks against wireless signal classifiers"


def plan(request: Request, size: Size | None = None) -> Paper:
    request.takes_no_data()
    size = size or (FULL if request.full else Size())
    sizes = {"frames": size.frames, "training_frames": size.training_frames, "epochs": size.epochs}
    runs = {
        reading: [
            cell(f"{reading}, seed {seed}", measure, reading=reading, seed=seed, device=request.device, **sizes)
            for seed in request.seeds(size.seeds)
        ]
        for reading in size.readings
    }
    by_claim = zip(*(claims_under(reading, seeds, size.frames) for reading, seeds in runs.items()), strict=True)

    def present(done: Done) -> Findings:
        return findings({reading: [done[seed] for seed in seeds] for reading, seeds in runs.items()})

    introduction = (
        "A transmitter senses an emitter with a small CNN. An adversary trains a surrogate on what it overhears, and "
        "sends one step of MRPP to make the channel seem idle. The paper gives no SNR and does not say how often "
        "shadowing changes, so each claim is tested under every reading shown. Success counts the signals that the "
        f"transmitter detects with no adversary, among {size.frames // 2:,} for each of {size.seeds} training seeds."
    )
    cells = [seed for seeds in runs.values() for seed in seeds]
    return Paper(_TITLE, introduction, cells, [claim for readings in by_claim for claim in readings], present)
