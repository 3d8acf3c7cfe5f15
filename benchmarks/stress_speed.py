"""A whole stress run against the model's own forward passes: python benchmarks/stress_speed.py [MODEL DATA]"""

import sys

import fadeproof as fp
from fadeproof.core.devices import choose_device
from fadeproof.receivers.adapting import adapt

from timing import hardware, side_by_side

FRAMES, PASSES = 1000, 12 * 8


def main(model=None, data=None):
    frames = fp.load(data).select(snr_db=(10, 18)) if data else fp.generate(FRAMES, snr_db=range(10, 19, 2))
    given, samples = fp.load_receiver(model), frames[:FRAMES].samples
    receiver, _ = adapt(given, frames, choose_device("cpu"))  # which also tunes the allocator, for both alike
    timed = side_by_side(
        {
            "forward": lambda: [receiver.scores(samples) for _ in range(PASSES)],
            "stress": lambda: fp.stress(given, frames, count=FRAMES, device="cpu"),
        },
        rounds=2,
    )
    (forward, _), (seconds, result) = timed["forward"], timed["stress"]
    passes = 1 + len(result.record["unknown"]) + sum(len(curve["level"]) for curve in result.record["curves"])
    print(f"{receiver.name} on {FRAMES:,} frames; {hardware()}")
    print(f"{PASSES} forward passes: {forward:.2f} s. Stress, which makes {passes}: {seconds:.2f} s.")
    print(f"{seconds / forward:.2f}x the {PASSES} passes, and {seconds / forward * PASSES / passes:.2f}x its own.")


if __name__ == "__main__":
    main(*sys.argv[1:])
