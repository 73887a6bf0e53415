"""`linear` and `matmul`."""

from cupy_kernels._core.activations import Fused
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._ops.linear.operators import (
    Linear,
    LinearGradients,
    LinearResidualGradients,
    Matmul,
    MatmulGradients,
)
from cupy_kernels._types import Array


@runs(Linear)
def linear(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    activation: Fused = None,
    residual: Array | None = None,
    tf32: bool = False,
    out: Array | None = None,
) -> Array:
    """A dense layer: ``activation(x @ w.T + bias + residual)``, rounded once.

    Parameters
    ----------
    x : array, (..., in)
    w : array, (out, in)
        Beside a half `x`, `w` and `bias` may be float32. `w` is then rounded to the half type, and
        their gradients are float32.
    bias : array, (out,), optional
    activation : str or (str, dict), optional
        Any mode of `activation`.
    residual : array, (..., out), optional
    tf32 : bool
        Allow float32 products an error of 1e-3, for more speed.
    out : array, optional
        Where to write the result.

    Returns
    -------
    y : array, (..., out)
        In C order.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.linear([[1, 2]], [[1, 10], [-1, -10]], [100, 0], activation="relu")
    array([[121.,   0.]])
    """
    return run(linear, locals())


@gradient_of(linear)
def linear_backward(
    dy: Array,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    activation: Fused = None,
    residual: Array | None = None,
    tf32: bool = False,
    wrt: Wrt = None,
) -> LinearGradients | LinearResidualGradients:
    """The gradients ``(dx, dw, dbias)`` of `linear`, and then ``dresidual`` if there is a residual.

    With an activation this runs the product again, which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.linear_backward([[2]], [[1, 2]], [[1, 10]], [0])
    LinearGradients(dx=array([[ 2., 20.]]), dw=array([[2., 4.]]), dbias=array([2.]))
    """
    gradients: LinearGradients | LinearResidualGradients = run(linear_backward, locals())
    return gradients


@runs(Matmul)
def matmul(a: Array, b: Array, *, tf32: bool = False, out: Array | None = None) -> Array:
    """``a @ b``, with NumPy's shapes and broadcasting, in any float or complex type.

    Parameters
    ----------
    a : array, (..., M, K) or (K,)
    b : array, (..., K, N) or (K,)
        A transposed view of either is read as it lies.
    tf32 : bool
        Allow float32 and complex64 products an error of 1e-3, for more speed.
    out : array, optional
        Where to write the result.

    Returns
    -------
    y : array, (..., M, N)
        In C order. A vector's axis is left out.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.matmul([[[1, 2]], [[3, 4]]], [1, 10])
    array([[21.],
           [43.]])
    """
    return run(matmul, locals())


@gradient_of(matmul)
def matmul_backward(
    dy: Array, a: Array, b: Array, *, tf32: bool = False, wrt: Wrt = None
) -> MatmulGradients:
    """The gradients ``(da, db)`` of `matmul`. Complex ones are conjugated, as in PyTorch.

    That of a broadcast argument is summed over the batch, and rounded once.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.matmul_backward([[1], [1]], [[[1, 2]], [[3, 4]]], [1, 10]).db
    array([4., 6.])
    """
    gradients: MatmulGradients = run(matmul_backward, locals())
    return gradients
