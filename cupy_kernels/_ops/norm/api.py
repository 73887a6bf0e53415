"""Layer norm (Ba et al., 2016), RMS norm (Zhang and Sennrich, 2019), group norm (Wu and He, 2018)
and instance norm (Ulyanov et al., 2016).
"""

from collections.abc import Sequence
from typing import SupportsFloat, SupportsIndex, TypeAlias

from cupy_kernels._core.activations import Fused
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._ops.norm.operators import (
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    NormGradients,
    RmsNorm,
    RmsNormGradients,
)
from cupy_kernels._types import Array

Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None


@runs(LayerNorm)
def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    axis: Axis = -1,
    eps: SupportsFloat = 1e-5,
    out: Array | None = None,
) -> Array:
    """``(x - mean) / sqrt(variance + eps) * weight + bias`` along some axes.

    The variance is the biased one. A constant slice gives exactly the bias.

    Parameters
    ----------
    x : array
        In any layout.
    weight, bias : array, optional
        With the sizes of the normalised axes, in their order in `x`. 1 and 0 by default. Beside a
        half `x`, either may be float32.
    axis : int, several ints or None
        ``axis=1`` normalises an image's channels where they lie. None is all axes.
    eps : float
    out : array, optional
        Where to write the result. It may be `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.layer_norm([[1, 3], [10, 30]], [1, 2], eps=0)
    array([[-1.,  2.],
           [-1.,  2.]])
    """
    return run(layer_norm, locals())


@gradient_of(layer_norm)
def layer_norm_backward(
    dy: Array,
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    axis: Axis = -1,
    eps: SupportsFloat = 1e-5,
    wrt: Wrt = None,
) -> NormGradients:
    """The gradients ``(dx, dweight, dbias)`` of `layer_norm`.

    This finds the statistics again, which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.layer_norm_backward([[1, 2]], [[1, 3]], [1, 1], eps=0).dweight
    array([-1.,  2.])
    """
    gradients: NormGradients = run(layer_norm_backward, locals())
    return gradients


@runs(RmsNorm)
def rms_norm(
    x: Array,
    weight: Array | None = None,
    *,
    axis: Axis = -1,
    eps: SupportsFloat = 1e-6,
    out: Array | None = None,
) -> Array:
    """``x / sqrt(mean(x ** 2) + eps) * weight`` along some axes.

    Parameters
    ----------
    x, weight, axis, eps, out
        As in `layer_norm`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.rms_norm([1, 7], eps=0)
    array([0.2, 1.4])
    """
    return run(rms_norm, locals())


@gradient_of(rms_norm)
def rms_norm_backward(
    dy: Array,
    x: Array,
    weight: Array | None = None,
    *,
    axis: Axis = -1,
    eps: SupportsFloat = 1e-6,
    wrt: Wrt = None,
) -> RmsNormGradients:
    """The gradients ``(dx, dweight)`` of `rms_norm`.

    This finds the statistics again, which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.rms_norm_backward([1, 1], [1, 7], [1, 1], eps=0).dweight
    array([0.2, 1.4])
    """
    gradients: RmsNormGradients = run(rms_norm_backward, locals())
    return gradients


@runs(GroupNorm)
def group_norm(
    x: Array,
    groups: SupportsIndex,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: SupportsFloat = 1e-5,
    activation: Fused = None,
    out: Array | None = None,
) -> Array:
    """Normalise each group of each image's channels, then scale and shift each channel.

    Parameters
    ----------
    x : array, (N, C, ...)
        With 2 or more axes, in any layout.
    groups : int
        Divides C.
    weight, bias : array, (C,), optional
        1 and 0 by default. Beside a half `x`, either may be float32.
    eps : float
    activation : str or (str, dict), optional
        Any mode of `activation`. It is applied before the result is rounded.
    out : array, optional
        Where to write the result. It may be `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.group_norm([[1, 3, 10, 20]], 2, eps=0, activation="relu")
    array([[0., 1., 0., 1.]])
    """
    return run(group_norm, locals())


@gradient_of(group_norm)
def group_norm_backward(
    dy: Array,
    x: Array,
    groups: SupportsIndex,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: SupportsFloat = 1e-5,
    activation: Fused = None,
    wrt: Wrt = None,
) -> NormGradients:
    """The gradients ``(dx, dweight, dbias)`` of `group_norm`.

    This finds the statistics again, which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.group_norm_backward([[1, 2]], [[1, 3]], 1, bias=[0, 0]).dbias
    array([1., 2.])
    """
    gradients: NormGradients = run(group_norm_backward, locals())
    return gradients


@runs(InstanceNorm)
def instance_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: SupportsFloat = 1e-5,
    activation: Fused = None,
    out: Array | None = None,
) -> Array:
    """Normalise each channel of each image: `group_norm` with a group for each channel.

    Parameters
    ----------
    x : array, (N, C, ...)
        With 3 or more axes, in any layout.
    weight, bias, eps, activation, out
        As in `group_norm`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.instance_norm([[[1, 3], [5, 5]]], bias=[0, 7]).round(3)
    array([[[-1.,  1.],
            [ 7.,  7.]]])
    """
    return run(instance_norm, locals())


@gradient_of(instance_norm)
def instance_norm_backward(
    dy: Array,
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: SupportsFloat = 1e-5,
    activation: Fused = None,
    wrt: Wrt = None,
) -> NormGradients:
    """The gradients ``(dx, dweight, dbias)`` of `instance_norm`.

    This finds the statistics again, which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.instance_norm_backward([[[1, 3]]], [[[1, 3]]], [1], eps=0).dweight
    array([2.])
    """
    gradients: NormGradients = run(instance_norm_backward, locals())
    return gradients
