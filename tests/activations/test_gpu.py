"""What only a real GPU can show: streams, graphs and very large arrays."""

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._blocks.activations.problem import Draws
from cupy_kernels._blocks.philox import uniform
from tests.support.compare import assert_same
from tests.support.streams import delayed_stream


def test_work_is_queued_on_the_current_stream(gpu):
    pairs = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)

    def chain(x):
        y, pullback = ck.vjp(ck.gelu, ck.exp_log_pow(x, 2))
        return ck.add_tensor(pullback(x), y[0])

    source = gpu.put(pairs)
    got = delayed_stream(gpu.cupy, lambda: chain(source.copy()))
    assert_same(gpu.get(got), gpu.call(chain, pairs))


def test_a_graph_varies_its_seed_through_an_array(gpu):
    x, out, seed = gpu.put_all(np.float32([-1] * 9), np.float32([0] * 9), np.uint64([0]))
    ck.rrelu(x, 0, 1, training=True, seed=seed, out=out)
    with gpu.cupy.cuda.Stream() as stream:
        stream.begin_capture()
        with pytest.raises(ValueError, match="rrelu: seed must be given during graph capture"):
            ck.rrelu(x, training=True, out=out)
        ck.rrelu(x, 0, 1, training=True, seed=seed, out=out)
        graph = stream.end_capture()
        for value in (1, 2):
            seed.fill(value)
            graph.launch()
            assert (-out).get().tolist() == uniform(Draws(value), (9,)).tolist()


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    rows, cols = 65_539, 65_537
    x = gpu.cupy.full((rows, cols), -1, np.float16)
    y = ck.rrelu(x, 0, 1, training=True, seed=4)
    for row in (0, 2**14, 2**15, rows - 1):
        assert_same(-y[row].get(), uniform(Draws(4, row * cols), (cols,)).astype(np.float16))

    bias = gpu.put((np.arange(rows) % 1000).astype(np.float16).reshape(rows, 1))
    ck.add_tensor(x, bias)
    ck.relu_backward(x[::-1], x, out=y)
    expected = (bias[::-1] - 1) * (bias > 1)
    assert (y == expected).all()
