"""The rules for arrays, dtypes and `out=`, and the errors for breaking them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.psa.problems import cases, make_case, run
from tests.support.arrays import FLOATS, laid_out, writable_layouts
from tests.support.compare import assert_same


@given(case=cases(st.sampled_from(FLOATS[::2])), layout=writable_layouts)
def test_any_out(backend, case, layout):
    out = backend.put(laid_out(np.full_like(case.x, np.nan), layout))
    dy, x, attention = backend.put_all(case.dy, case.x, case.attention)
    y, pullback = ck.vjp(ck.psa, x, attention, **case.options, out=out)
    assert y is out
    case.check(*map(backend.get, (out, *pullback(dy))))
    for array, original in ((dy, case.dy), (x, case.x), (attention, case.attention)):
        assert_same(backend.get(array), original)


@pytest.mark.parametrize("through_vjp", [False, True])
@pytest.mark.parametrize("overlap", ["x", "reversed x", "attention"])
def test_out_may_overlap_an_input(backend, overlap, through_vjp):
    case = make_case((1, 40, 6, 7))
    dy, x, attention = backend.put_all(case.dy, case.x, case.attention)
    out = {"x": x, "reversed x": x[:, ::-1], "attention": attention[:, 50:90]}[overlap]
    if through_vjp:
        _, pullback = ck.vjp(ck.psa, x, attention, out=out)
        case.check(None, *map(backend.get, pullback(dy)))
    else:
        ck.psa(x, attention, out=out)
    case.check(backend.get(out))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "fortran"])
def test_results_keep_their_arguments_layout(backend, layout):
    case = make_case((2, 3, 4, 5), layouts=("contiguous", layout, layout))
    dy, x, attention = backend.put_all(case.dy, case.x, case.attention)
    dx, dattention = ck.psa_backward(dy, x, attention)
    assert ck.psa(x, attention).strides == dx.strides == x.strides
    assert dattention.strides == attention.strides


@pytest.mark.parametrize("whole", [np.int8, np.int64, np.bool_])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_integers_take_the_float_type(backend, whole, dtype):
    case = make_case((1, 3, 4, 5), dtype)
    integers = (case.x.astype(float) * 3).astype(whole)
    case.x = integers.astype(dtype)
    expected = run(backend, case)
    case.x = integers
    for got, wanted in zip(run(backend, case), expected, strict=True):
        assert_same(got, wanted)


def test_integers_alone_are_float64(backend):
    y = backend.call(ck.psa, np.arange(2).reshape(1, 1, 1, 2), np.zeros((1, 3, 1, 2), int))
    assert_same(y, np.full((1, 1, 1, 2), 0.5))


def test_lists_give_numpy():
    assert_same(ck.psa([[[[2.0]]]], [[[[7]]]]), np.full((1, 1, 1, 1), 2.0))


@pytest.mark.parametrize("size", [3, np.int64(3), [3, 3], (np.int8(3), 3), np.array([3, 3])])
@pytest.mark.parametrize("factor", [2, 2.0, np.float16(2), np.int32(2)])
def test_ways_to_write_sizes_and_scalars(size, factor):
    case = make_case((1, 2, 3, 4), mask_size=3, normalization_factor=2)
    case.check(ck.psa(case.x, case.attention, size, normalization_factor=factor))


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


BAD_ARGUMENTS = [
    ({"mask_size": 5}, ValueError, r"attention has 9 channels, but mask_size \(5, 5\) needs 25"),
    ({"mask_size": None}, ValueError, r"attention has 9 channels, but mask_size \(7, 9\) needs 63"),
    ({"mask_size": (3, 3, 1)}, ValueError, "mask_size must be a positive int or 2 of them"),
    ({"mask_size": (-3, -3)}, ValueError, "mask_size must be a positive int"),
    ({"mask_size": 3.0}, TypeError, "mask_size must be an int or 2 ints, not 3.0"),
    ({"mask_size": True}, TypeError, "mask_size must be an int"),
    ({"compact": True}, ValueError, "compact=True takes no mask_size, but got 3"),
    ({"compact": True, "mask_size": None}, ValueError, "attention has 9 channels, .* needs 20"),
    ({"mode": "gather"}, ValueError, "mode must be 'collect' or 'distribute', not 'gather'"),
    ({"softmax": "no"}, TypeError, "softmax must be True or False, not 'no'"),
    ({"tf32": None}, TypeError, "tf32 must be True or False"),
    ({"normalization_factor": 0}, ValueError, "normalization_factor must be None or"),
    ({"normalization_factor": np.nan}, ValueError, "normalization_factor must be None or"),
    ({"normalization_factor": 1e300}, ValueError, "normalization_factor must be None or"),
    ({"normalization_factor": "2"}, TypeError, "normalization_factor must be a real number"),
    ({"x": zeros(3, 4, 5)}, ValueError, r"x must have 4 axes \(N, C, H, W\), but has shape"),
    ({"x": zeros(2, 3, 5, 4)}, ValueError, r"attention has shape \(2, 9, 4, 5\), but x of shape"),
    ({"x": zeros(1, 3, 4, 5)}, ValueError, "attention has shape"),
    ({"attention": zeros(9, 4, 5)}, ValueError, "attention must have 4 axes"),
    ({"attention": zeros(2, 9, 4, 5, dtype=float)}, TypeError, "attention is float64, but x is"),
    ({"x": zeros(2, 3, 4, 5, dtype=complex)}, TypeError, "x must be float16, .* not complex128"),
    ({"x": None}, TypeError, "x must be a CuPy array, a NumPy array or a list, not NoneType"),
    ({"out": zeros(2, 3, 5, 4)}, ValueError, r"out has shape \(2, 3, 5, 4\), but the result has"),
    ({"out": zeros(2, 3, 4, 5, dtype=float)}, TypeError, "out is float64, but the result is"),
    ({"out": np.broadcast_to(zeros(5), (2, 3, 4, 5))}, ValueError, "out must give each element"),
    ({"out": [0.0]}, TypeError, "out must be a .* array.*, not list"),
]


@pytest.mark.parametrize(("change", "error", "message"), BAD_ARGUMENTS)
def test_bad_arguments_change_nothing(backend, launches, change, error, message):
    case = make_case((2, 3, 4, 5), mask_size=3)
    out = backend.put(case.dy)
    given = {"x": case.x, "attention": case.attention, "mask_size": 3} | change
    arguments = {k: backend.put(v) if isinstance(v, np.ndarray) else v for k, v in given.items()}
    with pytest.raises(error, match=f"^psa: {message}"):
        ck.psa(**{"out": out} | arguments)
    assert not launches
    assert_same(backend.get(out), case.dy)


def test_bad_gradient_arguments(backend):
    case = make_case((2, 3, 4, 5))
    dy, x, attention = backend.put_all(case.dy, case.x, case.attention)
    with pytest.raises(ValueError, match=r"psa_backward: dy has shape \(2, 2, 4, 5\), but the"):
        ck.psa_backward(dy[:, :2], x, attention)
    for wrt in ("dx", ()):
        with pytest.raises(ValueError, match=r"psa_backward: wrt must name some of \('x', 'att"):
            ck.psa_backward(dy, x, attention, wrt=wrt)
    with pytest.raises(TypeError, match="psa_backward: wrt must be a name or several names"):
        ck.psa_backward(dy, x, attention, wrt=0)
    _, pullback = ck.vjp(ck.psa, x, attention)
    with pytest.raises(TypeError, match="psa_backward: dy is float64, but x is float32"):
        pullback(backend.put(case.dy.astype(float)))
    with pytest.raises(ValueError, match="psa_backward: out takes one array"):
        pullback(dy, out=dy)


def test_bad_vjp_arguments():
    with pytest.raises(TypeError, match="vjp: f must be a cupy_kernels function"):
        ck.vjp(ck.psa_backward, [1.0])
    with pytest.raises(TypeError, match="psa: missing a required argument: 'attention'"):
        ck.vjp(ck.psa, [1.0])


def test_host_arrays_that_cannot_be_used():
    case = make_case((1, 1, 1, 2))
    with pytest.raises(ValueError, match="psa: x is not an array of numbers"):
        ck.psa([[1.0], [1.0, 2.0]], case.attention)
    with pytest.raises(TypeError, match=r"psa: x must be .* not MaskedArray"):
        ck.psa(np.ma.array(case.x), case.attention)
    case.dy.flags.writeable = False
    with pytest.raises(ValueError, match="psa: out must be writable"):
        ck.psa(case.x, case.attention, out=case.dy)


def test_numpy_and_cupy_do_not_mix(device):
    case = make_case((1, 2, 3, 4))
    x, attention = device.put_all(case.x, case.attention)
    with pytest.raises(TypeError, match="attention is a NumPy array, but x is a CuPy array"):
        ck.psa(x, case.attention)
    with pytest.raises(TypeError, match="out is a NumPy array, but x is a CuPy array"):
        ck.psa(x, attention, out=case.dy)
    with pytest.raises(TypeError, match="psa: x is not an array of numbers"):
        ck.psa([x[0]], case.attention)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_work_runs_on_the_arrays_device(emulated, dtype):
    case = make_case((1, 3, 24, 24), dtype, mask_size=5)
    with emulated.cupy.cuda.Device(1):
        dy, x, attention = emulated.put_all(case.dy, case.x, case.attention)
    y, pullback = ck.vjp(ck.psa, x, attention, 5)
    results = y, *pullback(dy)
    assert [array.data.device_id for array in results] == [1, 1, 1]
    assert emulated.cupy.cuda.runtime.getDevice() == 0
    case.check(*map(emulated.get, results))
    with pytest.raises(ValueError, match="attention is a CuPy array on device 0, but x is"):
        ck.psa(x, emulated.put(case.attention), 5)
