"""A real Dask cluster on this machine, which listens on the loopback address alone."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(workers, **environment):
    """Yield the scheduler's address and the processes of its single-threaded workers."""
    with tempfile.TemporaryDirectory() as folder:
        file, processes = Path(folder) / "scheduler.json", []

        def start(*words):
            command = [sys.executable, "-m", "dask", *words, *_PRIVATE, "--scheduler-file", file]
            settings = os.environ | {"OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": folder} | environment
            processes.append(subprocess.Popen(command, env=settings, cwd=folder, stderr=subprocess.DEVNULL))

        try:
            start("scheduler", "--port", "0")
            for _ in range(workers):
                start("worker", "--nthreads", "1", "--no-nanny")
            while not file.exists() or not file.read_text().rstrip().endswith("}"):
                assert processes[0].poll() is None, "the scheduler did not start"
                time.sleep(0.05)
            address = json.loads(file.read_text())["address"]
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(workers, timeout=300)
            yield address, processes[1:]
        finally:
            for process in processes:
                process.kill()
                process.wait()
