"""Calls in the style of cuDNN, which blend their result into an existing array."""

from collections.abc import Mapping
from typing import SupportsFloat, TypeAlias

from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._ops.activations.operators import AddTensor, Blended
from cupy_kernels._types import Array

Mode: TypeAlias = str | tuple[str, Mapping[str, object]]


@runs(Blended)
def activation(
    x: Array,
    mode: Mode,
    *,
    alpha: SupportsFloat = 1,
    beta: SupportsFloat = 0,
    out: Array | None = None,
) -> Array:
    """``out = alpha * f(x) + beta * out``, for an activation f that is chosen by name.

    Parameters
    ----------
    x : array
    mode : str or (str, dict)
        An activation's name, "identity", or "clipped_relu" (whose ``ceiling`` is 6 by default).
        A pair sets parameters: ``("leaky_relu", {"negative_slope": 0.2})``.
    alpha, beta : float or 0-d array
        With ``beta=0`` the old contents of `out` are ignored, NaN included. Any other needs `out`.
        A GPU array is read when the kernel runs, so a CUDA graph can vary it.
    out : array, optional
        Shaped like `x`.

    Notes
    -----
    Under `vjp`, the pullback returns ``alpha * dy * f'(x)``, whatever `beta` is.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.activation([-1.0, 2.0, 9.0], ("clipped_relu", {"ceiling": 4}), beta=1, out=np.ones(3))
    array([1., 3., 5.])
    """
    return run(activation, locals())


@gradient_of(activation)
def activation_backward(
    dy: Array,
    x: Array,
    mode: Mode,
    *,
    alpha: SupportsFloat = 1,
    beta: SupportsFloat = 0,
    out: Array | None = None,
) -> Array:
    """``out = alpha * dy * f'(x) + beta * out``. The arguments are those of `activation`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.activation_backward([1.0, 1.0], [-1.0, 2.0], "relu", alpha=3)
    array([0., 3.])
    """
    return run(activation_backward, locals())


@runs(AddTensor)
def add_tensor(
    dest: Array, src: Array, *, alpha: SupportsFloat = 1, beta: SupportsFloat = 1
) -> Array:
    """``dest = alpha * src + beta * dest``, in place. Returns `dest`.

    Parameters
    ----------
    dest : array
        Of a float type. With ``beta=0`` its old contents are ignored, NaN included.
    src : array
        Broadcasts to `dest` by NumPy's rules, so a bias for (N, C, H, W) has shape (C, 1, 1).
        It may be of a half type beside a float32 `dest`.
    alpha, beta : float or 0-d array
        As in `activation`.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.add_tensor(np.zeros((2, 3)), [[1.0], [2.0]])
    array([[1., 1., 1.],
           [2., 2., 2.]])
    """
    return run(add_tensor, locals())
