import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.interop.calls import CALLS, RANDOM, UNBATCHED, assert_results, converted, fresh, names
from tests.support.arrays import BFLOAT16, generators
from tests.support.calls import public
from tests.support.compare import assert_same

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(random, array, put=np.asarray):
    """In uneven chunks, some of which are empty."""
    cuts = ([0, *sorted(random.integers(0, n + 1, random.integers(3))), n] for n in array.shape)
    array.flags.writeable = False
    return da.from_array(put(array), [tuple(np.diff(c).tolist()) for c in cuts], asarray=False)


def whole(name, arguments):
    arguments = fresh(arguments)
    result = public(name)(**arguments)
    if name == "batch_norm" and arguments["training"] and "running_mean" in arguments:
        return result, arguments["running_mean"], arguments["running_var"]
    return result


def computed(lazy, get=np.asarray):
    values = get(lazy.compute())
    assert (lazy.shape, lazy.dtype) == (values.shape, values.dtype)
    return values


def run_and_check(name, arguments, random, put=np.asarray, get=np.asarray):
    lazy = ck.dask.apply(public(name), **converted(lambda a: chunked(random, a, put), arguments))
    assert_results(lazy, whole(name, arguments), lambda array: computed(array, get))


def test_every_function_is_tried():
    assert set(ck.__all__) - set(names(CALLS)) == set(
        """adam_state adam_step add_tensor capture checkpoint custom_vjp grad precompile
        stop_gradient value_and_grad vjp""".split()
    )


@pytest.mark.parametrize(("name", "arguments"), CALLS + UNBATCHED, ids=names(CALLS + UNBATCHED))
@settings(max_examples=3)
@given(generators)
def test_any_chunks_give_the_whole_result(name, arguments, random):
    run_and_check(name, arguments, random)


@given(st.sampled_from([call for call in CALLS if np.ndim(call[1].get("x")) == 4]), generators)
def test_an_empty_batch(call, random):
    name, arguments = call
    batched = {
        key: arguments[key][:0]
        for key in ("x", "dy", "attention", "grid", "residual")
        if key in arguments
    }
    run_and_check(name, arguments | batched, random)


@pytest.mark.parametrize(
    ("name", "others", "kept"),
    [
        ("linear", [(5, 4)], [0, 1, 2]),
        ("matmul", [(4, 1, 4, 5)], [0, 1, 2]),
        ("layer_norm", [], [0, 1, 2]),
        ("rms_norm", [], [0, 1, 2]),
        ("glu", [], [0, 1, 2]),
        ("instance_norm", [(4,)], [0, 1]),
    ],
)
def test_dense_layers_and_norms_keep_their_chunks(name, others, kept):
    y = ck.dask.apply(public(name), da.ones((4, 4, 4, 4), chunks=2), *map(np.ones, others))
    assert [axis for axis, sizes in enumerate(y.chunks) if len(sizes) > 1] == kept


def test_cupy_chunks(gpu):
    random = np.random.default_rng(0)
    for name, arguments in CALLS:
        if set(arguments) - {"x", "dy"} or name.startswith("gelu"):
            run_and_check(name, arguments, random, gpu.cupy.asarray, gpu.get)
    y = ck.dask.apply(ck.conv, da.from_array(gpu.cupy.ones((1, 1, 1), "f")), [[[0.5]]])
    assert_same(computed(y, gpu.get), np.float32([[[0.5]]]))
    with pytest.raises(TypeError, match="w has chunks of numpy, but x has chunks of cupy"):
        ck.dask.apply(ck.conv, da.from_array(gpu.cupy.ones((1, 1, 1))), np.ones((1, 1, 1)))


def test_a_cluster_of_two_processes():
    distributed = pytest.importorskip("distributed")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        random = np.random.default_rng(0)
        with dask.config.set(scheduler=client):
            for name, arguments in CALLS:
                if name.startswith(("conv", "batch_norm", "cross_entropy", "dropout", "psa")):
                    run_and_check(name, arguments, random)
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(counts) == 2
    assert min(counts.values()) > 0


def test_nothing_runs_until_it_is_computed_and_free_axes_keep_their_chunks():
    def fail(block):
        raise AssertionError("computed")

    x = da.ones((10**6, 4, 100, 100), chunks=(10**5, 2, 50, 50)).map_blocks(fail, meta=np.ones(0))
    assert ck.dask.apply(ck.gelu, x).chunks == x.chunks
    assert ck.dask.apply(ck.max_pool, x, 2).chunks == (*x.chunks[:2], (50,), (50,))
    y = ck.dask.apply(ck.conv, x, np.ones((3, 4, 1, 1)))
    assert y.chunks == (x.chunks[0], (3,), (100,), (100,))
    with pytest.raises(AssertionError, match="computed"):
        y[0].compute()


def test_a_fresh_seed_is_drawn_once():
    x = da.ones(200, chunks=50)
    for f, options in (ck.dropout, {}), (ck.activation, {"mode": ("rrelu", {"training": True})}):
        first, second = (ck.dask.apply(f, -x, **options) for _ in range(2))
        assert_same(first.compute(), first.compute())
        assert (first != second).any().compute()
        assert (first[:50] != first[50:100]).any().compute()


def test_statistics_merge_exactly():
    x = np.float32([[9999, 0.1], [10000, 0.1], [10001, 0.1]])
    old = {"running_mean": np.zeros(2, "f"), "running_var": np.ones(2, "f")}
    result = ck.dask.apply(
        ck.batch_norm, da.from_array(x, 1), training=True, momentum=1, eps=0.0625, **old
    )
    assert_same(result.running_mean.compute(), x[1])
    assert_same(result.running_var.compute(), np.float32([1, 0]))
    assert not result.y[:, 1].any().compute()
    assert [array.tolist() for array in old.values()] == [[0, 0], [1, 1]]


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
def test_half_types_are_summed_in_float32(dtype):
    dy = da.from_array(np.array([2048, *[1] * 16], dtype).reshape(-1, 1, 1), 1)
    assert_same(computed(ck.dask.apply(ck.conv_backward_bias, dy)), np.array([2064], dtype))
    logits, labels = np.tile(np.array([40, 0], dtype), (4096, 1)), np.ones(4096, np.uint8)
    lazy = da.from_array(logits, (3000, 2))
    assert computed(ck.dask.apply(ck.cross_entropy, lazy, labels)) == 40
    assert (computed(ck.dask.apply(ck.cross_entropy_backward, 4096, lazy, labels)) == [1, -1]).all()
    x, weight = np.arange(12).reshape(6, 2).astype(dtype), np.float32([2, 3])
    options = {"training": True, "weight": weight}
    got = ck.dask.apply(ck.batch_norm_backward, x[::-1] ** 2, da.from_array(x, 4), **options)
    for lazy, exact in zip(
        got[:2], ck.batch_norm_backward(x[::-1] ** 2, x, **options), strict=False
    ):
        assert lazy.dtype == exact.dtype
        np.testing.assert_allclose(computed(lazy).astype(float), exact.astype(float), 2**-7)


def test_refusals():
    x = da.ones((4, 3), chunks=2)
    for error, message, arguments, options in [
        (ValueError, "relu: Dask may run a task twice", (ck.relu, x), {"out": x}),
        (ValueError, "add_tensor: Dask may run a task twice", (ck.add_tensor, x, x), {}),
        (ValueError, "a beta other than 0 needs out", (ck.activation, x, "relu"), {"beta": 1}),
        (TypeError, "apply: f must be a cupy_kernels operator", (np.tanh, x), {}),
        (TypeError, "apply: f must be a cupy_kernels operator", (ck.vjp, ck.relu, x), {}),
        (TypeError, "relu: too many", (ck.relu, x, x), {}),
        (TypeError, "x must be a Dask, CuPy or NumPy array, not dict", (ck.relu, {}), {}),
        (TypeError, "x must be .* not MaskedArray", (ck.relu, np.ma.ones(2)), {}),
        (TypeError, "x must be .* holds a MaskedArray", (ck.relu, [np.ma.ones(2)]), {}),
        (ValueError, "x has chunks of unknown size", (ck.relu, x[x > 0]), {}),
        (ValueError, r"dy has shape \(3, 3\)", (ck.relu_backward, x[1:], x), {}),
        (ValueError, "seed must be that of the forward pass", (ck.dropout_backward, x, x), {}),
        (ValueError, "mode 'rrelu' takes", (ck.activation, x, (RANDOM[0], {"p": 1})), {}),
    ]:
        with pytest.raises(error, match=message):
            ck.dask.apply(*arguments, **options)


def test_the_limit_on_elements_is_for_a_chunk():
    assert ck.dask.apply(ck.relu, da.ones((4, 2**36), chunks=(1, -1))).numblocks == (4, 1)


def test_lists_scalars_and_options_that_change_later():
    slope = np.array(0.5)
    mode = "leaky_relu", {"negative_slope": slope}
    x = da.ones((2, 1, 2), chunks=1, dtype=np.float32)
    y = ck.dask.apply(ck.conv, x, [[[-0.5]]], stride=np.array(2), activation=mode)
    slope[...], mode[1]["negative_slope"] = 3, 4
    assert_same(computed(y), np.full((2, 1, 1), -0.25, np.float32))


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1e18), (np.float64, 1e153)])
def test_squares_that_overflow_where_the_variance_does_not(dtype, size):
    signs = np.resize([1.0, -1.0], (4000, 1))
    y = ck.dask.apply(ck.batch_norm, da.from_array(dtype(size * signs), 1500), training=True)
    np.testing.assert_allclose(computed(y), signs, 1e-6)


def test_query_planning_is_refused_clearly():
    code = "import dask.array as da, cupy_kernels as ck; ck.dask.apply(ck.relu, da.ones(2))"
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"NotImplementedError: ck.dask.apply needs to_delayed" in done.stderr
