"""The passes of a real convolution, and which kind of kernel runs each."""

from typing import Protocol

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.reduce import sum_over
from cupy_kernels._blocks.window import in_three_axes
from cupy_kernels._ops.conv.cuda import depthwise, direct, folding, gemm, hopper, relayout
from cupy_kernels._ops.conv.cuda.views import View
from cupy_kernels._ops.conv.problem import Convolution, Epilogue
from cupy_kernels._runtime import memory, recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array

# Up to this many weights for each group and tap, padding them for tensor cores does not pay.
MOST_DEPTHWISE_PAIRS = 64
MOST_DIRECT_PAIRS = 2
# For each multiprocessor. A depthwise thread goes through all of a group's channels on its own.
LEAST_THIN_PIXELS = 2048


class Kind(Protocol):
    """Both functions return False, having written nothing, for a problem that they cannot take."""

    def convolve(
        self, problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
    ) -> bool: ...

    def weight_gradient(self, problem: Convolution, dy: Array, x: Array, dw: Array) -> bool: ...


def _is_thin(problem: Convolution, source: Array, target: Array) -> bool:
    """Whether a GEMM would read the source once for each tap, and for only a few results."""
    return (
        problem.taps > 1
        and target.shape[1] // problem.groups <= (4 if source.itemsize == 2 else 8)
        and dense.image_order(source)[-1] != 1
        and target.size // target.shape[1] >= LEAST_THIN_PIXELS * device_of(source).sm_count
    )


def _kinds(problem: Convolution, sources: int, targets: int, is_thin: bool) -> list[Kind]:
    """In order of preference. `sources` and `targets` are the channels in a group."""
    kinds: list[Kind] = []
    is_auto, pairs = problem.algo == "auto", sources * targets
    if is_auto and (pairs <= MOST_DEPTHWISE_PAIRS or is_thin):
        kinds.append(depthwise)
    if problem.algo == "implicit_gemm" or (is_auto and pairs > MOST_DIRECT_PAIRS):
        kinds += hopper, gemm
    return [*kinds, direct]


def _order(array: Array) -> list[int] | None:
    """The order for a stand-in, if the array's cells do not merge into one axis."""
    return None if View.of_images(array, 1).pixel_step is not None else dense.image_order(array)


def _read(array: Array) -> Array:
    return array if (order := _order(array)) is None else dense.read(array, order)


def _read_folded(array: Array, n: int) -> Array:
    whole = array[..., : array.shape[-1] // n * n]
    return folding.of_array(dense.read(whole, dense.channels_last(array)), n)


def _convolve_folded(
    problem: Convolution, n: int, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    problem, w = folding.of_problem(problem, n), _read_folded(w, n)
    if not problem.is_transposed:
        convolve(problem, _read_folded(source, n), w, epilogue, target)
        return
    if (bias := epilogue.bias) is not None:
        dense.copy(bias, repeated := device_of(bias).empty((n, len(bias)), bias.dtype))
        epilogue = epilogue._replace(bias=repeated.reshape(-1))
    with dense.written(target, dense.channels_last(target)) as result:
        convolve(problem, source, w, epilogue, folding.of_array(result, n))


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    if order := _order(target):
        with dense.written(target, order) as result:
            convolve(problem, source, w, epilogue, result)
        return
    epilogue = epilogue._replace(bias=dense.read(epilogue.bias))
    if source.size == 0:
        relayout.fill(epilogue, View.of_images(target, 1))
        return
    recording.allow(scratch_bytes=2 * (source.nbytes + target.nbytes))
    cells = target if problem.is_transposed else source
    if (n := folding.factor(problem, cells, problem.is_transposed)) > 1:
        _convolve_folded(problem, n, source, w, epilogue, target)
        return
    sources, targets = source.shape[1] // problem.groups, target.shape[1] // problem.groups
    arguments = problem._replace(axes=in_three_axes(problem.axes)), _read(source), _read(w)
    for kind in _kinds(problem, sources, targets, _is_thin(problem, source, target)):
        if kind.convolve(*arguments, epilogue, target):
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
    outputs, cells = (x, dy) if problem.is_transposed else (dy, x)
    problem = problem._replace(is_transposed=False)
    if (n := folding.factor(problem, cells, is_written=False)) > 1:
        with dense.written(dw, dense.channels_last(dw)) as result:
            folded = _read_folded(cells, n), folding.of_array(result, n)
            weight_gradient(folding.of_problem(problem, n), outputs, *folded)
        return
    if wider := folding.widened(problem, cells):
        before, shape = wider.axes[-1].low - problem.axes[-1].low, dw.shape[:-1]
        whole = dense.empty(dw, (*shape, wider.axes[-1].window), dw.dtype, dense.channels_last(dw))
        weight_gradient(wider, outputs, cells, whole)
        dense.copy(whole[..., before : before + dw.shape[-1]], dw)
        return
    arguments = problem._replace(axes=in_three_axes(problem.axes)), _read(outputs), _read(cells)
    for kind in _kinds(problem, dw.shape[1], dw.shape[0] // problem.groups, is_thin=False):
        if kind.weight_gradient(*arguments, dw):
            break


def bias_gradient(dy: Array, dbias: Array) -> None:
    if dy.size == 0:
        memory.fill(dbias, 0)
        return
    with dense.written(dbias) as sums:
        sum_over(dy, {0, *range(2, dy.ndim)}, dense.order_of(dy), sums)
