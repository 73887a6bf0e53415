"""`conv` and `conv_transpose`, with all their gradients at once."""

from typing import SupportsIndex

from cupy_kernels._core.activations import Fused
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._core.window import Padding, Sizes
from cupy_kernels._ops.conv.geometry import Algo
from cupy_kernels._ops.conv.operators import (
    Conv,
    ConvGradients,
    ConvResidualGradients,
    ConvTranspose,
)
from cupy_kernels._types import Array


@runs(Conv)
def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    padding_mode: str = "zeros",
    dilation: Sizes = 1,
    groups: SupportsIndex = 1,
    flip: bool = False,
    activation: Fused = None,
    residual: Array | None = None,
    algo: Algo = "auto",
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """Slide a kernel over one, two or three spatial axes.

    ``y[n, k, o] = bias[k] + sum(w[k, c, t] * x[n, c, o * stride + t * dilation - low])``
    over the taps t and the channels c of k's group, where x continues by `padding_mode`.

    Parameters
    ----------
    x : array, (N, C, ...) or (C, ...)
        The result has its layout, so channels-last stays channels-last.
    w : array, (K, C / groups, kernel...)
        Each array may be real or complex, at the same precision. Beside a half `x`, `w` and `bias`
        may be float32. `w` is then rounded to the half type, and their gradients are float32.
    bias : array, (K,), optional
    stride, dilation : int or one for each axis
    padding : int, an int or (low, high) for each axis, "valid", "same" or "full"
        "same" gives ``ceil(size / stride)`` outputs, with the odd cell on the high side. "full"
        keeps every window that holds a cell of x. Negative padding crops.
    padding_mode : str
        Any mode of `pad`.
    groups : int
        Divides both C and K. With C groups, the convolution is depthwise.
    flip : bool
        False is cross-correlation, as in PyTorch. True is true convolution, as in NNlib.
    activation : str or (str, dict), optional
        Any mode of `activation`, for real data. It is applied before the result is rounded.
    residual : array, optional
        Of the result's shape. It is added before the activation.
    algo : "auto", "direct", "implicit_gemm" or "fft"
        Which kernels the GPU runs. "auto" decides by the shapes, and has depthwise and FIR ones
        too. It never picks "fft", whose error is relative to the largest result, and in which one
        NaN can reach every result.
    tf32 : bool
        Allow float32 products an error of 1e-3, for about 1.9 times the speed on an H100.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.conv([[[1, 2, 3, 4, 5]]], [[[1, 2]]])
    array([[[ 5.,  8., 11., 14.]]])
    >>> ck.conv([[[1, 2, 3, 4, 5]]], [[[1, 2]]], [-5], flip=True, activation="relu")
    array([[[0., 2., 5., 8.]]])
    """
    return run(conv, locals())


@gradient_of(conv)
def conv_backward(
    dy: Array,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    padding_mode: str = "zeros",
    dilation: Sizes = 1,
    groups: SupportsIndex = 1,
    flip: bool = False,
    activation: Fused = None,
    residual: Array | None = None,
    algo: Algo = "auto",
    tf32: bool = False,
    wrt: Wrt = None,
) -> ConvGradients | ConvResidualGradients:
    """The gradients ``(dx, dw, dbias)`` of `conv`, and then ``dresidual`` if there is a residual.

    Complex ones are conjugated, as in PyTorch. With an activation this runs the convolution again,
    which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.conv_backward([[[1, 1]]], [[[1, 2, 3]]], [[[1, 2]]], [0])
    ConvGradients(dx=array([[[1., 3., 2.]]]), dw=array([[[3., 5.]]]), dbias=array([2.]))
    """
    gradients: ConvGradients | ConvResidualGradients = run(conv_backward, locals())
    return gradients


@runs(ConvTranspose)
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: SupportsIndex = 1,
    flip: bool = False,
    activation: Fused = None,
    algo: Algo = "auto",
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """The transpose of `conv`: each cell of `x` adds its multiple of the kernel to the result.

    An axis of n cells grows to
    ``(n - 1) * stride + (kernel - 1) * dilation + 1 + output_padding - low - high``.

    Parameters
    ----------
    x : array, (N, C, ...) or (C, ...)
    w : array, (C, K / groups, kernel...)
    bias : array, (K,), optional
    padding : int, an int or (low, high) for each axis, or "valid"
        Cells that are cut from the result.
    output_padding : int or one for each axis
        Cells that are added on the high side. It must be below the stride or the dilation.
    stride, dilation, groups, flip, activation, algo, tf32, out
        As in `conv`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.conv_transpose([[[1, 10]]], [[[1, 2, 3]]], stride=2)
    array([[[ 1.,  2., 13., 20., 30.]]])
    """
    return run(conv_transpose, locals())


@gradient_of(conv_transpose)
def conv_transpose_backward(
    dy: Array,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: SupportsIndex = 1,
    flip: bool = False,
    activation: Fused = None,
    algo: Algo = "auto",
    tf32: bool = False,
    wrt: Wrt = None,
) -> ConvGradients:
    """The gradients ``(dx, dw, dbias)`` of `conv_transpose`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.conv_transpose_backward([[[1, 0, 0, 0, 1]]], [[[1, 10]]], [[[1, 2, 3]]], stride=2)
    ConvGradients(dx=array([[[1., 3.]]]), dw=array([[[ 1.,  0., 10.]]]), dbias=None)
    """
    gradients: ConvGradients = run(conv_transpose_backward, locals())
    return gradients
