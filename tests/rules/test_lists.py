"""Lists, masked arrays and byte order."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests import emulator
from tests.interop.calls import WITH_OPTIONS, assert_results, converted, fresh, names
from tests.support.arrays import FLOATS
from tests.support.calls import public
from tests.support.compare import assert_same


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype(np.complex64)], ids=str)
def test_a_list_takes_the_dtype_and_the_place_of_the_arrays_beside_it(backend, dtype):
    x, w = [[[1.0, 2.0, 3.0]]], [[[0.5, 2.0]]]
    as_x, as_w = (backend.put(np.array(values, dtype)) for values in (x, w))
    for y in ck.conv(as_x, w, [0.5]), ck.conv(x, as_w, (0.5,)):
        assert y.dtype == dtype
        assert backend.get(y).tolist() == [[[5, 7.5]]]
    gradients = ck.vjp(ck.conv, as_x, w)[1]([[[1.0, 1.0]]])
    assert gradients.dw.dtype == dtype
    assert backend.get(gradients.dw).tolist() == [[[3, 5]]]


def test_labels_and_numbers(backend):
    logits = backend.put(np.float32([[0, 0], [5, 1]]))
    assert backend.get(ck.cross_entropy(logits, [1, -100])) == pytest.approx(np.log(2))
    assert_same(backend.get(ck.add_tensor(logits, 0.5)), np.float32([[0.5, 0.5], [5.5, 1.5]]))


def test_a_complex_list_keeps_its_imaginary_part():
    assert ck.conv([[[2.0]]], [[[1j]]]).item() == 2j
    assert_same(ck.conv(np.float32([[[2]]]), [[[1j]]]), np.complex64([[[2j]]]))


def test_a_list_cannot_be_uploaded_during_capture(emulated, monkeypatch):
    x = emulated.put(np.ones((1, 1, 2)))
    monkeypatch.setattr(emulator.stream, "is_capturing", lambda: True)
    with pytest.raises(ValueError, match="a list cannot be copied to the GPU during graph capture"):
        ck.conv(x, [[[1.0]]])


MASKED = np.ma.masked_array([1.0, 2.0], [False, True])


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize("x", [[MASKED], ([[0.0, 1.0]], (MASKED,)), [1.0, np.ma.masked]])
def test_a_masked_array_is_refused_inside_a_list(x):
    with pytest.raises(TypeError, match=r"relu: x must be .* but holds a MaskedArray"):
        ck.relu(x)


def test_a_masked_array_is_refused_as_out_a_label_or_a_seed():
    with pytest.raises(TypeError, match=r"labels is not an array of numbers: .*masked element"):
        ck.cross_entropy([[0.0, 0.0]], [np.ma.masked_array(1, True)])
    with pytest.raises(TypeError, match="out must be a NumPy array, not MaskedArray"):
        ck.relu(np.ones(2), out=MASKED)
    with pytest.raises(TypeError, match="seed must be an int or a uint64 array"):
        ck.dropout(np.ones(2), seed=np.ma.masked_array(np.uint64([1]), True))


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


@pytest.mark.parametrize(("name", "arguments"), WITH_OPTIONS, ids=names(WITH_OPTIONS))
def test_byte_order_makes_no_difference(name, arguments):
    function = public(name)
    expected = function(**fresh(arguments))
    assert_results(function(**converted(swapped, arguments)), expected, np.asarray, 0)
    if not isinstance(expected, tuple):
        out = swapped(np.zeros_like(expected))
        keyword = "output" if name.startswith("ndimage") else "out"
        assert function(**converted(swapped, arguments), **{keyword: out}) is out
        np.testing.assert_array_equal(out, expected)


def test_a_swapped_seed_and_blending_into_a_swapped_array():
    assert_same(
        ck.dropout(np.ones(9), seed=swapped(np.uint64([1]))), ck.dropout(np.ones(9), seed=1)
    )
    dest = swapped(np.float32([1, 2]))
    assert ck.add_tensor(dest, dest, alpha=2).tolist() == [3, 6]
