"""Batch norm on the GPU. `x` must not be empty."""

from contextlib import ExitStack
from math import gcd

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.kernel import functor, seed_arguments
from cupy_kernels._blocks.reduce import ReduceKernel, ReduceTraits, arrange
from cupy_kernels._blocks.reduce.problem import count_unit
from cupy_kernels._ops.batch_norm.problem import BatchNorm, Channels
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import UINT8, Array, compute_dtype

TRAINING = ReduceTraits(inputs=1, state_reals=3, coefficient_reals=3)
INFERENCE = ReduceTraits(inputs=1, state_reals=0, coefficient_reals=0)
CODES_PER_BYTE = 4


def _run(
    problem: BatchNorm,
    traits: ReduceTraits,
    arrays: tuple[Array, Array | None, list[Array | None]],
    channels: Channels,
    saved: Array | None,
    *gradients: Array | None,
) -> None:
    """`arrays` are x, dy and the outputs."""
    (x, dy, outputs), activation = arrays, problem.activation
    codes = problem.codes
    is_read = outputs[0] is not None if dy is None else codes is None and not activation.is_identity
    if (residual := problem.residual if is_read else None) is not None:
        traits = traits._replace(inputs=traits.inputs + 1, apply_inputs=int(dy is None))
    stream, seed_array = seed_arguments(activation.draws)
    # An element's random number is keyed on its index in C order.
    order = dense.order_of(x) if activation.draws is None else list(range(x.ndim))
    order, shape = arrange(x.shape, {0, *range(2, x.ndim)}, order)
    values = {
        "wide": sum(1 << i for i, a in enumerate(channels) if a is not None and a.itemsize > 2),
        "eps": problem.eps,
        "count": shape.runs * shape.run,
        "first": activation.first,
        "second": activation.second,
        "stream": stream,
    }
    template = (
        ("Function", functor(activation.formula)),
        ("kRandom", activation.draws is not None),
        ("kTraining", problem.training),
        ("kResidual", any(array is not None for array in (residual, *outputs[1:]))),
        ("kCodes", codes is not None),
    )
    if dy is None:
        kernel = ReduceKernel("batch_norm/forward.cu", "batch_norm", traits, template)
        root = count_unit(shape.runs * shape.run) ** 0.5
        values |= {"momentum": problem.momentum, "root_of_unit": root, "channel_count": x.shape[1]}
    else:
        kernel = ReduceKernel("batch_norm/backward.cu", "batch_norm_backward", traits, template)
    pointers = *(dense.read(array, [0]) for array in channels), saved, seed_array, codes, *gradients
    inputs = [dense.read(a, order) for a in ((x, residual) if dy is None else (x, dy, residual))]
    with ExitStack() as stack:
        results = [stack.enter_context(dense.written(output, order)) for output in outputs]
        kernel.run(shape, inputs, results, *pointers, **values)


def empty_codes(problem: BatchNorm, x: Array, y: Array) -> Array | None:
    """None unless they spare reading a residual, and every thread's pack fills whole bytes."""
    if problem.residual is None or problem.activation.formula != "relu":
        return None
    _, shape = arrange(x.shape, {0, *range(2, x.ndim)}, dense.order_of(x))
    row = shape.run if shape.run > 1 or shape.runs == 1 else shape.middle
    has_packs = gcd(row, dense.widest_pack(x, problem.residual, y)) % CODES_PER_BYTE == 0
    return device_of(x).empty((x.size // CODES_PER_BYTE,), UINT8) if has_packs else None


def _empty_saved(x: Array) -> Array:
    return device_of(x).empty((x.shape[1], len(Channels._fields)), compute_dtype(x.dtype))


def normalize(
    problem: BatchNorm, x: Array, channels: Channels, y: Array, *, saves: bool = False
) -> Array | None:
    """Apply given statistics. With `saves`, return a copy of them, as `train` does."""
    saved = _empty_saved(x) if saves else None
    _run(problem._replace(training=False), INFERENCE, (x, None, [y]), channels, saved)
    return saved


def train(problem: BatchNorm, x: Array, channels: Channels, y: Array | None) -> Array:
    """Find the batch's statistics, update the running ones, and normalise if there is a `y`.

    The running arrays must be contiguous, and overlap nothing.
    """
    saved = _empty_saved(x)
    _run(problem, TRAINING, (x, None, [y]), channels, saved)
    return saved


def backward(
    problem: BatchNorm,
    dy: Array,
    x: Array,
    channels: Channels,
    saved: Array | None,
    gradients: list[Array | None],
) -> None:
    """Training needs what `train` saved. `gradients` are dx, dweight, dbias and dresidual."""
    dx, *sums, dresidual = gradients
    if dx is None and dresidual is not None:
        dx = dense.empty(x, x.shape, x.dtype, dense.order_of(x))
    uses_sums = problem.training and dx is not None
    has_sums = uses_sums or any(array is not None for array in sums)
    traits = ReduceTraits(inputs=2, state_reals=2 * has_sums, coefficient_reals=2 * uses_sums)
    _run(problem, traits, (x, dy, [dx, dresidual]), channels, saved, *sums)
