"""The host's side of kernels_cu/conv/product.cuh."""

from collections.abc import Sequence
from operator import mul
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._blocks.radix import Linear, Radix
from cupy_kernels._ops.conv.cuda import phases
from cupy_kernels._ops.conv.cuda.views import View

PHASES_IN_LAUNCH = 4


class Side(NamedTuple):
    radix: Radix
    left: Linear
    cell: Linear
    other: Linear


class Bounds(NamedTuple):
    guards: int
    sizes: int


class Phase(NamedTuple):
    rows: Side
    depth: Side
    bounds: Bounds
    stages_in_part: int


class Pitches(NamedTuple):
    right_col: int
    out_col: int
    left_group: int
    right_group: int
    out_group: int
    out_part: int


class Product(NamedTuple):
    phases: list[Phase]
    pitches: Pitches
    cols: int
    col_tiles: Divisor
    groups: Divisor
    phase_count: Divisor
    row_tiles: Divisor


def _dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(map(mul, a, b))


def _fields(phase: phases.Phase) -> tuple[list[int], Bounds]:
    """The value of 1 in each axis's field, which is 0 where it needs none."""
    units, unit, guards = [], 2, 1
    for meeting in phase:
        if (bit := meeting.guard_bit) is None:
            units.append(0)
            continue
        units.append(unit)
        guards += unit << bit
        unit <<= bit + 1
    return units, Bounds(guards, 1 + _dot(units, [meeting.source_size for meeting in phase]))


def sides(
    phase: phases.Phase, source: View, weights: View, target: View
) -> tuple[Side, Side, Bounds]:
    """The pixels, whose other array is `target`, and the taps, whose other array is `weights`."""
    targets, taps, firsts, strides, steps, _ = zip(*phase, strict=True)
    units, bounds = _fields(phase)
    in_source, in_weights, in_target = (view.steps[3:] for view in (source, weights, target))

    def scaled(by: Sequence[int], ranges: Sequence[range]) -> tuple[list[int], int]:
        return list(map(mul, by, (r.step for r in ranges))), _dot(by, [r.start for r in ranges])

    bases = source.shape[0], *map(len, targets)
    target_steps, target_start = scaled(in_target, targets)
    pixels = Side(
        Radix.of(bases),
        Linear.of(bases, [source.steps[0], *map(mul, in_source, strides)], _dot(in_source, firsts)),
        Linear.of(bases, [0, *map(mul, units, strides)], bounds.guards + _dot(units, firsts)),
        Linear.of(bases, [target.steps[0], *target_steps], target_start),
    )
    bases = *map(len, taps), source.channels
    weight_steps, weight_start = scaled(in_weights, taps)
    terms = Side(
        Radix.of(bases),
        Linear.of(bases, [*map(mul, in_source, steps), source.steps[2]]),
        Linear.of(bases, [*map(mul, units, steps), 0]),
        Linear.of(bases, [*weight_steps, weights.steps[2]], weight_start),
    )
    return pixels, terms, bounds
