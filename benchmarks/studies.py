"""A study on two workers against one, on a loopback Dask cluster and in local processes.

Each time is the whole of `fp.run_study`, from an empty cache and on workers that have yet to import torch.
"""

import argparse
import tempfile
import time
from pathlib import Path

from loopback import cluster

import fadeproof as fp

from timing import hardware

STUDY = """
channels = ["multipath", "rayleigh"]
threats = ["worst-case", "unknown-channel"]
seeds = {seeds}
frames = {frames}
psr = "-30:0:6"

[data.generated]
generate = 4400

[models.bundled]
file = "bundled"
"""


def timed(study, **where):
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        result = fp.run_study(study, cache=cache, **where)
        assert not result.failed, result.failed
        return time.perf_counter() - start, result.record


def on_dask(study, workers):
    with cluster(workers) as (address, _):
        return timed(study, scheduler=address)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--frames", type=int, default=128)
    arguments = parser.parse_args()
    print(hardware())
    fp.run_study  # noqa: B018 (imported before any clock starts)
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder) / "study.toml"
        study.write_text(STUDY.format(seeds=list(range(arguments.seeds)), frames=arguments.frames))
        runs = {
            "Dask, one worker": on_dask(study, 1),
            "Dask, two workers": on_dask(study, 2),
            "local, two workers": timed(study, workers=2),
        }
    slowest, first = runs["Dask, one worker"]
    for name, (seconds, record) in runs.items():
        cells, is_equal = record["cells"]["computed"], record["curves"] == first["curves"]
        print(f"{name:20} {seconds:6.1f} s  {slowest / seconds:.2f}x  {cells} cells, equal results: {is_equal}")


if __name__ == "__main__":
    main()
