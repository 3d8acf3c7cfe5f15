"""Recordings and deployed models, each beside the usual way to do the same: python benchmarks/own_files.py"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import sigmf
import torch

import fadeproof as fp
from fadeproof.core.runs import sample_evenly

from timing import hardware, side_by_side

SAMPLE = """
import resource, sys, time
import fadeproof as fp
from fadeproof.evaluation.sampling import choose_frames
load = fp.load
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
frames = choose_frames(load(sys.argv[1]), None, 1000, 2048, 0).judged
assert frames.samples.shape == (1000, 128)
print(time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
"""


def report(title, timed):
    print(f"\n{title}")
    first = next(iter(timed.values()))[0]
    for name, (seconds, result) in timed.items():
        print(f"  {name:32}{seconds:7.2f} s {seconds / first:6.1f}x  {result}")


def noise(samples):
    return np.random.default_rng(0).standard_normal(2 * samples, np.float32).view(np.complex64)


def huge_recordings(folder):
    print("\n1,000 frames from a sparse cf32 file, in a fresh process: time, and memory above that of the imports")
    stretch = noise(2**15).tobytes()
    for gigabytes in (0.25, 20, 200):
        size = int(gigabytes * 2**30)
        with (path := folder / "huge.cf32").open("wb") as file:
            for k in range(512):  # noise wherever the reader will look
                file.seek(k * (size // 1024 - 256) // 511 * 1024)
                file.write(stretch)
        printed = subprocess.run([sys.executable, "-c", SAMPLE, path], capture_output=True, check=True).stdout
        seconds, megabytes = map(float, printed.split())
        print(f"  {gigabytes:6g} GiB {seconds:6.2f} s {megabytes:6.0f} MiB")


def sigmf_recording(folder):
    recording = sigmf.fromarray(noise(2**25))
    recording.tofile(folder / "long")
    path, starts = folder / "long.sigmf-meta", np.linspace(0, 2**25 - 128, 1000).astype(int).tolist()

    def by_the_package(**options):
        opened = sigmf.fromfile(path, **options)
        return np.stack([opened.read_samples(start, 128) for start in starts]).shape

    contenders = {
        "fadeproof, finding the silence": lambda: tuple(sample_evenly(fp.load(path), 1000, 0).samples.shape),
        "sigmf": by_the_package,
        "sigmf, skip_checksum": lambda: by_the_package(skip_checksum=True),
    }
    report("1,000 frames from 256 MiB of SigMF", side_by_side(contenders))


def table(folder):
    rows = [",".join(f"{v.real:.5f}{v.imag:+.5f}i" for v in row) + "\n" for row in noise(2**17).reshape(-1, 1024)]
    (path := folder / "data.csv").write_text("".join(rows) * 40)

    def by_numpy():
        with path.open() as file:
            return np.loadtxt((line.replace("i", "j") for line in file), np.complex64, delimiter=",").shape

    contenders = {
        "fadeproof, 256 rows": lambda: tuple(sample_evenly(fp.load(path), 256, 0).samples.shape),
        "fadeproof, every row": lambda: tuple(fp.load(path).samples.shape),
        "numpy.loadtxt": by_numpy,
    }
    report(f"A HisarMod table of {path.stat().st_size / 1e6:.0f} MB", side_by_side(contenders, rounds=1))


def deployed_models(folder):
    from onnxruntime import quantization

    original, frames = fp.load_receiver(), fp.generate(256, snr_db=[18], seed=1)
    example, receivers = (torch.zeros(1, 2, 128),), {"torch module": original}
    with warnings.catch_warnings(action="ignore"):
        free = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(original.module, example, folder / "free batch.onnx", dynamo=False, **free)
        torch.onnx.export(original.module, example, folder / "batch of 1.onnx", dynamo=False)
        torch.export.save(torch.export.export(original.module, example), folder / "batch of 1.pt2")
        quantization.quantize_dynamic(folder / "free batch.onnx", folder / "int8.onnx")
    for name in ("free batch.onnx", "batch of 1.onnx", "int8.onnx", "batch of 1.pt2"):
        receivers[name] = fp.load_receiver(folder / name, classes=original.classes, scale=original.scale, trust=True)

    def audit(receiver):
        result = fp.audit(receiver, frames, threats="worst-case", device="cpu")
        return f"half lost at {result.curve('worst-case')['db_at_half']:.2f} dB"

    contenders = {name: lambda receiver=receiver: audit(receiver) for name, receiver in receivers.items()}
    report("The worst case of the bundled classifier on 256 frames", side_by_side(contenders))


if __name__ == "__main__":
    print(hardware())
    for part in (huge_recordings, sigmf_recording, table, deployed_models):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
