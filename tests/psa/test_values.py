"""`psa` and its gradients against the definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.psa.problems import MODES, cases, make_case, run
from tests.support.arrays import FLOATS, layouts
from tests.support.compare import assert_accurate_overall, assert_same


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@given(data=st.data())
def test_any_shape_and_options(backend, dtype, data):
    case = data.draw(cases(st.just(dtype)))
    case.check(*run(backend, case))


@given(case=cases(layouts=layouts))
def test_any_strides(backend, case):
    case.check(*run(backend, case))


@given(case=cases(st.sampled_from(FLOATS[::2])))
def test_plain_calls_and_wrt_give_the_bits_of_vjp(backend, case):
    y, dx, dattention = run(backend, case)
    assert_same(backend.call(ck.psa, case.x, case.attention, **case.options), y)
    for wrt in (None, "x", ["attention"], ("attention", "x")):
        arrays = case.dy, case.x, case.attention
        gradients = backend.call(ck.psa_backward, *arrays, **case.options, wrt=wrt)
        for name, got, expected in zip(
            ("x", "attention"), gradients, (dx, dattention), strict=True
        ):
            if wrt is None or name in wrt:
                assert_same(got, expected)
            else:
                assert got is None


@given(case=cases(st.just(np.dtype(np.float64))))
def test_gradients_match_finite_differences(backend, case):
    def loss(x, attention):
        return np.vdot(case.dy, backend.call(ck.psa, x, attention, **case.options))

    _, dx, dattention = run(backend, case)
    random = np.random.default_rng(0)
    for gradient, (in_x, in_attention) in ((dx, (1e-5, 0)), (dattention, (0, 1e-5))):
        direction = random.standard_normal(gradient.shape)
        x_step = in_x and in_x * direction
        attention_step = in_attention and in_attention * direction
        ahead = loss(case.x + x_step, case.attention + attention_step)
        behind = loss(case.x - x_step, case.attention - attention_step)
        slope = np.vdot(gradient, direction)
        assert (ahead - behind) / 2e-5 == pytest.approx(slope, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_whole_results_are_accurate(backend, dtype, mode):
    case = make_case((1, 70, 13, 17), dtype, mask_size=(15, 20), mode=mode)
    for got, (exact, _) in zip(run(backend, case), case.exact(), strict=True):
        assert_accurate_overall(got, exact)


@pytest.mark.parametrize("mode", MODES)
def test_more_tiles_than_a_block_has_warps(backend, mode):
    for shape in ((1, 2, 34, 33), (1, 1100, 3, 2)):
        case = make_case(shape, mask_size=(9, 40), mode=mode)
        case.check(*run(backend, case))


@pytest.mark.parametrize(
    ("height", "width", "mask_size"), [(32, 32, 63), (32, 32, 66), (32, 64, (97, 65))]
)
def test_published_sizes(backend, height, width, mask_size):
    case = make_case((1, 2, height, width), mask_size=mask_size)
    case.check(*run(backend, case))


@pytest.mark.parametrize("shape", [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 0, 5), (2, 3, 4, 0)])
def test_empty_arrays(backend, shape):
    case = make_case(shape, mask_size=3)
    y, dx, dattention = run(backend, case)
    assert y.shape == dx.shape == shape
    assert_same(dattention, np.zeros_like(case.attention))


def test_pullback_can_be_called_again(backend):
    case = make_case((2, 3, 4, 5))
    _, pullback = ck.vjp(ck.psa, *backend.put_all(case.x, case.attention))
    first, doubled, again = (backend.call(pullback, scale * case.dy) for scale in (1, 2, 1))
    case.check(None, *first)
    for one, two, same in zip(first, doubled, again, strict=True):
        assert_same(two, 2 * one)
        assert_same(same, one)
