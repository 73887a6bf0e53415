"""Three clocks, all in microseconds: the device's, the host's, and the wall's."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import TypeAlias

import cupy

Work: TypeAlias = Callable[[], object]

_SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""
FLUSH_BYTES = 2**28
SHORTEST_WAIT, LONGEST_WAIT = 2**18, 2**28
LONGEST_ROUND = 20_000


class DeviceClock:
    """Times work from a cold L2 cache, with its launches queued ahead of the device."""

    def __init__(self, repeats: int = 21) -> None:
        self.repeats = repeats
        self._spin = cupy.RawKernel(_SPIN, "spin")
        self._flush = cupy.empty(FLUSH_BYTES, "uint8")

    def _once(self, work: Work, wait: int) -> float | None:
        """One timing, or None if the device had to wait for the host."""
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._flush.data.memset_async(0, FLUSH_BYTES)
        self._spin((1,), (1,), (wait,))
        start.record()
        work()
        stop.record()
        was_late = start.done
        stop.synchronize()
        return None if was_late else 1e3 * float(cupy.cuda.get_elapsed_time(start, stop))

    def __call__(self, work: Work) -> float:
        work()
        times: list[float] = []
        wait = SHORTEST_WAIT
        while len(times) < self.repeats:
            if (taken := self._once(work, wait)) is not None:
                times.append(taken)
            elif (wait := 2 * wait) > LONGEST_WAIT:
                raise RuntimeError("the work waits for the device, so it cannot be queued ahead")
        return median(times)


def _per_call(work: Work, calls: int, *, until_done: bool) -> float:
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    if until_done:
        cupy.cuda.Device().synchronize()
    return 1e6 * (time.perf_counter() - start) / calls


def host_time(work: Work) -> float:
    """How long a call takes to return. Few calls at a time keep the launch queue from filling."""
    return median(_per_call(work, 5, until_done=False) for _ in range(7))


def wall_times(works: Mapping[str, Work], round_count: int = 40) -> dict[str, float]:
    """Time for each call in a loop. The contenders take turns, and each one's best round counts:
    a shared host switches between fast and slow spells, which medians would mix.
    """
    slowest = max(
        min(_per_call(work, 1, until_done=True) for _ in range(3)) for work in works.values()
    )
    calls = max(1, min(50, int(LONGEST_ROUND / slowest)))
    rounds = [
        {name: _per_call(work, calls, until_done=True) for name, work in works.items()}
        for _ in range(round_count)
    ]
    return {name: min(times[name] for times in rounds) for name in works}
