"""Start-up, generating, training, loading arrays and the report, each beside a stated baseline.

python benchmarks/basics.py
"""

import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch
from scipy import io, signal
from scipy.io import wavfile

import fadeproof as fp
from fadeproof.core.runs import sample_evenly
from fadeproof.receivers.networks import ARCHITECTURES

from timing import hardware, side_by_side


def row(task, ours, baseline, theirs, rounds=3):
    (seconds, _), (other, _) = side_by_side({"ours": ours, "theirs": theirs}, rounds).values()
    print(f"| {task} | {seconds:.3f} s | {baseline} | {other / seconds:.2f}x |", flush=True)


def python(*words):
    return lambda: subprocess.run([sys.executable, *map(str, words)], capture_output=True, check=True)


def start_up(folder):
    row("`fadeproof --help`", python("-m", "fadeproof", "--help"), "`import torch`", python("-c", "import torch"))
    script = "import fadeproof as fp; fp.audit(fp.load_receiver(), fp.generate(4352), count=256, threats='worst-case')"
    command = python("-m", "fadeproof", "audit", "--threat", "worst-case", "--out", folder / "out")
    row("`fadeproof audit --threat worst-case`", command, "a script, with no report", python("-c", script))


def generating(_):
    def qpsk(frames, samples):
        random, pulse = np.random.default_rng(0), signal.firwin(65, 1 / 8)
        for _ in range(frames):
            wave = signal.upfirdn(pulse, 1j ** random.integers(4, size=samples // 8 + 9), 8)[64 : 64 + samples + 2]
            faded = np.convolve(wave, random.standard_normal(6).view(complex), "valid")
            faded *= np.exp(2j * np.pi * random.normal(0, 1e-3) * np.arange(samples))
            faded += random.standard_normal(2 * samples).view(complex)

    for frames, samples in ((1100, 16), (110_000, 128), (11_000, 1024)):
        ours, task = partial(fp.generate, frames, samples=samples), f"generate {frames:,} frames of {samples:,}"
        row(task, ours, "a SciPy loop that makes faded QPSK only", partial(qpsk, frames, samples), rounds=1)


def training(_):
    def plain(arch, frames):
        network, x = ARCHITECTURES[arch].build(11, 128), torch.view_as_real(frames.samples).mT.contiguous()
        optimiser = torch.optim.AdamW(network.parameters())
        for rows in torch.randperm(int(0.7 * len(frames))).split(128):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(x[rows]), frames.labels[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            return [network.eval()(batch) for batch in x[int(0.7 * len(frames)) :].split(128)]

    frames = fp.generate(11_000)
    for arch in ARCHITECTURES:
        ours = partial(fp.train, frames, arch, epochs=1, device="cpu")
        row(f"train `{arch}`, an epoch of 11,000", ours, "a plain torch loop", partial(plain, arch, frames), rounds=1)


def loading(folder):
    def whole_hdf5(path):
        with h5py.File(path) as file:
            return file["X"][:]

    readers = {
        "npz": lambda path: np.load(path)["X"],
        "npy": np.load,
        "h5": whole_hdf5,
        "mat": io.loadmat,
        "pkl": lambda path: pickle.loads(path.read_bytes()),
        "cf32": lambda path: np.fromfile(path, np.complex64),
        "wav": wavfile.read,
    }
    for frames in (1000, 220_000):
        x, path = np.random.default_rng(0).standard_normal((frames, 2, 128), np.float32), folder / "frames"
        np.savez(path.with_suffix(".npz"), X=x)
        np.save(path.with_suffix(".npy"), x)
        with h5py.File(path.with_suffix(".h5"), "w") as file:
            file["X"] = x
        io.savemat(path.with_suffix(".mat"), {"X": x})
        path.with_suffix(".pkl").write_bytes(pickle.dumps({("QPSK", k): run for k, run in enumerate(np.split(x, 20))}))
        x.tofile(path.with_suffix(".cf32"))
        wavfile.write(path.with_suffix(".wav"), 48_000, x.reshape(-1, 2))
        for suffix, read in readers.items():
            file = path.with_suffix(f".{suffix}")
            ours = partial(lambda file: sample_evenly(fp.load(file), 1000, 0).samples, file)
            row(f"1,000 frames of {frames:,} from `.{suffix}`", ours, "reading its bare array", partial(read, file))


def report(folder):
    for count in (256, 4096):
        frames = fp.generate(count, snr_db=range(10, 19, 2))
        audit = partial(fp.audit, fp.load_receiver(), frames, threats="worst-case,jammer", device="cpu")
        row(f"the report on {count:,} frames", partial(audit().save, folder / "out"), "its audit", audit, rounds=1)


if __name__ == "__main__":
    print(hardware())
    print("| Task | Our time | Baseline | Its time over ours |")
    for part in (start_up, generating, training, loading, report):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
