"""Batch normalisation (Ioffe and Szegedy, 2015)."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple, SupportsFloat

from cupy_kernels._core import activations as parameters
from cupy_kernels._core import checks
from cupy_kernels._core.activations import Fused
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator, Options, Wrt
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._ops.batch_norm import cuda, reference
from cupy_kernels._ops.batch_norm.problem import BatchNorm, Channels
from cupy_kernels._runtime import recording
from cupy_kernels._types import FLOAT_NAMES, Array

RUNNING = ("running_mean", "running_var")
_PER_CHANNEL = ("weight", "bias", *RUNNING)


class BatchNormGradients(NamedTuple):
    """The gradients of `batch_norm`. None stands for an absent argument, or one not in ``wrt=``."""

    dx: Array
    dweight: Array
    dbias: Array


def _backend(call: Call) -> Any:
    return reference if call.device is None else cuda


def _channels(call: Call) -> Channels:
    return Channels._make(map(call.arrays.get, _PER_CHANNEL))


def _check_shapes(call: Call, training: bool) -> None:
    function, shape = call.function, call.arrays["x"].shape
    if len(shape) < 2:
        raise ValueError(
            f"{function}: x must have 2 or more axes (N, C, ...), but has shape {shape}"
        )
    for name, array in zip(_PER_CHANNEL, _channels(call), strict=True):
        if array is not None and array.shape != shape[1:2]:
            raise ValueError(
                f"{function}: {name} has shape {array.shape}, "
                f"but the {shape[1]} channels of x need {shape[1:2]}"
            )
    missing = [name for name in RUNNING if name not in call.arrays]
    if missing and not training:
        raise ValueError(f"{function}: training=False needs {missing[0]}, but got None")
    if len(missing) == 1:
        raise ValueError(
            f"{function}: the running statistics go together, but {missing[0]} is None"
        )
    if training and shape[0] * prod(shape[2:]) == 1:
        raise ValueError(
            f"{function}: training needs 2 or more values per channel, but x of shape {shape} has 1"
        )


class _BatchNorm(Operator):
    inputs = ("x", "weight", "bias")
    states = RUNNING
    gradients_type = BatchNormGradients
    works_in_place = True

    def __init__(
        self,
        call: Call,
        training: bool,
        momentum: SupportsFloat,
        eps: SupportsFloat,
        activation: Fused,
    ) -> None:
        self.call, self.shape = call, call.arrays["x"].shape
        self.problem = BatchNorm(
            checks.flag(call.function, "training", training),
            parameters.real(call, "momentum", momentum),
            parameters.real(call, "eps", eps),
            parameters.fused(call, activation),
        )
        call.require(self.problem.eps >= 0, "eps must not be negative", eps)
        _check_shapes(call, self.problem.training)
        is_update = self.problem.training and "dy" not in call.arrays
        self.updated = {n: call.updatable(n) for n in RUNNING if is_update and n in call.arrays}

    @classmethod
    def make_call(cls, function: str, values: Mapping[str, object]) -> Call:
        # The arrays that set the dtype go first.
        given = {name: value for name, value in values.items() if name not in _PER_CHANNEL}
        given |= {name: values[name] for name in _PER_CHANNEL if values.get(name) is not None}
        return Call(function, given, FLOAT_NAMES, may_be_wide=_PER_CHANNEL)

    @staticmethod
    def saves_only_an_array(options: Options) -> bool:
        return not parameters.may_draw_a_seed(options[-1])

    @staticmethod
    def updates(arguments: Mapping[str, object]) -> tuple[str, ...]:
        return RUNNING if arguments["training"] else ()

    def _evaluate(self, out: Array | None) -> tuple[Array, object]:
        """A running array that is shared or strided is updated in a copy, and stored at the end."""
        call, late = self.call, {}
        for name, array in self.updated.items():
            recording.note_update(array)
            others = [a for n, a in (call.arrays | {"out": out}).items() if n != name]
            is_shared = any(a is not None and call.may_overlap(array, a) for a in others)
            is_plain = array is call.arrays[name] and array.flags.c_contiguous
            if is_shared or not is_plain or call.device is None:
                late[name] = array
        for name in late:
            call.arrays[name] = call.copy(call.arrays[name])
        result = super()._evaluate(out)
        for name, array in late.items():
            call.assign(array, call.arrays[name])
        return result

    def forward(self, y: Array) -> Array | None:
        call = self.call
        if y.size == 0:
            return None
        arguments = self.problem, call.arrays["x"], _channels(call), y
        if self.problem.training:
            return _backend(call).train(*arguments)
        return _backend(call).normalize(*arguments, saves=self.is_for_pullback)

    def backward(self, call: Call, saved: Array | None, gradients: list[Array | None]) -> None:
        backend, x, channels = _backend(call), call.arrays["x"], _channels(call)
        if x.size == 0:
            for gradient in gradients[1:]:
                if gradient is not None:
                    call.fill(gradient, 0)
            return
        if self.problem.training:
            channels = channels._replace(mean=None, variance=None)
            saved = backend.train(self.problem, x, channels, None) if saved is None else saved
        backend.backward(self.problem, call.arrays["dy"], x, channels, saved, gradients)


@differentiable(_BatchNorm)
def batch_norm(
    x: Array,
    *,
    training: bool,
    weight: Array | None = None,
    bias: Array | None = None,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    momentum: SupportsFloat = 0.1,
    eps: SupportsFloat = 1e-5,
    activation: Fused = None,
    out: Array | None = None,
) -> Array:
    """``activation((x - mean) / sqrt(variance + eps) * weight + bias)`` for each channel.

    Parameters
    ----------
    x : array, (N, C, ...)
        With 2 or more axes, in any layout.
    training : bool
        Whether to take the mean and the biased variance of the batch, or the running ones.
    weight, bias : array, (C,), optional
        1 and 0 by default. Beside a half `x`, any array of shape (C,) may be float32.
    running_mean, running_var : array, (C,)
        Inference reads them. Training may leave both out, or else updates them in place to
        ``(1 - momentum) * running + momentum * batch``, with the unbiased variance.
    momentum, eps : float
    activation : str or (str, dict), optional
        Any mode of `activation`. It is applied before the result is rounded.
    out : array, optional
        Where to write the result. It may be `x`.

    Notes
    -----
    One array may serve as several arguments. Every result comes from the values at the call,
    and `running_var` is stored last. An empty batch leaves the statistics as they are.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> x, mean, variance = np.array([[9999.0], [10000.0], [10001.0]]), np.zeros(1), np.ones(1)
    >>> ck.batch_norm(x, training=True, running_mean=mean, running_var=variance).ravel().round(4)
    array([-1.2247,  0.    ,  1.2247])
    >>> mean, variance
    (array([1000.]), array([1.]))
    """
    arrays = x, weight, bias, running_mean, running_var
    return _BatchNorm.apply("batch_norm", arrays, (training, momentum, eps, activation), out)


def batch_norm_backward(
    dy: Array,
    x: Array,
    *,
    training: bool,
    weight: Array | None = None,
    bias: Array | None = None,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    momentum: SupportsFloat = 0.1,
    eps: SupportsFloat = 1e-5,
    activation: Fused = None,
    wrt: Wrt = None,
) -> BatchNormGradients:
    """The gradients ``(dx, dweight, dbias)`` of `batch_norm`. Nothing is updated.

    In training this finds the batch's statistics again, which a pullback of `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> statistics = {"running_mean": [0.0], "running_var": [4.0], "eps": 0}
    >>> ck.batch_norm_backward([[2.0]], [[3.0]], training=False, weight=[5.0], **statistics)
    BatchNormGradients(dx=array([[5.]]), dweight=array([3.]), dbias=None)
    """
    arrays = x, weight, bias, running_mean, running_var, dy
    options = training, momentum, eps, activation
    gradients: BatchNormGradients = _BatchNorm.apply_backward(
        "batch_norm_backward", arrays, options, None, wrt
    )
    return gradients
