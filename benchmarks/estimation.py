"""Channel estimates a second beside Sionna and a NumPy loop; with --memory, peak memory against frames.

python benchmarks/estimation.py [--memory]
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from ofdm_peers import plain_omp, sionna_estimator

import fadeproof as fp
from fadeproof.core.seeds import Streams
from fadeproof.ofdm.omp import pursue

from timing import hardware, side_by_side

FRAMES = 8192
SNR_DB = 10


def speed():
    link, cpu = fp.ofdm.Link(), torch.device("cpu")
    dictionary, atoms = link.statistics.pilot_atoms.numpy().T, link.statistics.atoms.numpy()

    def numpy_omp(received):
        return np.stack([plain_omp(pilots, dictionary, 6) for pilots in received.at_pilots.numpy()]) @ atoms

    ours = {name: fp.ofdm.as_estimator(name, link, cpu) for name in fp.ofdm.ESTIMATORS[:-2]}
    estimators = ours | {"Sionna ls": sionna_estimator(link, "ls"), "Sionna lmmse": sionna_estimator(link, "lmmse")}
    estimators["NumPy omp"] = numpy_omp
    # On this grid's orthogonal pilots `omp` takes a short cut. This is the pursuit that other grids need.
    estimators["omp in full"] = lambda received: (
        pursue(received.at_pilots, link.statistics.pilot_atoms, 6) @ link.statistics.atoms
    )
    frames = dict.fromkeys(estimators, FRAMES) | {"Sionna lmmse": 256, "NumPy omp": 1024}
    received = link.transmit(Streams.of(0, "benchmark", torch.arange(FRAMES))).at(SNR_DB)

    def in_batches(name, size):
        pieces = list(
            zip(*(x[: frames[name]].split(size) for x in (received.symbols, received.noise_power)), strict=True)
        )

        def run():
            for symbols, noise_power in pieces:
                estimators[name](fp.ofdm.Received(symbols, noise_power, link))

        return run

    # We run at our own batch size, and Sionna at whichever suits it best.
    sizes = {name: [link.batch_size(cpu)] for name in estimators}
    sizes |= {"Sionna ls": [256, 1024, 8192], "Sionna lmmse": [16, 64, 256]}
    timed = side_by_side({(name, size): in_batches(name, size) for name in sizes for size in sizes[name]}, rounds=5)
    rates = {name: frames[name] / min(timed[name, size][0] for size in sizes[name]) for name in estimators}
    for name, rate in rates.items():
        print(f"{name:14}{rate:12,.0f} estimates a second")
    peers = {"ls": "Sionna ls", "lmmse": "Sionna lmmse", "data-aided": "Sionna lmmse"}
    peers |= {"omp": "NumPy omp", "omp in full": "NumPy omp"}
    for name, peer in peers.items():
        print(f"{name} / {peer}: {rates[name] / rates[peer]:,.1f}x")


def memory():
    for frames in (10_000, 1_000_000):
        with tempfile.TemporaryDirectory() as out:
            words = ["estimate", "--snr", str(SNR_DB), "--frames", str(frames), "--device", "cpu", "--out", out]
            start = time.perf_counter()
            child = subprocess.Popen([sys.executable, "-m", "fadeproof", *words], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
        print(f"{frames:9,} frames: {time.perf_counter() - start:5.1f} s, {usage.ru_maxrss / 1024:.0f} MiB at the peak")


if __name__ == "__main__":
    print(hardware())
    memory() if "--memory" in sys.argv else speed()
