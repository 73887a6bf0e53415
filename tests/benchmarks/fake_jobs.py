"""Stands in for `benchmarks.jobs`. It logs each job, and fails as the environment says."""

import os
from pathlib import Path

_has_faulted = False


def _job(step, family, number):
    global _has_faulted
    log = Path(os.environ["FAKE_JOBS_LOG"])
    name = f"{step} {family} {number}"
    is_first_try = name not in log.read_text()
    with log.open("a") as file:
        file.write(f"{name} {os.getpid()}\n")
    trouble = os.environ.get(name.replace(" ", "_"))
    if trouble == "dies":
        os._exit(1)
    _has_faulted = trouble == "faults"
    if trouble in ("raises", "faults"):
        raise AssertionError(f"this case {trouble}")
    if trouble == "is short" and is_first_try:
        raise MemoryError("Out of memory allocating 8 bytes")


def machine():
    return {"gpu": "card"}


def labels(family):
    return [f"{family} case {number}" for number in range(3)]


def make_room():
    if _has_faulted:
        raise RuntimeError("an illegal memory access")


def precompile(family, number, with_compile):
    _job("precompile", family, number)


def measure(family, number, with_compile):
    _job("measure", family, number)
    if family == "accuracy":
        return {"float32": [number, 0.5]}
    times = {"ours": 1.0, "eager": 3.0} | ({"compiled": 2.0} if with_compile else {})
    row = {"case": str(number), "precision": "float32", "clock": "device", "errors": {}}
    return row | {"forward": times}
