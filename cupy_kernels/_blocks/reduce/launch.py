"""Launching a reduce-then-apply kernel as the planner says."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import ceil_div, round_up
from cupy_kernels._blocks.reduce.config import (
    PERSISTENT_MODES,
    THREADS,
    ReduceConfig,
    ReduceMode,
    RowMap,
    ThreadMap,
)
from cupy_kernels._blocks.reduce.plan import plan
from cupy_kernels._blocks.reduce.problem import ReduceProblem, ReduceShape, ReduceTraits
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.launch import Launch
from cupy_kernels._runtime.signature import TemplateValue
from cupy_kernels._types import Array, DType, compute_dtype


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
        /,
        *pointers: Array | None,
        **values: object,
    ) -> Array | None:
        """Inputs and outputs are dense, in one order and of one dtype. The rest is passed on.

        Inputs past those that the operation reads may be None, and so may any output. Without the
        first output, the slices are only reduced. Any sums by position are returned in parts, as
        (sum, part, position), with the positions padded to whole packs.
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
            if config.workers:
                pitch = round_up(shape.runs * shape.run, PACK_BYTES // real.itemsize)
                partials = device.empty((self.traits.position_reals, config.workers, pitch), real)
            if config.mode is not ReduceMode.APPLY or outputs[0] is not None:
                launch(*arrays, partials, coefficients, *pointers, **values)
        return partials if self.traits.position_reals else None


def can_sum_by_position(shape: ReduceShape, traits: ReduceTraits, x: Array, *others: Array) -> bool:
    problem = ReduceProblem(shape, traits, x.dtype, dense.widest_pack(x, *others))
    return bool(plan(problem, device_of(x)))


@lru_cache(maxsize=512)
def _clear_launch(device: Device, count: int) -> Launch:
    kernel = Kernel("common/reduce/clear.cu", "clear_counters", THREADS, kThreads=THREADS)
    return kernel.bind(device, ceil_div(count, THREADS), THREADS, count=count)


@lru_cache(maxsize=1024)
def _instance(
    kernel: ReduceKernel, dtype: DType, thread_map: ThreadMap, mode: ReduceMode, cluster: int
) -> Kernel:
    """Cached apart from the launches, since many shapes share one instance."""
    # The bounds allow 64 registers a thread, or 128 where it holds many sums or doubles.
    is_heavy = not isinstance(thread_map, RowMap) or dtype.itemsize == 8 or mode in PERSISTENT_MODES
    return Kernel(
        kernel.file,
        kernel.name,
        512,
        1 if is_heavy else 2,
        cluster=cluster,
        T=dtype,
        Map=thread_map,
        kMode=int(mode),
        fuses=True,
        **dict(kernel.template),
    )


@lru_cache(maxsize=32)
def _launches(
    device: Device, kernel: ReduceKernel, problem: ReduceProblem
) -> list[tuple[ReduceConfig, Launch]]:
    """Everything is compiled before anything runs, so that a failure writes nothing."""
    launches = []
    for config in plan(problem, device):
        thread_map, mode, threads, shared_bytes, params, _ = config
        instance = _instance(kernel, problem.dtype, thread_map, mode, config.cluster)
        launch = instance.bind_some(device, config.blocks, threads, shared_bytes, params=params)
        launches.append((config, launch))
    return launches
