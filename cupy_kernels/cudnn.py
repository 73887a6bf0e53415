"""The three convolutions of CuPy 13's `cupyx.cudnn`, for packages that still call them."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from cupy_kernels._core import checks
from cupy_kernels._ops.conv.api import conv, conv_transpose
from cupy_kernels._ops.conv.gradients import conv_backward_weight
from cupy_kernels._types import Array

__all__ = [
    "convolution_backward_data",
    "convolution_backward_filter",
    "convolution_forward",
    "install",
]

# Programs ask `cupy.cuda.cudnn` for this.
available = True


def _allows_tf32(function: str, tensor_core: str) -> bool:
    return (
        checks.choice(function, "tensor_core", tensor_core, ("always", "auto", "never")) == "always"
    )


def _destination(function: str, name: str, array: Array) -> Array:
    if not hasattr(array, "shape"):
        raise TypeError(
            f"{function}: {name} must be the array to write, not {type(array).__name__}"
        )
    return array


def convolution_forward(
    x: Array,
    W: Array,
    b: Array | None,
    y: Array,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    *,
    auto_tune: bool,
    tensor_core: str,
) -> None:
    """Write `conv` of `x` into `y`.

    Parameters
    ----------
    x, W, b, y : array
        As `conv`'s `x`, `w`, `bias` and `out`.
    pad, stride, dilation : one int for each axis
    groups : int
    auto_tune : bool
        Has no effect, since no algorithm is chosen by timing.
    tensor_core : "always", "auto" or "never"
        "always" is ``tf32=True``. The others keep float32 exact.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, W, y = np.ones((1, 1, 3)), np.ones((1, 1, 2)), np.empty((1, 1, 4))
    >>> options = {"auto_tune": True, "tensor_core": "auto"}
    >>> ck.cudnn.convolution_forward(x, W, None, y, (1,), (1,), (1,), 1, **options)
    >>> y
    array([[[1., 2., 2., 1.]]])
    """
    name = "convolution_forward"
    tf32, y = _allows_tf32(name, tensor_core), _destination(name, "y", y)
    conv(x, W, b, stride=stride, padding=pad, dilation=dilation, groups=groups, tf32=tf32, out=y)


def convolution_backward_data(
    W: Array,
    x: Array,
    b: Array | None,
    y: Array,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    *,
    deterministic: bool,
    auto_tune: bool,
    tensor_core: str,
) -> None:
    """Write `conv_transpose` of `x` into `y`, whose shape sets the output padding.

    The arguments are those of `cudnn.convolution_forward`. The result always repeats bit for bit.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, W, y = np.ones((1, 1, 2)), np.ones((1, 1, 2)), np.empty((1, 1, 5))
    >>> options = {"deterministic": False, "auto_tune": True, "tensor_core": "auto"}
    >>> ck.cudnn.convolution_backward_data(W, x, None, y, (0,), (2,), (1,), 1, **options)
    >>> y
    array([[[1., 1., 1., 1., 0.]]])
    """
    name = "convolution_backward_data"
    tf32, y = _allows_tf32(name, tensor_core), _destination(name, "y", y)
    columns = y.shape[2:], x.shape[2:], W.shape[2:], pad, stride, dilation
    if len(set(map(len, columns))) > 1:
        raise ValueError(
            f"{name}: y, x, W, pad, stride and dilation must have as many spatial axes, "
            f"but they are {', '.join(map(str, columns))}"
        )
    extra = [
        size + 2 * p - (outputs - 1) * s - (taps - 1) * d - 1
        for size, outputs, taps, p, s, d in zip(*columns, strict=True)
    ]
    if not all(0 <= cells < s for cells, s in zip(extra, stride, strict=True)):
        raise ValueError(
            f"{name}: a convolution of y of shape {y.shape} by W of shape {W.shape} "
            f"does not give the shape {x.shape} of x"
        )
    conv_transpose(
        x,
        W,
        b,
        stride=stride,
        padding=pad,
        output_padding=extra,
        dilation=dilation,
        groups=groups,
        tf32=tf32,
        out=y,
    )


def convolution_backward_filter(
    x: Array,
    gy: Array,
    gW: Array,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    *,
    deterministic: bool,
    auto_tune: bool,
    tensor_core: str,
) -> None:
    """Write `conv_backward_weight` of `gy` and `x` into `gW`.

    The arguments are those of `cudnn.convolution_forward`. The result always repeats bit for bit.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, gy, gW = np.array([[[1.0, 2, 3]]]), np.ones((1, 1, 2)), np.empty((1, 1, 2))
    >>> options = {"deterministic": False, "auto_tune": True, "tensor_core": "auto"}
    >>> ck.cudnn.convolution_backward_filter(x, gy, gW, (0,), (1,), (1,), 1, **options)
    >>> gW
    array([[[3., 5.]]])
    """
    name = "convolution_backward_filter"
    tf32, gW = _allows_tf32(name, tensor_core), _destination(name, "gW", gW)
    conv_backward_weight(
        gy,
        x,
        gW.shape,
        stride=stride,
        padding=pad,
        dilation=dilation,
        groups=groups,
        tf32=tf32,
        out=gW,
    )


def install() -> None:
    """Make this module `cupyx.cudnn`, `cupy.cudnn` and `cupy.cuda.cudnn`, where CuPy has none.

    Call it before importing the package that looks for them, such as sigpy.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.cudnn.install()  # doctest: +SKIP
    >>> import sigpy  # doctest: +SKIP
    >>> sigpy.config.cudnn_enabled  # doctest: +SKIP
    True
    """
    for package in "cupyx", "cupy", "cupy.cuda":
        parent, name = import_module(package), f"{package}.cudnn"
        if find_spec(name) is None:
            sys.modules[name] = vars(parent)["cudnn"] = sys.modules[__name__]
