"""The host's side of kernels_cu/common/elementwise/walk.cuh.

Everything here is a pure function of shapes, strides and alignments.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.grid import Grid
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._types import Shape

# A kernel is compiled for each of these numbers of axes.
RANKS = (1, 2, 3, 6)
# Kernels number a launch's elements, and their offsets from its starts, in 32 bits.
MOST_ELEMENTS = 2**30


class Operand(NamedTuple):
    """Strides and `start` count real numbers. `phase` is the address's place in its pack."""

    strides: tuple[int, ...]
    part_stride: int = 1
    phase: int = 0
    start: int = 0


class Axis(NamedTuple):
    grid: Grid
    strides: tuple[int, ...]


class Walk(NamedTuple):
    elements: int
    starts: tuple[int, ...]
    part_strides: tuple[int, ...]
    axes: tuple[Axis, ...]


class Piece(NamedTuple):
    """One launch. Bit i of `packed` stands for operand i."""

    walk: Walk
    width: int
    rank: int
    packed: int


class _Run(NamedTuple):
    """An axis's size, and each operand's stride along it."""

    size: int
    strides: tuple[int, ...]


def _moved(starts: Sequence[int], run: _Run, steps: int) -> tuple[int, ...]:
    return tuple(start + steps * stride for start, stride in zip(starts, run.strides, strict=True))


def _in_output_order(
    shape: Shape, operands: Sequence[Operand]
) -> tuple[list[_Run], tuple[int, ...]]:
    """The fewest axes that cover `shape`, fastest first and ascending in the output's memory."""
    starts = tuple(operand.start for operand in operands)
    axes = map(_Run, shape, zip(*(operand.strides for operand in operands), strict=True))
    runs: list[_Run] = []
    for run in sorted((run for run in axes if run.size > 1), key=lambda run: abs(run.strides[0])):
        if run.strides[0] < 0:
            starts = _moved(starts, run, run.size - 1)
            run = _Run(run.size, tuple(-stride for stride in run.strides))
        if runs and run.strides == tuple(runs[-1].size * stride for stride in runs[-1].strides):
            runs[-1] = _Run(runs[-1].size * run.size, runs[-1].strides)
        else:
            runs.append(run)
    return runs, starts


def _split(
    runs: list[_Run], starts: tuple[int, ...]
) -> Iterator[tuple[list[_Run], tuple[int, ...]]]:
    """Halve axes until each part has few enough of them, and lies close enough together."""
    spans = [(run.size - 1) * max(map(abs, run.strides)) for run in runs]
    if len(runs) <= RANKS[-1] and sum(spans) < MOST_ELEMENTS:
        yield runs, starts
        return
    # The output has no broadcast axis, so its span bounds the number of elements too.
    axis = len(runs) - 1 if len(runs) > RANKS[-1] else spans.index(max(spans))
    run = runs[axis]
    middle = run.size // 2
    # Whole numbers of packs keep the second half aligned.
    middle -= middle % PACK_BYTES if middle > PACK_BYTES else 0
    for first, size in ((0, middle), (middle, run.size - middle)):
        half = [_Run(size, run.strides)] if size > 1 else []
        yield from _split([*runs[:axis], *half, *runs[axis + 1 :]], _moved(starts, run, first))


def _packed(
    runs: list[_Run], starts: Sequence[int], operands: Sequence[Operand], parts: int, width: int
) -> int:
    dense = [parts * prod(run.size for run in runs[:axis]) for axis in range(len(runs))]
    return sum(
        1 << i
        for i, operand in enumerate(operands)
        if [run.strides[i] for run in runs] == dense
        and operand.part_stride == 1
        and (operand.phase + starts[i]) % (parts * width) == 0
    )


def pieces(shape: Shape, operands: Sequence[Operand], parts: int, itemsize: int) -> Iterator[Piece]:
    """The launches that cover a non-empty `shape`. Operands are the output, x, dy and the draws.

    An element is `parts` real numbers of `itemsize` bytes.
    """
    for runs, starts in _split(*_in_output_order(shape, operands)):
        width = PACK_BYTES // (parts * itemsize)
        packed = _packed(runs, starts, operands, parts, width)
        is_all_packed = packed == 2 ** len(operands) - 1
        if not (is_all_packed or (packed & 1 and runs and runs[0].size >= width)):
            width, packed = 1, _packed(runs, starts, operands, parts, 1)
        padded = runs + [_Run(1, (0,) * len(operands))] * (RANKS[-1] - len(runs))
        walk = Walk(
            prod(run.size for run in runs),
            starts,
            tuple(operand.part_stride for operand in operands),
            tuple(Axis(Grid.of(1, run.size), run.strides) for run in padded),
        )
        yield Piece(walk, width, next(rank for rank in RANKS if rank >= len(runs)), packed)
