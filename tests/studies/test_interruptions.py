import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from loopback import cluster

import fadeproof as fp
from fadeproof.core.errors import InputError
from fadeproof.studies import cluster as dask_runner

GRID = 'threats = "worst-case"\nattacks = ["mrpp", "pgd", "mine.py:stalling"]\nseeds = [0, 1]\npsr = "-30:0:5"'


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stalled_worker(folder):
    wait_for((folder / "stalled").exists)
    return int((folder / "pid").read_text())


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_a_kill_the_same_command_finishes_with_the_same_figures(study, run, cli, tmp_path):
    words = ["run", path := study(GRID), "--out", out := tmp_path / "out", "--workers"]
    with subprocess.Popen([sys.executable, "-m", "fadeproof", *words, "1"], env=os.environ | {"STALL": "1"}) as process:
        try:
            worker = psutil.Process(stalled_worker(tmp_path))
            wait_for(lambda: len(list(out.glob("cache/*.cell"))) == 4)
        finally:
            process.kill()
    wait_for(lambda: has_ended(worker))  # no worker is left behind
    cli(*words, 0)
    resumed = json.loads((out / "results.json").read_text())
    assert (resumed["cells"]["cached"], resumed["cells"]["computed"]) == (4, 3)
    assert resumed["curves"] == run(path).record["curves"]


def test_a_cluster_that_loses_a_worker_gives_the_local_figures(study, run, tmp_path, monkeypatch):
    path = study(GRID)
    with ThreadPoolExecutor() as thread, cluster(2, STALL="1") as (address, workers):
        result = thread.submit(fp.run_study, path, scheduler=address, cache=tmp_path / "spread")
        {worker.pid: worker for worker in workers}[stalled_worker(tmp_path)].kill()
        assert result.result(300).record["curves"] == run(path).record["curves"]
        assert not result.result().failed

        monkeypatch.setattr(dask_runner, "code_digest", lambda: "another version")
        with pytest.raises(InputError, match="another fadeproof"):
            fp.run_study(path, scheduler=address, cache=tmp_path / "refused")


def test_a_scheduler_that_is_not_there_is_named(study, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_runner, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf, pytest.raises(InputError, match="cannot be reached"):  # noqa: PT012
        deaf.bind(("127.0.0.1", 0))
        fp.run_study(study(GRID), scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}", cache=tmp_path / "cache")
