"""The S-shaped activations, and those built from `tanh`. Each keeps its argument's shape."""

from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._ops.activations.operators import named
from cupy_kernels._types import Array


@runs(named("sigmoid"))
def sigmoid(x: Array, *, out: Array | None = None) -> Array:
    """``1 / (1 + exp(-x))``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.sigmoid([-2.0, 0.5, 7.0]).round(3)
    array([0.119, 0.622, 0.999])
    """
    return run(sigmoid, locals())


@gradient_of(sigmoid)
def sigmoid_backward(
    dy: Array, x: Array | None = None, *, y: Array | None = None, out: Array | None = None
) -> Array:
    """The gradient of `sigmoid`: `dy` times ``y * (1 - y)``.

    Give either `x`, or the forward pass's result as ``y=``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.sigmoid_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.105, 0.235, 0.001])
    """
    return run(sigmoid_backward, locals())


@runs(named("logsigmoid"))
def logsigmoid(x: Array, *, out: Array | None = None) -> Array:
    """``log(sigmoid(x))``, without underflow.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.logsigmoid([-2.0, 0.5, 7.0]).round(3)
    array([-2.127e+00, -4.740e-01, -1.000e-03])
    """
    return run(logsigmoid, locals())


@gradient_of(logsigmoid)
def logsigmoid_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `logsigmoid`: `dy` times ``sigmoid(-x)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.logsigmoid_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.881, 0.378, 0.001])
    """
    return run(logsigmoid_backward, locals())


@runs(named("tanh"))
def tanh(x: Array, *, out: Array | None = None) -> Array:
    """The hyperbolic tangent.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.tanh([-2.0, 0.5, 7.0]).round(3)
    array([-0.964,  0.462,  1.   ])
    """
    return run(tanh, locals())


@gradient_of(tanh)
def tanh_backward(
    dy: Array, x: Array | None = None, *, y: Array | None = None, out: Array | None = None
) -> Array:
    """The gradient of `tanh`: `dy` times ``1 - y**2``.

    Give either `x`, or the forward pass's result as ``y=``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.tanh_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.071, 0.786, 0.   ])
    """
    return run(tanh_backward, locals())


@runs(named("softsign"))
def softsign(x: Array, *, out: Array | None = None) -> Array:
    """``x / (1 + abs(x))``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.softsign([-2.0, 0.5, 7.0]).round(3)
    array([-0.667,  0.333,  0.875])
    """
    return run(softsign, locals())


@gradient_of(softsign)
def softsign_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `softsign`: `dy` times ``1 / (1 + abs(x))**2``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.softsign_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.111, 0.444, 0.016])
    """
    return run(softsign_backward, locals())


@runs(named("lisht"))
def lisht(x: Array, *, out: Array | None = None) -> Array:
    """``x * tanh(x)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.lisht([-2.0, 0.5, 7.0]).round(3)
    array([1.928, 0.231, 7.   ])
    """
    return run(lisht, locals())


@gradient_of(lisht)
def lisht_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `lisht`: `dy` times ``tanh(x) + x * (1 - tanh(x)**2)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.lisht_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([-1.105,  0.855,  1.   ])
    """
    return run(lisht_backward, locals())


@runs(named("logcosh"))
def logcosh(x: Array, *, out: Array | None = None) -> Array:
    """``log(cosh(x))``, without overflow and accurate near 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.logcosh([-2.0, 0.5, 7.0]).round(3)
    array([1.325, 0.12 , 6.307])
    """
    return run(logcosh, locals())


@gradient_of(logcosh)
def logcosh_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `logcosh`: `dy` times ``tanh(x)``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.logcosh_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([-0.964,  0.462,  1.   ])
    """
    return run(logcosh_backward, locals())


@runs(named("tanhshrink"))
def tanhshrink(x: Array, *, out: Array | None = None) -> Array:
    """``x - tanh(x)``, accurate near 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.tanhshrink([-2.0, 0.5, 7.0]).round(3)
    array([-1.036,  0.038,  6.   ])
    """
    return run(tanhshrink, locals())


@gradient_of(tanhshrink)
def tanhshrink_backward(dy: Array, x: Array, *, out: Array | None = None) -> Array:
    """The gradient of `tanhshrink`: `dy` times ``tanh(x)**2``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.tanhshrink_backward([1.0, 1.0, 1.0], [-2.0, 0.5, 7.0]).round(3)
    array([0.929, 0.214, 1.   ])
    """
    return run(tanhshrink_backward, locals())
