import gc
import subprocess
import sys
from functools import reduce

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._runtime import keep_alive
from cupy_kernels._runtime.device import current_device
from cupy_kernels._runtime.private_pool import PrivatePool
from tests.hardening.case import placed, results_of, widened
from tests.interop.calls import CALLS, assert_results, converted, fresh, names
from tests.psa import cases as psa_cases
from tests.support.calls import public
from tests.support.compare import assert_same

OWN = [
    (name, arguments | ({"check": False} if "rank_offset" in arguments else {}))
    for name, arguments in CALLS
    if set(arguments) - {"x", "dy"} or "gelu" in name
]


@pytest.mark.parametrize(("name", "arguments"), OWN, ids=names(OWN))
def test_every_function_can_be_captured(gpu, name, arguments):
    function = public(name)
    graph = ck.capture(function, **converted(gpu.put, arguments))
    assert_results(graph(), function(**fresh(arguments)), gpu.get)


@pytest.mark.parametrize("case", psa_cases.WORKLOAD, ids=str)
def test_psa_in_a_graph(device, case, monkeypatch):
    """The emulator's graphs run at once, but take the same way through cuBLAS."""
    matmul = device.cupy.matmul
    for function, arguments in case.calls():
        exact = results_of(function, converted(widened, arguments))
        with case.limited():
            given = placed(device, arguments)
            # The products that this records must change their way in the graph.
            function(**given)
            monkeypatch.setattr(device.cupy, "matmul", None)
            results = results_of(ck.capture(function, **given), {})
            monkeypatch.setattr(device.cupy, "matmul", matmul)
        for got, expected in zip(results, exact, strict=True):
            case.assert_accurate(device.get(got), expected)


def test_psa_can_be_the_first_work_of_a_process(gpu):
    code = """import cupy, cupy_kernels as ck
x = cupy.ones((2, 8, 4, 4), "f")
print(ck.capture(ck.psa, x, cupy.zeros((2, 49, 4, 4), "f"))().sum())"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "256.0\n", done.stderr


def test_allocating_between_replays(gpu):
    cupy, random = gpu.cupy, np.random.default_rng(0)
    x, w = (gpu.put(random.standard_normal(s, "f")) for s in ((8, 16, 20, 20), (16, 16, 3, 3)))
    labels, seed = gpu.put_all(random.integers(0, 16, (8, 9, 9)), np.uint64([0]))

    def step():
        y, through_conv = ck.vjp(ck.conv, ck.dropout(x, seed=seed), w, stride=2, activation="gelu")
        loss, through_loss = ck.vjp(ck.cross_entropy, y, labels)
        return loss, through_conv(through_loss(1), wrt="w").dw

    graph = ck.capture(step)
    for _ in range(3):
        gc.collect()
        cupy.get_default_memory_pool().free_all_blocks()
        others = [cupy.full(2**k, 7, "uint8") for k in range(9, 22) for _ in range(4)]
        x *= -0.9
        seed += 1
        for got, expected in zip(graph(), step(), strict=True):
            assert_same(gpu.get(got), gpu.get(expected))
        assert all((array == 7).all() for array in others)


def test_every_array_that_a_kernel_uses_is_noted(device):
    x, seed, labels, out = device.put_all(
        np.ones((2, 4)), np.uint64([1]), np.int8([0, 1]), np.ones(8)
    )
    # The second call of each is a replay.
    for _ in range(2):
        with keep_alive.keeping((noted := []).append):
            ck.relu(x, out=out.reshape(2, 4))
            ck.dropout(device.put(np.ones(2)), seed=seed)
            ck.cross_entropy(device.put(np.ones((2, 4))), labels)
        assert {a.data.ptr for a in (x, seed, labels, out)} <= {a.data.ptr for a in noted}


@pytest.mark.parametrize("is_replayed", [False, True])
def test_rebinding_an_array_frees_nothing_that_the_graph_reads(gpu, is_replayed):
    cupy = gpu.cupy
    state = {"x": cupy.ones((2, 4, 64)), "w": cupy.ones((4, 4, 1)), "dy": cupy.ones((2, 4, 32))}
    state["pullback"] = ck.vjp(ck.max_pool, state["x"], 2)[1]

    def step():
        return ck.conv(state["x"], state["w"]), state["pullback"](state["dy"])

    expected = [np.full((2, 4, 64), 4.0), np.resize([1.0, 0.0], (2, 4, 64))]
    if is_replayed:
        step()
    graph = ck.capture(step)
    state.clear()
    others = [cupy.full(2**k, 7, "uint8") for k in range(9, 14) for _ in range(8)]
    for got, values in zip(graph(), expected, strict=True):
        assert_same(gpu.get(got), values)
    assert all((array == 7).all() for array in others)


def test_a_graph_reuses_its_own_scratch(gpu):
    x = gpu.cupy.ones(2**18)
    graph = ck.capture(reduce, lambda y, _: ck.relu(y), range(20), x)
    assert graph._pool.blocks.total_bytes() <= 2 * x.nbytes
    assert (graph() == 1).all()


def test_a_dropped_graph_gives_its_memory_back(device):
    graph = ck.capture(list)
    blocks, malloc = graph._pool.blocks, graph._pool.malloc
    scratch, first, second = malloc(4096), malloc(2048), malloc(1024)
    del scratch
    assert blocks.total_bytes() == 4096 + 2048 + 1024
    del graph
    assert blocks.total_bytes() == 2048 + 1024
    del first
    assert blocks.total_bytes() == 1024
    del second
    assert blocks.total_bytes() == 0


def test_a_result_outlives_its_graph(gpu):
    graph = ck.capture(lambda x: ck.relu(ck.relu(x)), gpu.cupy.ones(2**18))
    blocks, y = graph._pool.blocks, graph()
    del graph
    assert blocks.total_bytes() == y.nbytes
    assert (y == 1).all()
    del y
    assert blocks.total_bytes() == 0


def test_a_graph_may_be_dropped_during_another_capture(gpu):
    x = gpu.cupy.ones(2**18)
    old = [ck.capture(ck.relu, x)]

    def work():
        old.clear()
        return ck.relu(x)

    assert (ck.capture(work)() == 1).all()


def test_precompiling_keeps_no_memory(device, monkeypatch):
    monkeypatch.setattr("cupy_kernels._core.graph.PrivatePool", lambda _: pool)
    pool = PrivatePool(current_device())
    ck.precompile(lambda: pool.malloc(2**20))
    assert pool.blocks.total_bytes() == 0


def test_nothing_runs_until_the_graph_does(gpu):
    total = gpu.cupy.zeros(1)
    graph = ck.capture(ck.add_tensor, total, gpu.cupy.ones(1))
    assert total.item() == 0
    with gpu.cupy.cuda.Stream() as stream:
        graph()
        assert graph() is total
        stream.synchronize()
    assert total.item() == 2


def test_a_failed_capture_leaves_the_device_usable(gpu):
    x = gpu.cupy.ones((1, 1, 1, 1))
    with pytest.raises(ValueError, match="seed must be given during graph capture"):
        ck.capture(ck.dropout, x)
    assert ck.psa(x, x).item() == 1


def test_work_must_be_callable():
    with pytest.raises(TypeError, match="capture: work must be callable, not int"):
        ck.capture(3)
