"""A call that runs out of memory raises CuPy's error, has written nothing, and can be repeated."""

from contextlib import contextmanager
from inspect import signature
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._runtime import recording, replay
from tests.hardening import threads, workload
from tests.hardening.case import placed, results_of, run
from tests.hardening.phantom import living, planning
from tests.interop.calls import WITH_OPTIONS, names
from tests.support.calls import public


@contextmanager
def memory_for(backend, arrays):
    """Only this many allocations succeed. Gives the type of the error."""
    cupy, made = backend.cupy, count()
    if backend.name == "gpu":
        roomy, full = cupy.get_default_memory_pool(), cupy.cuda.MemoryPool()
        full.set_limit(size=1)

        def allocate(size):
            return (roomy if next(made) < arrays else full).malloc(size)

        with cupy.cuda.using_allocator(allocate):
            yield cupy.cuda.memory.OutOfMemoryError
        return

    def allocate(size, plain=cupy.ndarray.allocate):
        if next(made) >= arrays:
            raise MemoryError
        return plain(size)

    with patch.object(cupy.ndarray, "allocate", allocate):
        yield MemoryError


def until_it_fits(backend, function, arguments, check_failure):
    """Fail at each allocation in turn, and return the results once there is room for them all."""
    arrays = 0
    while True:
        with memory_for(backend, arrays) as error:
            try:
                return results_of(function, arguments)
            except error:
                assert recording.active() is None
        check_failure()
        arrays += 1


def with_out(function, arguments, result):
    if "out" not in signature(function).parameters:
        return arguments
    return arguments | {"out": np.full(result.shape, 7, result.dtype)}


def assert_recovers(backend, function, arguments):
    result, *_ = run(backend, function, arguments)
    for hosts in arguments, with_out(function, arguments, result):
        expected = run(backend, function, hosts)
        replay.forget()
        arrays = {name: host for name, host in hosts.items() if isinstance(host, np.ndarray)}
        # The first success is recorded, so the second round fails inside replays.
        for _ in range(2):
            given = placed(backend, hosts)

            def check_failure(given=given, arrays=arrays):
                for name, host in arrays.items():
                    assert backend.get(given[name]).tobytes() == host.tobytes(), name

            results = until_it_fits(backend, function, given, check_failure)
            assert [backend.get(a).tobytes() for a in results] == [a.tobytes() for a in expected]


@pytest.mark.parametrize(("name", "arguments"), WITH_OPTIONS, ids=names(WITH_OPTIONS))
def test_each_allocation_may_fail_on_the_emulator(emulated, name, arguments):
    assert_recovers(emulated, public(name), arguments)


@pytest.mark.parametrize("case", threads.CASES, ids=str)
def test_each_allocation_may_fail(gpu, case):
    for function, arguments in case.calls()[:2]:
        assert_recovers(gpu, function, arguments)


def test_no_plan_touches_what_it_updates_until_it_has_all_its_memory():
    with planning() as phantom:
        for case in workload.WORKLOAD:
            function, arguments = case.calls()[0]
            with case.limited():
                result = results_of(function, placed(phantom, arguments))[0]
                given = placed(phantom, with_out(function, arguments, result))
                written = [given[name] for name in given if name in ("out", "dest", "running_var")]
                held = len(living)

                def check_failure(case=case, written=written, held=held):
                    assert not any(array.data.mem.is_used for array in written), case
                    assert len(living) <= held, case

                until_it_fits(phantom, function, given, check_failure)
                assert all(array.data.mem.is_used for array in written), case


def test_a_result_that_no_card_holds(gpu):
    x = gpu.put(np.float64([[[[1, 3]]]]))
    with pytest.raises(gpu.cupy.cuda.memory.OutOfMemoryError):
        ck.resize(x, (2**18, 2**19))
    assert gpu.get(ck.resize(x, (1, 4))).ravel().tolist() == [1, 1.5, 2.5, 3]
