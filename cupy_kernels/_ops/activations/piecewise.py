"""Activations that are made of straight lines, and `hardswish`. Each keeps its argument's shape."""

from typing import SupportsFloat

from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.random import SeedArgument
from cupy_kernels._ops.activations.complex_softshrink import Softshrink
from cupy_kernels._ops.activations.operators import named
from cupy_kernels._types import Array


@runs(named("relu"))
def relu(x: Array, *, out: Array | None = None) -> Array:
    """``max(x, 0)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.relu([-2.0, 0.5, 7.0]).round(3)
    array([0. , 0.5, 7. ])
    """
    return run(relu, locals())


@gradient_of(relu)
def relu_backward(
    dy: Array, x: Array | None = None, *, y: Array | None = None, out: Array | None = None
) -> Array:
    """The gradient of `relu`: `dy` times 1 where x > 0, else 0.

    Give either `x`, or the forward pass's result as ``y=``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.relu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0., 1., 1.])
    """
    return run(relu_backward, locals())


@runs(named("relu6"))
def relu6(x: Array, *, out: Array | None = None) -> Array:
    """``clip(x, 0, 6)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.relu6([-2.0, 0.5, 7.0]).round(3)
    array([0. , 0.5, 6. ])
    """
    return run(relu6, locals())


@gradient_of(relu6)
def relu6_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `relu6`: `dy` times 1 where 0 < x < 6, else 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.relu6_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0., 1., 0.])
    """
    return run(relu6_backward, locals())


@runs(named("leaky_relu"))
def leaky_relu(
    x: Array, negative_slope: SupportsFloat = 0.01, *, out: Array | None = None
) -> Array:
    """``x if x > 0 else negative_slope * x``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.leaky_relu([-2.0, 0.5, 7.0]).round(3)
    array([-0.02,  0.5 ,  7.  ])
    """
    return run(leaky_relu, locals())


@gradient_of(leaky_relu)
def leaky_relu_backward(
    dy: Array, x: Array, negative_slope: SupportsFloat = 0.01, *, out: Array | None = None
) -> Array:
    """The gradient of `leaky_relu`: `dy` times 1 where x > 0, else `negative_slope`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.leaky_relu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.01, 1.  , 1.  ])
    """
    return run(leaky_relu_backward, locals())


@runs(named("rrelu"))
def rrelu(
    x: Array,
    lower: SupportsFloat = 1 / 8,
    upper: SupportsFloat = 1 / 3,
    *,
    training: bool = False,
    seed: SeedArgument = None,
    out: Array | None = None,
) -> Array:
    """Randomised leaky ReLU: ``x if x > 0 else slope * x``.

    Parameters
    ----------
    x : array
        Of any shape.
    lower, upper : float
        The range of the slope.
    training : bool
        Draw each element's slope uniformly from the range. Otherwise use its midpoint.
    seed : int or array, optional
        The same seed gives the same slopes on every backend and for any strides. A one-element
        uint64 array is read when the kernel runs, so a CUDA graph can vary it. None draws a fresh
        one, which only `vjp` can pass on to the gradient.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.rrelu([-2.0, 0.5, 7.0]).round(3)
    array([-0.458,  0.5  ,  7.   ])
    """
    return run(rrelu, locals())


@gradient_of(rrelu)
def rrelu_backward(
    dy: Array,
    x: Array,
    lower: SupportsFloat = 1 / 8,
    upper: SupportsFloat = 1 / 3,
    *,
    training: bool = False,
    seed: SeedArgument = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `rrelu`: `dy` times 1 where x > 0, else the element's slope.

    In training it needs the same `seed`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.rrelu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.229, 1.   , 1.   ])
    """
    return run(rrelu_backward, locals())


@runs(named("trelu"))
def trelu(x: Array, theta: SupportsFloat = 1, *, out: Array | None = None) -> Array:
    """Thresholded ReLU: ``x if x > theta else 0``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.trelu([-2.0, 0.5, 7.0]).round(3)
    array([0., 0., 7.])
    """
    return run(trelu, locals())


@gradient_of(trelu)
def trelu_backward(
    dy: Array, x: Array, theta: SupportsFloat = 1, *, out: Array | None = None
) -> Array:
    """The gradient of `trelu`: `dy` times 1 where x > theta, else 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.trelu_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0., 0., 1.])
    """
    return run(trelu_backward, locals())


@runs(named("hardtanh"))
def hardtanh(
    x: Array, min_val: SupportsFloat = -1, max_val: SupportsFloat = 1, *, out: Array | None = None
) -> Array:
    """``clip(x, min_val, max_val)``. Either end may be infinite.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.hardtanh([-2.0, 0.5, 7.0]).round(3)
    array([-1. ,  0.5,  1. ])
    """
    return run(hardtanh, locals())


@gradient_of(hardtanh)
def hardtanh_backward(
    dy: Array,
    x: Array,
    min_val: SupportsFloat = -1,
    max_val: SupportsFloat = 1,
    *,
    out: Array | None = None,
) -> Array:
    """The gradient of `hardtanh`: `dy` times 1 strictly between the ends, else 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.hardtanh_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0., 1., 0.])
    """
    return run(hardtanh_backward, locals())


@runs(named("hardsigmoid"))
def hardsigmoid(x: Array, slope: SupportsFloat = 1 / 6, *, out: Array | None = None) -> Array:
    """``clip(slope * x + 1/2, 0, 1)``. ONNX uses ``slope=0.2``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.hardsigmoid([-2.0, 0.5, 7.0]).round(3)
    array([0.167, 0.583, 1.   ])
    """
    return run(hardsigmoid, locals())


@gradient_of(hardsigmoid)
def hardsigmoid_backward(
    dy: Array, x: Array, slope: SupportsFloat = 1 / 6, *, out: Array | None = None
) -> Array:
    """The gradient of `hardsigmoid`: `dy` times `slope` strictly between the kinks, else 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.hardsigmoid_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.167, 0.167, 0.   ])
    """
    return run(hardsigmoid_backward, locals())


@runs(named("hardswish"))
def hardswish(x: Array, *, out: Array | None = None) -> Array:
    """``x * clip(x / 6 + 1/2, 0, 1)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.hardswish([-2.0, 0.5, 7.0]).round(3)
    array([-0.333,  0.292,  7.   ])
    """
    return run(hardswish, locals())


@gradient_of(hardswish)
def hardswish_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `hardswish`: `dy` times ``x / 3 + 1/2`` where -3 < x < 3, else 0 or 1.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.hardswish_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([-0.167,  0.667,  1.   ])
    """
    return run(hardswish_backward, locals())


@runs(Softshrink)
def softshrink(x: Array, lambd: SupportsFloat = 0.5, *, out: Array | None = None) -> Array:
    """``sign(x) * max(abs(x) - lambd, 0)``, for ``lambd >= 0``. Complex `x` keeps its argument.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.softshrink([-2.0, 0.5, 7.0]).round(3)
    array([-1.5,  0. ,  6.5])
    """
    return run(softshrink, locals())


@gradient_of(softshrink)
def softshrink_backward(
    dy: Array, x: Array, lambd: SupportsFloat = 0.5, *, out: Array | None = None
) -> Array:
    """The gradient of `softshrink`: `dy` times 1 where abs(x) > lambd, else 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.softshrink_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([1., 0., 1.])
    """
    return run(softshrink_backward, locals())
