"""The forward pass."""

from functools import partial
from math import prod

from cupy_kernels._blocks.divisor import ceil_div, ceil_power_of_two
from cupy_kernels._ops.attention.cuda import heads
from cupy_kernels._ops.attention.cuda.config import AttentionPass
from cupy_kernels._ops.attention.cuda.launcher import Launcher
from cupy_kernels._ops.attention.cuda.params import HeadStrides
from cupy_kernels._ops.attention.problem import Attention, Inputs
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array

COMBINE_THREADS = 128
SPLITS_PER_LANE = 4


def empty_states(launcher: Launcher, splits: int = 1) -> Array:
    """An OnlineSoftmax for each query."""
    rows = splits * launcher.sizes.heads * launcher.sizes.queries
    return launcher.device.empty((rows, 2), launcher.real)


def _combine(
    launcher: Launcher, partials: Array, partial_states: Array, y: Array, states: Array | None
) -> None:
    splits = len(partials)
    lanes = ceil_power_of_two(ceil_div(splits, SPLITS_PER_LANE))
    kernel = Kernel(
        "attention/combine.cu", "attention_combine", COMBINE_THREADS, T=y.dtype, kLanes=lanes
    )
    kernel.bind(
        launcher.device,
        ceil_div(partials[0].nbytes // PACK_BYTES * lanes, COMBINE_THREADS),
        COMBINE_THREADS,
        shape=launcher.shape,
        y_strides=HeadStrides.of(y),
        rows=prod(y.shape[:-1]),
        splits=splits,
        scale_log2=launcher.scalars.scale_log2,
    )(partials, partial_states, y, states)


def run(launcher: Launcher, y: Array, states: Array | None) -> None:
    """`y` is arranged, and has packs."""
    plan, (q, k, v, *_) = launcher.plan(AttentionPass.FORWARD), launcher.inputs
    # The second resident operand is not read.
    run_pass = partial(launcher.run_pass, plan, (q, q), (k, v))
    if plan.splits == 1:
        run_pass((None, y[None]), states=states)
        return
    partials = heads.empty_partials(y, plan.splits)
    partial_states = empty_states(launcher, plan.splits)
    run_pass((None, partials), states=partial_states)
    _combine(launcher, partials, partial_states, y, states)


def attention(problem: Attention, inputs: Inputs, y: Array, saves: bool) -> Array | None:
    launcher = Launcher(problem, inputs)
    states = empty_states(launcher) if saves else None
    with heads.writable(launcher.arranged(y)) as result:
        run(launcher, result, states)
    return states
