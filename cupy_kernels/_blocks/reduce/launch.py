"""From arrays and the axes to reduce, to launches."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.reduce.config import (
    THREADS,
    ReduceConfig,
    ReduceMode,
    ReduceProblem,
    ReduceShape,
    ReduceTraits,
    RowMap,
)
from cupy_kernels._blocks.reduce.plan import plan
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.launch import Launch
from cupy_kernels._runtime.signature import TemplateValue
from cupy_kernels._types import Array, Shape, compute_dtype


def arrange(
    shape: Shape, axes: Collection[int], order: Sequence[int]
) -> tuple[list[int], ReduceShape]:
    """The axis order to work in, and the array's shape in that order.

    That is `order`, unless reduced and kept axes alternate in it more often than a ReduceShape
    allows.
    """
    nontrivial = [axis for axis in order if shape[axis] > 1]
    groups = [
        (is_summed, prod(shape[axis] for axis in group))
        for is_summed, group in groupby(nontrivial, lambda axis: axis in axes)
    ]
    match groups:
        case [(True, runs), (False, middle), (True, run)]:
            return list(order), ReduceShape(1, runs, middle, run)
        case [(False, outer), (True, runs), (False, middle)]:
            return list(order), ReduceShape(outer, runs, middle, 1)
        case [(True, runs), (False, middle)]:
            return list(order), ReduceShape(1, runs, middle, 1)
    run = prod(shape[axis] for axis in axes)
    return sorted(order, key=lambda axis: axis in axes), ReduceShape(1, 1, prod(shape) // run, run)


class ReduceKernel(NamedTuple):
    """A kernel whose first pointers are its inputs, its outputs, `partials` and `coefficients`."""

    file: str
    name: str
    traits: ReduceTraits
    template: tuple[tuple[str, TemplateValue], ...] = ()

    def run(
        self,
        shape: ReduceShape,
        inputs: Sequence[Array | None],
        outputs: Sequence[Array | None],
        *pointers: Array | None,
        **values: object,
    ) -> None:
        """Inputs and outputs are dense, in one order and of one dtype. The rest is passed on.

        Inputs past those that the operation reads may be None, and so may any output. Without the
        first output, the slices are only reduced.
        """
        x, arrays = inputs[0], (*inputs, *outputs)
        assert x is not None
        device, real = device_of(x), compute_dtype(x.dtype)
        problem = ReduceProblem(shape, self.traits, x.dtype, dense.widest_pack(*arrays))
        partials = coefficients = None
        for config, launch in _launches(device, self, problem):
            if config.mode in (ReduceMode.PARTIAL, ReduceMode.L2_RESIDENT):
                partials = device.empty((config.partials, self.traits.state_reals), real)
                if self.traits.coefficient_reals:
                    reals = config.counters + shape.slices * self.traits.coefficient_reals
                    coefficients = device.empty((reals,), real)
                if config.counters:
                    _clear_launch(device, config.counters)(coefficients)
            if config.mode is not ReduceMode.APPLY or outputs[0] is not None:
                launch(*arrays, partials, coefficients, *pointers, **values)


@lru_cache(maxsize=512)
def _clear_launch(device: Device, count: int) -> Launch:
    kernel = Kernel("common/reduce/clear.cu", "clear_counters", THREADS, kThreads=THREADS)
    return kernel.bind(device, ceil_div(count, THREADS), THREADS, count=count)


def _kernel(kernel: ReduceKernel, problem: ReduceProblem, config: ReduceConfig) -> Kernel:
    # The launch bounds allow 64 registers a thread, or 128 where it holds several states or
    # doubles.
    is_heavy = not isinstance(config.thread_map, RowMap) or problem.dtype.itemsize == 8
    return Kernel(
        kernel.file,
        kernel.name,
        512,
        1 if is_heavy else 2,
        cluster=config.cluster,
        T=problem.dtype,
        Map=config.thread_map,
        kMode=int(config.mode),
        fuses=True,
        **dict(kernel.template),
    )


@lru_cache(maxsize=512)
def _launches(
    device: Device, kernel: ReduceKernel, problem: ReduceProblem
) -> list[tuple[ReduceConfig, Launch]]:
    """Everything is compiled before anything runs, so that a failure writes nothing."""
    return [
        (
            config,
            _kernel(kernel, problem, config).bind_some(
                device, config.blocks, config.threads, config.shared_bytes, params=config.params
            ),
        )
        for config in plan(problem, device)
    ]
