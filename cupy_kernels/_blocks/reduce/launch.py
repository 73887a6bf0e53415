"""From arrays and the axes to sum over, to launches."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.reduce.plan import plan
from cupy_kernels._blocks.reduce.steps import THREADS, Demands, Job, Rows, Stage, Step, View
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.kernel import Kernel, Launch
from cupy_kernels._runtime.signature import TemplateValue
from cupy_kernels._types import Array, Shape, compute_dtype


def arrange(shape: Shape, axes: Collection[int], order: Sequence[int]) -> tuple[list[int], View]:
    """The order to work in, which is `order` unless it mixes summed and other axes too finely."""
    telling = [axis for axis in order if shape[axis] > 1]
    groups = [
        (is_summed, prod(shape[axis] for axis in group))
        for is_summed, group in groupby(telling, lambda axis: axis in axes)
    ]
    match groups:
        case [(True, runs), (False, middle), (True, run)]:
            return list(order), View(1, runs, middle, run)
        case [(False, outer), (True, runs), (False, middle)]:
            return list(order), View(outer, runs, middle, 1)
        case [(True, runs), (False, middle)]:
            return list(order), View(1, runs, middle, 1)
    run = prod(shape[axis] for axis in axes)
    return sorted(order, key=lambda axis: axis in axes), View(1, 1, prod(shape) // run, run)


class Sweep(NamedTuple):
    """A kernel whose first pointers are x, dy, out, partials and factors."""

    file: str
    name: str
    demands: Demands
    template: tuple[tuple[str, TemplateValue], ...] = ()

    def run(
        self,
        view: View,
        arrays: tuple[Array, Array | None, Array | None],
        *pointers: Array | None,
        **values: object,
    ) -> None:
        """`arrays` are x, dy and out, dense and in one order. The rest is the kernel's own."""
        x, _, out = arrays
        device, real = device_of(x), compute_dtype(x.dtype)
        job = Job(view, self.demands, x.dtype, dense.widest_pack(*arrays))
        partials = factors = None
        for step, launch in _launches(device, self, job):
            if step.stage in (Stage.SUM, Stage.IN_CACHE):
                partials = device.empty((step.partials, self.demands.sum_reals), real)
                if self.demands.factor_reals:
                    reals = step.counters + view.slices * self.demands.factor_reals
                    factors = device.empty((reals,), real)
                if step.counters:
                    _clearing(device, step.counters)(factors)
            if step.stage is not Stage.APPLY or out is not None:
                launch(*arrays, partials, factors, *pointers, **values)


@lru_cache(maxsize=512)
def _clearing(device: Device, count: int) -> Launch:
    kernel = Kernel("common/reduce/clear.cu", "clear_counters", THREADS, kThreads=THREADS)
    return kernel.bind(device, ceil_div(count, THREADS), THREADS, count=count)


def _kernel(sweep: Sweep, job: Job, step: Step) -> Kernel:
    # 64 registers a thread, or 128 where it holds several sums or doubles.
    is_heavy = not isinstance(step.layout, Rows) or job.dtype.itemsize == 8
    return Kernel(
        sweep.file,
        sweep.name,
        512,
        1 if is_heavy else 2,
        cluster=step.cluster,
        T=job.dtype,
        Layout=step.layout,
        kStage=int(step.stage),
        fuses=True,
        **dict(sweep.template),
    )


@lru_cache(maxsize=512)
def _launches(device: Device, sweep: Sweep, job: Job) -> list[tuple[Step, Launch]]:
    """Everything is compiled before anything runs, so that a failure writes nothing."""
    return [
        (
            step,
            _kernel(sweep, job, step).bind_some(
                device, step.blocks, step.threads, step.shared_bytes, slices=step.slices
            ),
        )
        for step in plan(job, device)
    ]
