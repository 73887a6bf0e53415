"""Running the functions of `benchmarks.jobs` in other processes, so that a fault ends only one."""

import importlib
import multiprocessing
import os
import sys
import time
import traceback
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from typing import Any

JOBS = "benchmarks.jobs"
# Seconds to wait, before each new try, for other processes to give memory back.
PAUSES = 1.0, 3.0


class JobError(Exception):
    """A job raised, or its process died. The arguments are a message and the traceback."""

    def __str__(self) -> str:
        return str(self.args[0])


def _run(module: str, name: str, *arguments: object) -> Any:
    # torch.compile would otherwise keep a pool of processes busy beside the clock.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    try:
        return getattr(importlib.import_module(module), name)(*arguments)
    except Exception as error:
        # As text, since not every exception can be unpickled.
        raise JobError(str(error), traceback.format_exc()) from None


class Worker:
    """One process. It starts at the first call, and again at the first after `close`."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def __call__(self, name: str, *arguments: object) -> Any:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_run, JOBS, name, *arguments).result()
        except BrokenProcessPool as error:
            raise JobError("the process died", str(error)) from None

    def recover(self) -> bool:
        """Make room for the next job. If the process or its GPU is lost, close it and say so."""
        try:
            self("make_room")
        except JobError:
            self.close()
            return False
        return True

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _compiles(worker: Worker, label: str, *arguments: object) -> bool:
    pauses = list(PAUSES)
    while True:
        try:
            worker("precompile", *arguments)
            return True
        except JobError as error:
            if not pauses or "out of memory" not in str(error).lower():
                print(f"{label} was not compiled ahead: {error}", file=sys.stderr, flush=True)
                return False
        finally:
            worker.recover()
        time.sleep(pauses.pop(0))


def precompile(cases: Mapping[str, Mapping[int, str]], jobs: int, with_compile: bool) -> bool:
    """Fill the disk caches for each family's numbered cases. Every process has ended on return.

    Families take turns, so that few processes compile one kernel, or need much memory, at once,
    and the few, slow networks start early. Each goes backwards, as its longest cases come last.
    """
    places = [
        (index - len(labels), family, number)
        for family, labels in cases.items()
        for index, number in enumerate(labels)
    ]
    waiting = deque(sorted(places))

    def work() -> bool:
        passed = True
        with closing(Worker()) as worker:
            while True:
                try:
                    _, family, number = waiting.pop()
                except IndexError:
                    return passed
                label = f"{family}: {cases[family][number]}"
                passed &= _compiles(worker, label, family, number, with_compile)

    with ThreadPoolExecutor(jobs) as threads:
        try:
            started = [threads.submit(work) for _ in range(jobs)]
            return False not in [future.result() for future in started]
        finally:
            # After Ctrl-C the threads must find nothing more to do.
            waiting.clear()
