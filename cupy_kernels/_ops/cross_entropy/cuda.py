"""Cross-entropy on the GPU. `logits` must not be empty."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._blocks.reduce import ReduceKernel, ReduceTraits, arrange
from cupy_kernels._ops.cross_entropy.problem import CrossEntropy
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array, compute_dtype

_FILE = "cross_entropy/cross_entropy.cu"
REDUCE_ONLY = ReduceTraits(inputs=1, state_reals=2, coefficient_reals=0)
APPLY_ONLY = ReduceTraits(inputs=1, state_reals=0, coefficient_reals=0)


class Classes(NamedTuple):
    count: int  # type: ignore[assignment]
    ignored: int
    inner: Divisor


def _run(
    name: str,
    problem: CrossEntropy,
    arrays: tuple[Array, Array, Array | None],
    *pointers: Array | None,
    **values: int,
) -> None:
    """`arrays` are the logits, the labels and, in the backward pass, the gradient to write."""
    logits, labels, out = arrays
    labels = dense.read(labels)
    # In both orders that this gives, the slices lie in C order, as the labels do.
    order, shape = arrange(logits.shape, {1}, dense.image_order(logits))
    inner = 1 if order[-1] == 1 else prod(logits.shape[2:])
    classes = Classes(problem.classes, problem.ignore_index, Divisor.of(inner))
    traits = REDUCE_ONLY if out is None else APPLY_ONLY
    kernel = ReduceKernel(_FILE, name, traits, (("Label", labels.dtype),))
    with dense.written(out, order) as result:
        inputs, outputs = [dense.read(logits, order)], [] if out is None else [result]
        kernel.run(shape, inputs, outputs, labels, *pointers, classes=classes, **values)


def loss(problem: CrossEntropy, logits: Array, labels: Array, out: Array | None) -> Array:
    """Returns what the gradient needs."""
    device, real = device_of(logits), compute_dtype(logits.dtype)
    saved = device.empty((labels.size + 1, 2), real)
    if problem.reduction == "none":
        with dense.written(out) as losses:
            _run("cross_entropy", problem, (logits, labels, None), saved, losses, None)
        return saved
    terms = device.empty((labels.size,), real)
    _run("cross_entropy", problem, (logits, labels, None), saved, None, terms)
    total = ReduceKernel(_FILE, "cross_entropy_total", REDUCE_ONLY, (("Out", logits.dtype),))
    shape, is_mean = arrange(terms.shape, {0}, [0])[1], int(problem.reduction == "mean")
    total.run(shape, [terms], [], out, saved[-1], is_mean=is_mean)
    return saved


def gradient(
    problem: CrossEntropy, dy: Array, logits: Array, labels: Array, saved: Array, out: Array
) -> None:
    upstream = (dense.read(dy), None) if dy.dtype == logits.dtype else (None, dy)
    pointers = saved, *upstream, saved[-1] if problem.reduction == "mean" else None
    step = int(problem.reduction == "none")
    _run("cross_entropy_backward", problem, (logits, labels, out), *pointers, upstream_step=step)
