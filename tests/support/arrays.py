"""Random arrays, in every float type and every kind of view."""

from math import prod

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.float16), BFLOAT16]


def _permuted(shape, dtype, order):
    return np.zeros([shape[axis] for axis in order], dtype).transpose(np.argsort(order))


def _channels_last(shape, dtype):
    axes = list(range(len(shape)))
    return _permuted(shape, dtype, axes[:1] + axes[2:] + axes[1:2])


def _transposed(shape, dtype):
    axes = list(range(len(shape)))
    return _permuted(shape, dtype, axes[:-2] + axes[-2:][::-1])


def _cut(shape, dtype, step):
    whole = np.zeros([step * size + 1 for size in shape], dtype)
    return whole[(*(slice(1, None, step) for _ in shape), ...)]


def _shifted(shape, dtype, offset):
    memory = np.zeros(prod(shape) * dtype.itemsize + offset, np.uint8)
    return np.ndarray(shape, dtype, memory, offset)


_VIEWS = {
    "contiguous": np.zeros,
    "channels_last": _channels_last,
    "fortran": lambda shape, dtype: np.zeros(shape, dtype, "F"),
    "transposed": _transposed,
    "cropped": lambda shape, dtype: _cut(shape, dtype, 1),
    "stepped": lambda shape, dtype: _cut(shape, dtype, 2),
    "reversed": lambda shape, dtype: np.zeros(shape, dtype)[
        (*[slice(None, None, -1)] * len(shape), ...)
    ],
    "offset": lambda shape, dtype: _shifted(shape, dtype, dtype.itemsize),
    "unaligned": lambda shape, dtype: _shifted(shape, dtype, 1),
}
WRITABLE_LAYOUTS = list(_VIEWS)
LAYOUTS = [*WRITABLE_LAYOUTS, "broadcast"]

floats = st.sampled_from(FLOATS)
layouts = st.sampled_from(LAYOUTS)
writable_layouts = st.sampled_from(WRITABLE_LAYOUTS)
shapes = (
    st.lists(st.sampled_from([1, 2, 3, 4, 7, 8, 9, 16, 33]), max_size=4)
    .map(tuple)
    .filter(lambda shape: prod(shape) < 6000)
)
generators = st.integers(0, 2**32).map(np.random.default_rng)


def dense(array):
    return np.array(array, order="C")


def laid_out(values, layout):
    """`values` in another kind of view."""
    view = _VIEWS[layout](values.shape, values.dtype)
    view[...] = values
    return view


def normal(random, shape, dtype=np.float32, layout="contiguous", *, scale=1.0, mean=0.0):
    if layout == "broadcast":
        kept = [size if random.random() < 0.5 else min(size, 1) for size in shape]
        return np.broadcast_to(normal(random, kept, dtype, scale=scale, mean=mean), shape)
    return laid_out(np.asarray(random.normal(mean, scale, shape)).astype(dtype), layout)
