"""The host's side of kernels_cu/resize/axis.cuh."""

from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._ops.resize.problem import Resize, ResizeAxis

_UNIT = ResizeAxis(inputs=1, outputs=1, step=1, start=0, unit=1, width=1)


class AxisScale(NamedTuple):
    inputs: Divisor
    outputs: Divisor
    step: Divisor
    unit: Divisor
    start: int

    @classmethod
    def of(cls, axis: ResizeAxis) -> "AxisScale":
        inputs, outputs, step, start, unit, _ = axis
        return cls._make([*map(Divisor.of, (inputs, outputs, step, unit)), start])


def three_axes(problem: Resize) -> tuple[ResizeAxis, ...]:
    return (_UNIT, _UNIT, *problem.axes)[-3:]
