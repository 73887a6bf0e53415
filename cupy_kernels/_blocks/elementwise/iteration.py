"""The host's side of kernels_cu/common/elementwise/iterator.cuh.

Everything here is a pure function of shapes, strides and alignments.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import gcd, prod
from operator import neg
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._types import Shape

# A kernel is compiled for each of these numbers of axes.
RANKS = (1, 2, 3, 6)
# Kernels number a launch's elements, and their offsets from its starts, in 32 bits.
MOST_ELEMENTS = 2**30
_ONE = Divisor.of(1)


class Operand(NamedTuple):
    """Strides and `start` count real numbers. `misalignment` is within a vector."""

    strides: tuple[int, ...]
    imag_offset: int = 1
    misalignment: int = 0
    start: int = 0


class IterationAxis(NamedTuple):
    size: Divisor
    strides: tuple[int, ...]


class Iteration(NamedTuple):
    elements: int
    starts: tuple[int, ...]
    imag_offsets: tuple[int, ...]
    axes: tuple[IterationAxis, ...]


class Piece(NamedTuple):
    """One launch. Bit i of `contiguous` stands for operand i, and bit 8 + i for its broadcast."""

    iteration: Iteration
    width: int
    rank: int
    contiguous: int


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
    all_strides, _, _, starts = zip(*operands, strict=True)
    axes = zip(map(abs, all_strides[0]), shape, zip(*all_strides, strict=True), strict=False)
    runs: list[_Run] = []
    continued = None
    for _, size, strides in sorted(axes):
        if size == 1:
            continue
        if strides[0] < 0:
            starts = _moved(starts, _Run(size, strides), size - 1)
            strides = tuple(map(neg, strides))
        if strides == continued:
            runs[-1] = _Run(runs[-1].size * size, runs[-1].strides)
        else:
            runs.append(_Run(size, strides))
        continued = tuple([size * stride for stride in strides])
    return runs, starts


def _split(
    runs: list[_Run], starts: tuple[int, ...]
) -> Iterator[tuple[list[_Run], tuple[int, ...]]]:
    """Halve axes until each piece has few enough of them, and lies close enough together."""
    spans = [(run.size - 1) * max(map(abs, run.strides)) for run in runs]
    if len(runs) <= RANKS[-1] and sum(spans) < MOST_ELEMENTS:
        yield runs, starts
        return
    # The output has no broadcast axis, so its span bounds the number of elements too.
    axis = len(runs) - 1 if len(runs) > RANKS[-1] else spans.index(max(spans))
    run = runs[axis]
    middle = run.size // 2
    # Whole numbers of vectors keep the second half aligned.
    middle -= middle % PACK_BYTES if middle > PACK_BYTES else 0
    for first, size in ((0, middle), (middle, run.size - middle)):
        half = [_Run(size, run.strides)] if size > 1 else []
        yield from _split([*runs[:axis], *half, *runs[axis + 1 :]], _moved(starts, run, first))


def _contiguous(
    runs: list[_Run], starts: Sequence[int], operands: Sequence[Operand], parts: int, width: int
) -> int:
    bits = 0
    for i, (_, imag_offset, misalignment, _) in enumerate(operands):
        is_contiguous, dense = imag_offset == 1, parts
        for size, strides in runs:
            is_contiguous &= strides[i] == dense
            dense *= size
        bits |= (is_contiguous and (misalignment + starts[i]) % (parts * width) == 0) << i
    return bits


def _has_aligned_rows(
    runs: list[_Run], start: int, operand: Operand, index: int, parts: int, width: int
) -> bool:
    """Whether the fastest axis is whole aligned vectors, as in a slice of a wider array."""
    steps = [run.strides[index] for run in runs]
    is_dense = operand.imag_offset == 1 and steps[0] == parts and runs[0].size % width == 0
    return is_dense and gcd(operand.misalignment + start, *steps[1:]) % (parts * width) == 0


def pieces(
    shape: Shape, operands: Sequence[Operand], outputs: int, parts: int, widest: int
) -> Iterator[Piece]:
    """The launches that cover a non-empty `shape`. The first `outputs` operands are written.

    An element is `parts` real numbers, and a vector at most `widest` elements.
    """
    unit_axis = IterationAxis(_ONE, (0,) * len(operands))
    imag_offsets = tuple([operand.imag_offset for operand in operands])
    everything = 2 ** len(operands) - 1
    for runs, starts in _split(*_in_output_order(shape, operands)):
        width, bits = widest, _contiguous(runs, starts, operands, parts, widest)
        is_long = runs and runs[0].size >= width
        has_vectors = is_long and all(
            bits >> i & 1 or _has_aligned_rows(runs, starts[i], operands[i], i, parts, width)
            for i in range(outputs)
        )
        if bits != everything and not has_vectors:
            width, bits = 1, _contiguous(runs, starts, operands, parts, 1)
        if parts == 1 and width > 1 and runs and runs[0].size % width == 0:
            bits |= sum((not stride) << 8 + i for i, stride in enumerate(runs[0].strides))
        axes = [IterationAxis(Divisor.of(run.size), run.strides) for run in runs]
        rank = RANKS[bisect_left(RANKS, len(runs))]
        axes += [unit_axis] * (rank - len(runs))
        iteration = Iteration(prod([run.size for run in runs]), starts, imag_offsets, tuple(axes))
        yield Piece(iteration, width, rank, bits)
