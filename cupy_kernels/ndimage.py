"""Drop-ins for the linear filters of `scipy.ndimage` and `cupyx.scipy.ndimage`, with gradients."""

from collections.abc import Sequence
from typing import Literal, SupportsIndex, TypeAlias

from numpy.typing import DTypeLike

from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._ops.conv.scipy_filters import Convolve, Correlate, FilterGradients
from cupy_kernels._types import Array

__all__ = ["convolve", "convolve_backward", "correlate", "correlate_backward"]

_Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Algo: TypeAlias = Literal["auto", "direct", "fft"]


@runs(Correlate)
def correlate(
    input: Array,
    weights: Array,
    output: Array | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
    algo: _Algo = "auto",
) -> Array:
    """``y[i] = sum(conj(weights[k]) * input[i + k - len(weights) // 2 - origin])``, on each axis.

    Parameters
    ----------
    input : array
        Of any rank and dtype. An integer one gives SciPy's result exactly: summed in float64, and
        then truncated.
    weights : array
        Of any dtype, with an axis for each of `axes`. Up to three may be longer than 1. Weights of
        0 are left out, so they spread no NaN.
    output : array or dtype, optional
        Where to write the result, or its dtype. By default that is the input's.
    mode : "reflect", "constant", "nearest", "mirror" or "wrap"
        How the input continues past its ends. SciPy's "grid-" names work too.
    cval : number
        The constant.
    origin : int or one for each of `axes`
        Shifts the weights. A positive one moves them toward lower indices.
    axes : int or several, optional
        The filtered axes. By default they all are.
    algo : "auto", "direct" or "fft"
        As in `conv`. "auto" is direct.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.ndimage.correlate([1, 2, 3, 4, 5], [1, 10], mode="constant")
    array([10, 21, 32, 43, 54])
    """
    return run(correlate, locals())


@gradient_of(correlate)
def correlate_backward(
    dy: Array,
    input: Array,
    weights: Array,
    output: Array | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
    algo: _Algo = "auto",
    wrt: Wrt = None,
) -> FilterGradients:
    """The gradients ``(dinput, dweights)`` of `correlate`. `dinput` is its exact adjoint.

    Each has its argument's dtype, or that of `dy` for an integer one. `output` is not written.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.ndimage.correlate_backward([1.0, 0.0, 0.0], [1.0, 2.0, 3.0], [1.0, 10.0, 100.0])
    FilterGradients(dinput=array([ 11., 100.,   0.]), dweights=array([1., 1., 2.]))
    """
    gradients: FilterGradients = run(correlate_backward, locals())
    return gradients


@runs(Convolve)
def convolve(
    input: Array,
    weights: Array,
    output: Array | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
    algo: _Algo = "auto",
) -> Array:
    """``y[i] = sum(weights[k] * input[i - k + len(weights) // 2 + origin])``, on each axis.

    The arguments are those of `ndimage.correlate`. Nothing is conjugated.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.ndimage.convolve([1, 2, 3, 4, 5], [1, 10], mode="constant")
    array([12, 23, 34, 45, 50])
    """
    return run(convolve, locals())


@gradient_of(convolve)
def convolve_backward(
    dy: Array,
    input: Array,
    weights: Array,
    output: Array | DTypeLike | None = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Ints = 0,
    *,
    axes: _Ints | None = None,
    algo: _Algo = "auto",
    wrt: Wrt = None,
) -> FilterGradients:
    """The gradients ``(dinput, dweights)`` of `convolve`, as in `ndimage.correlate_backward`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.ndimage.convolve_backward([1.0, 0.0, 0.0], [1.0, 2.0, 3.0], [1.0, 10.0, 100.0])
    FilterGradients(dinput=array([110.,   1.,   0.]), dweights=array([2., 1., 1.]))
    """
    gradients: FilterGradients = run(convolve_backward, locals())
    return gradients
