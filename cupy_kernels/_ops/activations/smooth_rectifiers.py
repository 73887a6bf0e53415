"""Smooth relatives of ReLU. Each keeps its argument's shape."""

from typing import Literal, SupportsFloat

from cupy_kernels._core.activations import SELU_ALPHA, SELU_SCALE
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._ops.activations.operators import named
from cupy_kernels._types import Array


@runs(named("elu"))
def elu(x: Array, alpha: SupportsFloat = 1, *, out: Array | None = None) -> Array:
    """``x if x > 0 else alpha * expm1(x)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.elu([-2.0, 0.5, 7.0]).round(3)
    array([-0.865,  0.5  ,  7.   ])
    """
    return run(elu, locals())


@gradient_of(elu)
def elu_backward(
    dy: Array,
    x: Array | None = None,
    alpha: SupportsFloat = 1,
    *,
    y: Array | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `elu`: `dy` times 1 where x > 0, else ``alpha * exp(x)``.

    Give either `x`, or the forward pass's result as ``y=``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.elu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.135, 1.   , 1.   ])
    """
    return run(elu_backward, locals())


@runs(named("selu"))
def selu(
    x: Array,
    alpha: SupportsFloat = SELU_ALPHA,
    scale: SupportsFloat = SELU_SCALE,
    *,
    out: Array | None = None,
) -> Array:
    """Self-normalising ELU: ``scale * elu(x, alpha)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.selu([-2.0, 0.5, 7.0]).round(3)
    array([-1.52 ,  0.525,  7.355])
    """
    return run(selu, locals())


@gradient_of(selu)
def selu_backward(
    dy: Array,
    x: Array | None = None,
    alpha: SupportsFloat = SELU_ALPHA,
    scale: SupportsFloat = SELU_SCALE,
    *,
    y: Array | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `selu`: `dy` times `scale` where x > 0, else ``scale * alpha * exp(x)``.

    Give either `x`, or the forward pass's result as ``y=``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.selu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.238, 1.051, 1.051])
    """
    return run(selu_backward, locals())


@runs(named("celu"))
def celu(x: Array, alpha: SupportsFloat = 1, *, out: Array | None = None) -> Array:
    """``x if x > 0 else alpha * expm1(x / alpha)``, for an `alpha` other than 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.celu([-2.0, 0.5, 7.0]).round(3)
    array([-0.865,  0.5  ,  7.   ])
    """
    return run(celu, locals())


@gradient_of(celu)
def celu_backward(
    dy: Array, x: Array, alpha: SupportsFloat = 1, *, out: Array | None = None
) -> Array:
    """The gradient of `celu`: `dy` times ``exp(min(x, 0) / alpha)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.celu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.135, 1.   , 1.   ])
    """
    return run(celu_backward, locals())


@runs(named("softplus"))
def softplus(x: Array, *, out: Array | None = None) -> Array:
    """``log(1 + exp(x))``, without overflow.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.softplus([-2.0, 0.5, 7.0]).round(3)
    array([0.127, 0.974, 7.001])
    """
    return run(softplus, locals())


@gradient_of(softplus)
def softplus_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `softplus`: `dy` times ``sigmoid(x)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.softplus_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.119, 0.622, 0.999])
    """
    return run(softplus_backward, locals())


@runs(named("gelu"))
def gelu(
    x: Array, approximate: Literal["none", "tanh"] = "none", *, out: Array | None = None
) -> Array:
    """``x * Phi(x)``, where Phi is the standard normal distribution function.

    Parameters
    ----------
    x : array
        Of any shape.
    approximate : {"none", "tanh"}
        With "tanh", Phi(x) is ``(1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.gelu([-2.0, 0.5, 7.0]).round(3)
    array([-0.046,  0.346,  7.   ])
    """
    return run(gelu, locals())


@gradient_of(gelu)
def gelu_backward(
    dy: Array, x: Array, approximate: Literal["none", "tanh"] = "none", *, out: Array | None = None
) -> Array:
    """The gradient of `gelu`: `dy` times ``Phi(x) + x * Phi'(x)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.gelu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([-0.085,  0.867,  1.   ])
    """
    return run(gelu_backward, locals())


@runs(named("silu"))
def silu(x: Array, *, out: Array | None = None) -> Array:
    """``x * sigmoid(x)``. It is also named `swish`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.silu([-2.0, 0.5, 7.0]).round(3)
    array([-0.238,  0.311,  6.994])
    """
    return run(silu, locals())


@gradient_of(silu)
def silu_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `silu`: `dy` times ``sigmoid(x) * (1 + x * sigmoid(-x))``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.silu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([-0.091,  0.74 ,  1.005])
    """
    return run(silu_backward, locals())


swish, swish_backward = silu, silu_backward


@runs(named("mish"))
def mish(x: Array, *, out: Array | None = None) -> Array:
    """``x * tanh(softplus(x))``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.mish([-2.0, 0.5, 7.0]).round(3)
    array([-0.253,  0.375,  7.   ])
    """
    return run(mish, locals())


@gradient_of(mish)
def mish_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `mish`.

    It is `dy` times ``t + x * sigmoid(x) * (1 - t**2)``, where ``t = tanh(softplus(x))``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.mish_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([-0.108,  0.886,  1.   ])
    """
    return run(mish_backward, locals())
