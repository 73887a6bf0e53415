"""Bad tables, bad shapes, and the rules that every function keeps."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.rank import tables
from tests.rank.oracle import assert_right, check, operands, results
from tests.support.arrays import WRITABLE_LAYOUTS, laid_out
from tests.support.compare import assert_same

# A column, its value and the complaint.
FAULTS = [
    (0, 3, "own rank 3, but a table of 5 columns has ranks up to 2"),
    (3, 2**31 - 1, "peer rank 2147483647 in slot 1, but"),
    (2, 300, "peer row 300 in slot 0, but rows run from 0 to 299"),
    (4, -1, "peer row -1 in slot 1"),
    (2, 2**32, "peer row 4294967296 in slot 0"),
    (1, 2**32 + 1, "peer rank 4294967297 in slot 0"),
]


def arrays_of(kind=tables.one_row, n=300):
    random = np.random.default_rng(0)
    return operands(random, kind(random, n, 2), 3, 5, np.float64)


@pytest.mark.parametrize(("col", "value", "message"), FAULTS)
def test_a_bad_table_is_named_or_else_ignored(backend, col, value, message):
    dy, x, table, param = arrays_of()
    table = table.astype(np.int64 if value >= 2**31 else np.int32)
    y = backend.put(np.zeros_like(dy))
    # The second call repeats what the first one recorded.
    ck.rank_attention(*backend.put_all(x, table, param), out=y)
    before, table[[280, 170], col] = backend.get(y), value
    with pytest.raises(IndexError, match=f"rank_attention: row 170 of rank_offset has {message}"):
        ck.rank_attention(*backend.put_all(2 * x, table, param), out=y)
    assert_same(backend.get(y), before)
    check(backend, dy, x, table, param, check=False)


def test_every_function_guards_against_a_bad_table(backend):
    dy, x, table, param = arrays_of(n=4)
    absent, bad = table.copy(), table.copy()
    absent[2, 1], bad[2, 2] = 0, 10**9
    for function, before, after in [
        (ck.rank_attention_backward, [dy, x], [param]),
        (ck.rank_expand_input, [x], []),
        (ck.rank_expand_input_backward, [np.ones((4, 6)), x], []),
        (ck.rank_expand_param, [param], []),
        (ck.rank_expand_param_backward, [np.ones((24, 5)), param], []),
        (ck.rank_merge_param_grad, [np.ones((24, 5))], []),
    ]:
        with pytest.raises(IndexError, match=f"{function.__name__}: row 2 .* row 1000000000"):
            backend.call(function, *before, bad, *after)
        np.testing.assert_equal(
            backend.call(function, *before, bad, *after, check=False),
            backend.call(function, *before, absent, *after),
        )
    with pytest.raises(IndexError, match="row 2"):
        results(backend, dy, x, bad, param)


def test_a_repeated_call_reads_the_new_table(device, launches):
    check(device, *arrays_of(tables.pages, 40))
    launches.clear()
    check(device, *arrays_of(tables.arbitrary, 40))
    assert not launches, "the calls were not replayed"


def test_the_pullback_does_not_check_again(device, launches):
    dy, *arguments = device.put_all(*arrays_of(n=4))
    ck.vjp(ck.rank_attention, *arguments)[1](dy)
    assert sum("find_bad_row" in name for name in launches) == 1


@pytest.mark.parametrize("cell", ["int8", "uint16", "uint32", "uint64"])
def test_any_integers_make_a_table(native, cell):
    dy, x, table, param = arrays_of(tables.pages, 100)
    got = results(native, dy, x, table.clip(0).astype(cell), param)
    assert_right(got, dy, x, table, param)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_any_out(backend, layout):
    dy, *arguments = arrays_of(n=9)
    out = backend.put(laid_out(dy, layout))
    assert ck.rank_attention(*backend.put_all(*arguments), out=out) is out
    assert_same(backend.get(out), backend.call(ck.rank_attention, *arguments))


def test_out_may_be_x(backend):
    random = np.random.default_rng(0)
    arrays = operands(random, tables.pages(random, 99, 2), 3, 3, np.float64)
    dy, x, table, param = backend.put_all(*arrays)
    y, pullback = ck.vjp(ck.rank_attention, x, table, param, out=x)
    assert y is x
    assert_right([backend.get(a) for a in (y, *pullback(dy))], *arrays)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.ones(4)}, ValueError, r"x must have 2 axes \(n, D\), but has shape \(4,\)"),
        ({"x": np.ones((5, 3))}, ValueError, "x has 5 rows, but rank_offset has 4"),
        ({"x": np.ones((4, 3), "f")}, TypeError, "param is float64, but x is float32"),
        ({"rank_offset": np.ones((4, 5))}, TypeError, "rank_offset must hold integers, not float"),
        ({"rank_offset": np.ones((4, 4), int)}, ValueError, r"rank_offset must .* not \(4, 4\)"),
        ({"rank_offset": np.ones((4, 1), int)}, ValueError, r"rank_offset must .* R >= 1"),
        ({"rank_offset": np.ones((4, 515), int)}, ValueError, "a table can have up to 256 ranks"),
        ({"param": np.ones((13, 5))}, ValueError, r"param .* \(12, O\) or \(2, 2, 3, O\)"),
        ({"param": np.ones((4, 3, 5))}, ValueError, r"param has shape \(4, 3, 5\), but with R = 2"),
        ({"param": np.ones((1, 4, 3, 5))}, ValueError, "param has shape"),
        ({"check": "yes"}, TypeError, "check must be True or False"),
        ({"tf32": None}, TypeError, "tf32 must be True or False"),
    ],
)
def test_errors_come_before_any_launch(backend, launches, change, error, message):
    arguments = dict(zip(("x", "rank_offset", "param"), arrays_of(n=4)[1:], strict=True)) | change
    arguments = {k: backend.put(v) if hasattr(v, "shape") else v for k, v in arguments.items()}
    with pytest.raises(error, match=f"rank_attention: {message}"):
        ck.rank_attention(**arguments)
    assert not launches


def test_a_table_on_the_host_does_not_go_with_device_arrays(device):
    _, x, table, param = arrays_of(n=4)
    with pytest.raises(TypeError, match="rank_offset is a NumPy array, but x is a CuPy array"):
        ck.rank_attention(device.put(x), table, device.put(param))


def test_shapes_of_the_building_blocks():
    table = np.ones((3, 5), int)
    with pytest.raises(ValueError, match=r"with R = 2 it must be \(4\*D, O\) or \(2, 2, D, O\)"):
        ck.rank_expand_param(np.ones((6, 2)), table)
    with pytest.raises(ValueError, match=r"expanded_grad has 8 rows, but .* each of the 6 slots"):
        ck.rank_merge_param_grad(np.ones((8, 2)), table)
