"""Compiling ahead, side by side, and with a word to a terminal."""

import io
import sys
import threading

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._runtime import compiler, progress
from tests.hardening.caches import clear_bounded_caches
from tests.interop.calls import WITH_OPTIONS, assert_results, converted, fresh, names
from tests.support.calls import public


@pytest.fixture
def compiled(device, monkeypatch):
    """The threads on which kernels have been compiled."""
    threads, module = [], device.cupy.RawModule

    def watch(**arguments):
        threads.append(threading.current_thread())
        return module(**arguments)

    clear_bounded_caches()
    monkeypatch.setattr(device.cupy, "RawModule", watch)
    return threads


@pytest.mark.parametrize(("name", "arguments"), WITH_OPTIONS, ids=names(WITH_OPTIONS))
def test_the_call_then_compiles_nothing(device, compiled, name, arguments):
    function, given = public(name), converted(device.put, arguments)
    assert ck.precompile(function, **given) is None
    assert compiled
    assert threading.current_thread() not in compiled
    for key, array in arguments.items():
        assert not isinstance(array, np.ndarray) or (device.get(given[key]) == array).all()
    compiled.clear()
    assert_results(function(**given), function(**fresh(arguments)), device.get)
    assert not compiled


def test_nothing_runs_even_if_it_could_be_replayed(device):
    total, one = device.put_all(np.zeros(4), np.ones(4))
    ck.add_tensor(total, one)
    ck.precompile(lambda: ck.add_tensor(total, ck.vjp(ck.dropout, one)[1](one)))
    ck.precompile(ck.add_tensor, total, one)
    assert (device.get(total) == 1).all()


def test_cupys_own_kernels_do_not_run_either(gpu):
    w = gpu.put(np.ones(4))
    ck.precompile(lambda: w.__isub__(ck.relu(w)))
    assert (gpu.get(w) == 1).all()


def test_kernels_compile_side_by_side(emulated, monkeypatch):
    both, module = threading.Barrier(2, timeout=20), emulated.cupy.RawModule

    def meet(**arguments):
        both.wait()
        return module(**arguments)

    clear_bounded_caches()
    monkeypatch.setattr(compiler, "cpu_count", lambda: 2)
    monkeypatch.setattr(emulated.cupy, "RawModule", meet)
    x = emulated.put(np.float32([-1, 2]))
    ck.precompile(lambda: ck.relu(ck.tanh(x)))
    assert emulated.get(ck.relu(x)).tolist() == [0, 2]


def test_errors_reach_the_caller(emulated, monkeypatch):
    x = emulated.put(np.float32([-1, 2]))
    with pytest.raises(TypeError, match="precompile: f must be callable, not int"):
        ck.precompile(3)
    with pytest.raises(ValueError, match="p must be from 0 to 1"):
        ck.precompile(ck.dropout, x, 2)
    clear_bounded_caches()
    with monkeypatch.context() as patch:
        patch.setattr(emulated.cupy, "RawModule", lambda **_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ck.precompile(ck.relu, x)
    assert emulated.get(ck.relu(x)).tolist() == [0, 2]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_is_told_of_slow_compiling(monkeypatch, is_terminal):
    now, screen = [0.0], io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress, "_progress", progress._Progress())
    for _ in range(4):
        with progress.compiling():
            now[0] += progress.PATIENCE / 2
    lines = [line.strip() for line in screen.getvalue().split("\r") if line.strip()]
    expected = [f"cupy_kernels: compiling kernels for their first use, {n} done" for n in (2, 3)]
    assert lines == expected * is_terminal
    assert "\n" not in screen.getvalue()
    assert screen.getvalue().endswith(" \r") == is_terminal
