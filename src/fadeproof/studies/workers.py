"""Local worker processes.

Python's own pool will not do: one worker's crash fails every waiting job, its workers outlive a parent that is
killed, and it imports the user's script again in each.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fadeproof.studies.jobs import Job

Submit = Callable[[Job], Future[bytes | str]]

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from fadeproof.studies.workers import serve; serve()"


@contextmanager
def local_workers(count: int) -> Iterator[Submit]:
    """Up to `count` processes, each started when it is first needed, and replaced if it dies."""
    own, started, closing = threading.local(), list[subprocess.Popen[bytes]](), threading.Event()

    def run(job: Job) -> bytes | str:
        if getattr(own, "process", None) is None:
            pipe, alone = subprocess.PIPE, os.environ | {"OMP_NUM_THREADS": "1"}
            command = [sys.executable, "-c", _SERVE, *(str(Path(entry).absolute()) for entry in sys.path)]
            own.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=alone, process_group=0)
            started.append(own.process)
            if closing.is_set():
                own.process.kill()
        try:
            _send(job, own.process.stdin)
            return pickle.load(own.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            own.process.kill()
            status, own.process = own.process.wait(), None
            return f"its process died with status {status}. If memory ran out, pass fewer --workers."

    threads = ThreadPoolExecutor(count)
    try:
        yield lambda job: threads.submit(run, job)
    finally:
        closing.set()
        threads.shutdown(wait=False, cancel_futures=True)
        for process in started:
            process.kill()
        threads.shutdown()
        for process in started:
            with suppress(OSError), process:  # closes its pipes
                pass


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """Run the jobs that arrive on stdin, and end at once when it closes, as it does if the parent is killed."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a user's code prints must not get into a reply
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(requests))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        _send(jobs.get()(), replies)
