"""Batch normalisation (Ioffe and Szegedy, 2015)."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple, SupportsFloat

from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._core import activations, arrays, checks
from cupy_kernels._core.activations import Fused
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, Chunks, except_along
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._core.fused import check_residual
from cupy_kernels._core.operator import Arguments, Operator, Saved
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._ops.batch_norm import chunked, cuda, reference
from cupy_kernels._ops.batch_norm.problem import RUNNING, BatchNorm, Channels
from cupy_kernels._types import Array

_PER_CHANNEL = ("weight", "bias", *RUNNING)


class BatchNormGradients(NamedTuple):
    """The gradients of `batch_norm`. None stands for an absent argument, or one not in ``wrt=``."""

    dx: Array
    dweight: Array
    dbias: Array


class BatchNormResidualGradients(NamedTuple):
    """Those of `batch_norm` with a residual."""

    dx: Array
    dweight: Array
    dbias: Array
    dresidual: Array


def _channels(call: Call) -> Channels:
    return Channels._make(map(call.arrays.get, _PER_CHANNEL))


def _check_shapes(call: Call, training: bool) -> None:
    function, shape = call.function, call["x"].shape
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
    inputs = {
        "x": Input(),
        **{
            name: Input(has_gradient=name not in RUNNING, is_optional=True, may_be_float32=True)
            for name in _PER_CHANNEL
        },
        "residual": Input(is_optional=True),
    }
    scalars = "momentum", "eps", "activation"
    saves = "statistics", "codes"
    unread = {"residual": "codes"}
    backends = reference, cuda
    gradients_type = BatchNormGradients
    residual_gradients_type = BatchNormResidualGradients
    works_in_place = True

    def __init__(self, call: Call, training: bool) -> None:
        momentum, eps, *activation = call.scalars
        training = checks.flag(call.function, "training", training)
        _check_shapes(call, training)
        check_residual(call, call["x"].shape)
        self.call, self.shapes = call, {"y": call["x"].shape}
        self.problem = BatchNorm(training, momentum, eps, Activation(*activation))

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> tuple[Any, ...]:
        momentum = check.real("momentum", arguments["momentum"])
        eps = check.real("eps", arguments["eps"])
        check.require(eps >= 0, "eps must not be negative", arguments["eps"])
        return momentum, eps, *activations.fused(check, arguments["activation"])

    @staticmethod
    def updates(options: Arguments) -> tuple[str, ...]:
        return RUNNING if options["training"] else ()

    @staticmethod
    def passes_on(scalars: tuple[Any, ...]) -> tuple[str, ...]:
        return ("residual",) * Activation(*scalars[2:]).is_identity

    def forward(self, y: Array) -> Saved | None:
        if y.size == 0:
            return None
        problem = self.problem._replace(residual=self.call["residual"])
        call, arguments = self.call, (self.call["x"], _channels(self.call), y)
        if not problem.training:
            statistics = self.backend.normalize(problem, *arguments, saves=call.is_pullback)
            return {"statistics": statistics}
        codes = cuda.empty_codes(problem, call["x"], y) if call.is_traced and call.device else None
        statistics = self.backend.train(problem._replace(codes=codes), *arguments)
        return {"statistics": statistics, "codes": codes}

    def backward(
        self, dy: Array, dx: Array, dweight: Array, dbias: Array, dresidual: Array
    ) -> None:
        x, channels, saved = self.call["x"], _channels(self.call), self.call.saved["statistics"]
        if x.size == 0:
            for gradient in dweight, dbias:
                if gradient is not None:
                    arrays.fill(gradient, 0)
            return
        if self.problem.training:
            channels = channels._replace(mean=None, variance=None)
            saved = self.backend.train(self.problem, x, channels, None) if saved is None else saved
        residual, codes = self.call["residual"], self.call.saved["codes"]
        problem = self.problem._replace(residual=residual, codes=codes)
        self.backend.backward(problem, dy, x, channels, saved, [dx, dweight, dbias, dresidual])

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y", "residual"], except_along([1], self.call["x"].ndim))

    def across_chunks(self, chunks: Chunks) -> Any:
        if self.problem.training:
            return chunked.in_training(self.call, chunks)
        return chunks.one_by_one()


@runs(_BatchNorm)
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
    residual: Array | None = None,
    out: Array | None = None,
) -> Array:
    """``activation((x - mean) / sqrt(variance + eps) * weight + bias + residual)``, by channel.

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
    residual : array, optional
        Of the shape of `x`.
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
    return run(batch_norm, locals())


@gradient_of(batch_norm)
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
    residual: Array | None = None,
    wrt: Wrt = None,
) -> BatchNormGradients | BatchNormResidualGradients:
    """The gradients ``(dx, dweight, dbias)`` of `batch_norm`, then ``dresidual`` if there is one.

    Nothing is updated. In training this finds the batch's statistics again, which a pullback of
    `vjp` need not.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> statistics = {"running_mean": [0.0], "running_var": [4.0], "eps": 0}
    >>> ck.batch_norm_backward([[2.0]], [[3.0]], training=False, weight=[5.0], **statistics)
    BatchNormGradients(dx=array([[5.]]), dweight=array([3.]), dbias=None)
    """
    gradients: BatchNormGradients | BatchNormResidualGradients = run(batch_norm_backward, locals())
    return gradients
