"""SDNet and SDRNet against classical channel estimators: Figures 7 to 11 of the paper that proposed them and FTHA."""

from fadeproof.ofdm.networks import WIDTHS
from fadeproof.studies.cells import Done, cell
from fadeproof.studies.papers.estimation.claims import Seed, all_claims
from fadeproof.studies.papers.estimation.experiment import FULL, SWEEPS, Setup, Size, measure
from fadeproof.studies.papers.estimation.figures import findings
from fadeproof.studies.reproduction import Paper, Request

_TITLE = "Adversarial sample generation based on frequency domain transformation and channel awareness: the estimators"


def plan(request: Request, size: Size | None = None) -> Paper:
    request.takes_no_data()
    size = size or (FULL if request.full else Size())
    served: dict[Setup, list[Setup]] = {}  # by the link that networks are trained on, which comes first
    for setup in (setup for sweep in SWEEPS.values() for setup in sweep.values()):
        own = served.setdefault(setup.trained_on, [setup.trained_on])
        own += [setup] * (setup not in own)
    sizes = {key: getattr(size, key) for key in ("widths", "training_frames", "epochs", "frames")}
    runs = [
        [
            cell(f"{first}, seed {seed}", measure, setups=setups, seed=seed, device=request.device, **sizes)
            for first, setups in served.items()
        ]
        for seed in request.seeds(size.seeds)
    ]

    def seeds(done: Done) -> list[Seed]:
        setups = [setup for own in served.values() for setup in own]
        return [dict(zip(setups, (link for run in own for link in done[run]), strict=True)) for own in runs]

    introduction = (
        "QPSK on 256 subcarriers with 32 pilots, through 6 active Rayleigh taps of 32, unless a figure varies one of "
        f"those. For each of {size.seeds} seeds and each link, both networks are trained anew, at widths of "
        f"{', '.join(map(str, WIDTHS[size.widths]))}, for {size.epochs} epochs on {size.training_frames:,} frames. "
        f"All estimators then meet the same {size.frames:,} fresh frames at each SNR."
    )
    notes = ["The networks are narrower than the paper's. --full has its widths and its training."] * (
        size.widths != "paper"
    )
    cells = [run for own in runs for run in own]
    return Paper(_TITLE, introduction, cells, list(all_claims(seeds)), lambda done: findings(seeds(done), notes))
