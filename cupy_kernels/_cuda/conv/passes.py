"""The passes of a real convolution, and which kind of kernel runs each."""

from typing import Protocol

from cupy_kernels._cuda import dense
from cupy_kernels._cuda.conv import depthwise, direct, gemm, relayout
from cupy_kernels._cuda.conv.views import View
from cupy_kernels._cuda.slices import sum_over
from cupy_kernels._problems.conv import Convolution, Ending
from cupy_kernels._problems.window import in_three_axes
from cupy_kernels._runtime import memory, recording
from cupy_kernels._types import Array

# Up to this many weights for each group and tap, padding them for tensor cores does not pay.
MOST_DEPTHWISE_PAIRS = 64
MOST_DIRECT_PAIRS = 2
# Nor does it for so few channels on one side, whose other side would be read again for each tap.
MOST_THIN_CHANNELS = 4


class Kind(Protocol):
    """Both functions return False, having written nothing, for a problem that they cannot take."""

    def convolve(
        self, problem: Convolution, source: Array, w: Array, ending: Ending, target: Array
    ) -> bool: ...

    def weight_gradient(self, problem: Convolution, dy: Array, x: Array, dw: Array) -> bool: ...


def _kinds(problem: Convolution, sources: int, targets: int, is_thin: bool) -> list[Kind]:
    """In order of preference. `sources` and `targets` are the channels in a group."""
    kinds: list[Kind] = []
    is_auto, pairs = problem.algo == "auto", sources * targets
    if is_auto and (pairs <= MOST_DEPTHWISE_PAIRS or is_thin):
        kinds.append(depthwise)
    if problem.algo == "implicit_gemm" or (is_auto and pairs > MOST_DIRECT_PAIRS):
        kinds.append(gemm)
    return [*kinds, direct]


def _order(array: Array) -> list[int] | None:
    """The order for a stand-in, if the array's cells do not merge into one axis."""
    return None if View.of_images(array, 1).pixel_step is not None else dense.image_order(array)


def _read(array: Array) -> Array:
    return array if (order := _order(array)) is None else dense.read(array, order)


def convolve(problem: Convolution, source: Array, w: Array, ending: Ending, target: Array) -> None:
    if order := _order(target):
        with dense.written(target, order) as result:
            convolve(problem, source, w, ending, result)
        return
    ending = ending._replace(bias=dense.read(ending.bias))
    if source.size == 0:
        relayout.fill(ending, View.of_images(target, 1))
        return
    recording.allow(scratch_bytes=2 * (source.nbytes + target.nbytes))
    sources, targets = source.shape[1] // problem.groups, target.shape[1] // problem.groups
    is_thin = targets <= MOST_THIN_CHANNELS and dense.image_order(source)[-1] != 1
    arguments = problem._replace(axes=in_three_axes(problem.axes)), _read(source), _read(w)
    for kind in _kinds(problem, sources, targets, is_thin):
        if kind.convolve(*arguments, ending, target):
            break


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> None:
    if order := _order(dw):
        with dense.written(dw, order) as result:
            weight_gradient(problem, dy, x, result)
        return
    if dy.size == 0 or x.size == 0:
        memory.fill(dw, 0)
        return
    recording.allow(scratch_bytes=2 * (dy.nbytes + x.nbytes))
    outputs, cells = map(_read, (x, dy) if problem.is_transposed else (dy, x))
    problem = problem._replace(axes=in_three_axes(problem.axes), is_transposed=False)
    for kind in _kinds(problem, dw.shape[1], dw.shape[0] // problem.groups, is_thin=False):
        if kind.weight_gradient(problem, outputs, cells, dw):
            break


def bias_gradient(dy: Array, dbias: Array) -> None:
    if dy.size == 0:
        memory.fill(dbias, 0)
        return
    with dense.written(dbias) as sums:
        sum_over(dy, {0, *range(2, dy.ndim)}, dense.order_of(dy), sums)
