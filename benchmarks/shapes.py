"""The worst-case curve beside Foolbox's DDN on inputs that nothing was tuned on: other lengths, networks and counts.

    python benchmarks/shapes.py [--device cuda]

The networks are trained briefly on generated frames the first time. DDN attacks an ONNX model's torch original.
"""

import argparse
import tempfile
from pathlib import Path

import fadeproof as fp

from models import on_generated
from timing import hardware
from worst_case import COLUMNS, PEER_COLUMNS, compare

CASES = [  # architecture, samples a frame, as ONNX, frames
    ("cnn1d", 16, False, 1),
    ("cnn1d", 16, False, 256),
    ("cnn1d", 16, False, 10_000),
    ("cnn1d", 128, False, 16),
    ("cnn1d", 128, True, 256),
    ("cnn1d", 1024, False, 16),
    ("cnn1d", 1024, False, 256),
    ("pet-cgdnn", 16, False, 2000),
    ("pet-cgdnn", 128, True, 256),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print(hardware())
    print(f"| Model | Samples | {COLUMNS}{PEER_COLUMNS.format('DDN')} |")
    for arch, samples, as_onnx, count in CASES:
        receiver = module = on_generated(arch, samples)
        frames = fp.generate(max(1024, 2 * count), snr_db=[18], samples=samples, seed=2)
        frames = frames[module.decide(frames.samples) == frames.labels] if count == 1 else frames
        with tempfile.TemporaryDirectory() as folder:
            if as_onnx:
                fp.export(module, path := Path(folder) / "model.onnx")
                receiver = fp.load_receiver(path)
            line = compare(receiver, frames, count, "multipath", device, module=module)
        print(f"| {arch}{', ONNX' * as_onnx} | {samples} | {line} |", flush=True)


if __name__ == "__main__":
    main()
