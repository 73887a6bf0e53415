"""The gradients of `conv` one by one, each from only the arrays that it depends on."""

from collections.abc import Sequence
from typing import SupportsIndex

from cupy_kernels._core.functions import run, runs
from cupy_kernels._core.window import Padding, Sizes
from cupy_kernels._ops.conv.geometry import Algo
from cupy_kernels._ops.conv.operators import BiasGradient, InputGradient, WeightGradient
from cupy_kernels._types import Array


@runs(InputGradient)
def conv_backward_input(
    dy: Array,
    w: Array,
    x_shape: Sequence[SupportsIndex],
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    padding_mode: str = "zeros",
    dilation: Sizes = 1,
    groups: SupportsIndex = 1,
    flip: bool = False,
    algo: Algo = "auto",
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """The `dx` of a `conv` with these keywords and no activation, which is its exact adjoint.

    It has the layout of `dy`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.conv_backward_input([[[1, 10]]], [[[1, 2]]], (1, 1, 5), stride=2)
    array([[[ 1.,  2., 10., 20.,  0.]]])
    """
    return run(conv_backward_input, locals())


@runs(WeightGradient)
def conv_backward_weight(
    dy: Array,
    x: Array,
    w_shape: Sequence[SupportsIndex],
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    padding_mode: str = "zeros",
    dilation: Sizes = 1,
    groups: SupportsIndex = 1,
    flip: bool = False,
    algo: Algo = "auto",
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """The `dw` of a `conv` with these keywords and no activation, in C order.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.conv_backward_weight([[[1, 10]]], [[[1, 2, 3]]], (1, 1, 2))
    array([[[21., 32.]]])
    """
    return run(conv_backward_weight, locals())


@runs(BiasGradient)
def conv_backward_bias(dy: Array, *, out: Array | None = None) -> Array:
    """The `dbias` of a `conv` with no activation: the sum of each channel of `dy`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.conv_backward_bias([[[1, 2], [3, 4]]])
    array([3., 7.])
    """
    return run(conv_backward_bias, locals())
