"""The two kernels of kernels_cu/common/elementwise/.

A launch is configured once for its arrays' forms. Parameters and seeds are given at each call.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.activations.problem import Activation, Blend, ComplexFunction, Draws, Pass
from cupy_kernels._blocks.elementwise.walk import Operand, Piece, pieces
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel, Launch
from cupy_kernels._runtime.signature import TemplateValue
from cupy_kernels._types import Array, DType, Shape

THREADS = 128
# Enough bytes in flight for each thread to keep the memory system busy.
BYTES_IN_FLIGHT = 32

# Shape, strides in bytes, and the address's distance past a pack's alignment.
_Form: TypeAlias = tuple[Shape, tuple[int, ...], int]


class _Recipe(NamedTuple):
    """A kernel, and its own template values."""

    file: str
    name: str
    parts: int
    template: tuple[tuple[str, TemplateValue], ...]


def _form(array: Array | None) -> _Form | None:
    return None if array is None else (array.shape, array.strides, array.data.ptr % PACK_BYTES)


def functor(formula: str) -> str:
    return formula.title().replace("_", "")


class Stream(NamedTuple):
    seed: int
    start: int


def seed_arguments(draws: Draws | None) -> tuple[Stream, Array | None]:
    """A kernel takes its seed by value, or else through a pointer."""
    seed, start = draws or (0, 0)
    return (Stream(seed, start), None) if isinstance(seed, int) else (Stream(0, start), seed)


def _operand(form: _Form, rank: int, parts: int, itemsize: int) -> Operand:
    """An array that is broadcast to `rank` axes. With two parts, the last is the pairs' axis."""
    shape, byte_strides, phase = form
    strides = [0] * (rank - len(shape))
    strides += [
        step // itemsize * (size > 1) for size, step in zip(shape, byte_strides, strict=True)
    ]
    part_stride = strides.pop() if parts == 2 else 1
    return Operand(tuple(strides), part_stride, phase // itemsize)


def _bind(device: Device, recipe: _Recipe, dtype: DType, piece: Piece, arrays_read: int) -> Launch:
    pack_bytes = piece.width * recipe.parts * dtype.itemsize
    unroll = min(4, max(1, BYTES_IN_FLIGHT // (pack_bytes * arrays_read)))
    template: Mapping[str, TemplateValue] = dict(recipe.template) | {
        "T": dtype,
        "kWidth": piece.width,
        "kUnroll": unroll,
        "kRank": piece.rank,
        "kPacked": piece.packed,
    }
    # Unfused, a view gives the same bits as its contiguous copy, which runs another instance.
    kernel = Kernel(recipe.file, recipe.name, THREADS, 1, fuses=False, cluster=1, **template)
    blocks = max(1, -(-(piece.walk.elements // piece.width) // (THREADS * unroll)))
    return kernel.bind_some(device, blocks, THREADS, 0, walk=piece.walk)


@lru_cache(maxsize=512)
def _launches(
    device: Device,
    recipe: _Recipe,
    dtype: DType,
    forms: tuple[_Form, _Form, _Form | None],
    first_draw: int | None = None,
) -> list[Launch]:
    """`forms` are those of the output, x and dy."""
    shape = forms[0][0]
    # An unused operand follows the output, so that it never stands in the way of a pack.
    operands = [
        _operand(form or forms[0], len(shape), recipe.parts, dtype.itemsize) for form in forms
    ]
    c_order = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
    operands.append(operands[0] if first_draw is None else Operand(c_order, start=first_draw))
    shape = shape[:-1] if recipe.parts == 2 else shape
    return [
        _bind(device, recipe, dtype, piece, 1 if forms[2] is None else 2)
        for piece in pieces(shape, operands, recipe.parts, dtype.itemsize)
    ]


def activation(
    problem: Activation, stage: Pass, blend: Blend, x: Array, dy: Array | None, out: Array
) -> None:
    """`x` broadcasts to `out`."""
    if out.size == 0:
        return
    (seed, _), seed_array = seed_arguments(problem.draws)
    first_draw = None if problem.draws is None else problem.draws.first
    values = {"first": problem.first, "second": problem.second, "seed": seed, **blend._asdict()}
    template = (
        ("Function", functor(problem.formula)),
        ("kPass", int(stage)),
        ("kBlend", 2 if blend.beta else int(blend.alpha != 1)),
        ("kSeed", 0 if first_draw is None else 1 if seed_array is None else 2),
    )
    recipe = _Recipe("common/elementwise/activation.cu", "activation", 1, template)
    forms = tuple(map(_form, (out, x, dy)))
    for launch in _launches(device_of(out), recipe, out.dtype, forms, first_draw):
        launch(x, dy, out, seed_array, **values)


def complex_function(problem: ComplexFunction, x: Array, dy: Array | None, out: Array) -> None:
    """The arrays hold pairs along their last axis."""
    if out.size == 0:
        return
    values = {"p_re": problem.p.real, "p_im": problem.p.imag}
    template = (
        ("Function", "WholePower" if problem.is_whole_power else functor(problem.formula)),
        ("kWrap", problem.wraps),
        ("kGradient", dy is not None),
    )
    recipe = _Recipe("complex/complex.cu", "complex_function", 2, template)
    for launch in _launches(device_of(out), recipe, out.dtype, tuple(map(_form, (out, x, dy)))):
        launch(x, dy, out, **values)
