"""Compare a channel estimator of your own with the classical ones, on the same bits, channels and noise.

The command line takes it too: fadeproof estimate --estimator examples/add_an_estimator.py:strong_taps,dft,omp
"""

import torch

import fadeproof as fp


def strong_taps(received):
    """The response (frames, subcarriers) from those taps that stand above the noise. It needs evenly spaced pilots."""
    grid = received.grid
    pilots = len(grid.pilots)
    cycles = torch.arange(pilots)[:, None] * grid.frequencies / grid.subcarriers
    delays = torch.exp(-2j * torch.pi * cycles)  # each tap's response on every subcarrier
    taps = received.at_pilots @ delays[:, grid.pilots].mH / pilots
    return (taps * (taps.abs().square() > 4 * received.noise_power / pilots)) @ delays


if __name__ == "__main__":
    result = fp.estimate([strong_taps, "dft", "omp", "genie"], "multipath", snr_db=range(0, 21, 5))
    print(result)
    result.save("fadeproof-out/your-estimator")
