"""The frames and classifiers that the benchmarks share."""

import argparse
import functools
from pathlib import Path

import fadeproof as fp

CACHE = Path(__file__).with_name("trained")


def parser_for(description):
    """The arguments that every benchmark on these models takes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--arch", nargs="+", default=["cnn1d", "cnn2d"])
    parser.add_argument("--device", default="cpu")
    return parser


@functools.cache
def radioml(data):
    """The frames with SNR labels of 0 and up."""
    return fp.load(data).select(snr_db=(0, 18))


def trained(data, arch, seed=0):
    """A network trained with the defaults, which takes minutes the first time. Audits then judge held-out frames."""
    path = CACHE / f"{Path(data).stem}.{arch}{f'.{seed}' * bool(seed)}.safetensors"
    if not path.exists():
        fp.train(radioml(data), arch, seed=seed).save(path)
    return fp.load_receiver(path)


def on_generated(arch, samples):
    """A network trained briefly on generated frames of this length."""
    path = CACHE / f"generated-{samples}.{arch}.safetensors"
    if not path.exists():
        frames = fp.generate(min(22_000, 2**22 // samples), snr_db=[18], samples=samples, seed=1)
        fp.train(frames, arch, epochs=4).save(path)
    return fp.load_receiver(path)
