"""The passes of a convolution as circular convolutions, through cuFFT."""

from functools import partial
from math import prod

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.boundary import cuda as boundary
from cupy_kernels._blocks.divisor import Divisor, ceil_div, ceil_power_of_two
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.pairs import as_pairs, conjugate
from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._ops.conv.cuda.epilogue import finish
from cupy_kernels._ops.conv.problem import Convolution, value_dtype
from cupy_kernels._runtime import cufft, memory, recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType, Shape, compute_dtype

THREADS = 256
# Overlap-save takes blocks of at least this many samples and spans, if it gets enough of them.
MIN_BLOCK_LENGTH = 4096
MIN_BLOCK_SPANS = 6
MIN_BLOCKS = 4


def _fast_length(least: int) -> int:
    """The next even product of 2, 3, 5 and 7, which cuFFT transforms without Bluestein's method."""
    odd = [1]
    for prime in 3, 5, 7:
        odd = [
            n * prime**k for n in odd for k in range(least.bit_length()) if n * prime**k <= least
        ]
    return min(n * max(ceil_power_of_two(ceil_div(least, n)), 2) for n in odd)


def _lengths(problem: Convolution) -> Shape:
    """They hold every window, so that no result that is kept wraps around."""
    covered = ((axis.outputs - 1) * axis.stride + axis.span for axis in problem.axes)
    return tuple(_fast_length(cells) if cells > 1 else 1 for cells in covered)


def _grouped(array: Array, axis: int, groups: int) -> Array:
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _swapped(array: Array, a: int, b: int) -> Array:
    return array.transpose([{a: b, b: a}.get(axis, axis) for axis in range(array.ndim)])


def _spaced(starts: Shape, counts: Shape, steps: Shape) -> tuple[object, ...]:
    triples = zip(starts, counts, steps, strict=True)
    return ..., *(slice(start, start + (n - 1) * step + 1, step) for start, n, step in triples)


def _stuffed(problem: Convolution, array: Array, steps: Shape, dtype: DType, flip: bool) -> Array:
    """Its cells `steps` apart, among zeros."""
    memory.fill(buffer := device_of(array).empty(array.shape[:3] + _lengths(problem), dtype), 0)
    cells = array[(..., *[slice(None, None, -1)] * len(steps))] if flip else array
    memory.assign(buffer[_spaced((0,) * len(steps), array.shape[3:], steps)], cells)
    return buffer


def _padded(problem: Convolution, x: Array, dtype: DType, lengths: Shape) -> Array:
    empty = device_of(x).empty
    if x.dtype != dtype:
        memory.assign(converted := empty(x.shape, dtype), x)
        x = converted
    widths = tuple((a.low, n - a.low - a.size) for a, n in zip(problem.axes, lengths, strict=True))
    boundary.pad(problem.extension, widths, x, buffer := empty(x.shape[:3] + lengths, dtype))
    return buffer


def _convolve_circularly(a: Array, b: Array, kept: tuple[object, ...], out: Array) -> None:
    """out[i, g, j] = the `kept` cells of the sum over c of a[i, g, c] convolved with b[g, j, c]."""
    device, lengths, real = device_of(a), a.shape[3:], compute_dtype(a.dtype)
    bins = prod(cufft.spectrum_shape(lengths, a.dtype))
    size = len(a) * prod(b.shape[:2]) * bins
    multiply = Kernel("conv/spectrum_product.cu", "spectrum_product", THREADS, Real=real).bind(
        device,
        ceil_div(size, THREADS),
        THREADS,
        size=size,
        bins=Divisor.of(bins),
        outputs=Divisor.of(b.shape[1]),
        groups=Divisor.of(b.shape[0]),
        inputs=b.shape[2],
        scale=1 / prod(lengths),
    )
    recording.allow(scratch_bytes=2 * (a.nbytes + b.nbytes))
    recording.perform(partial(cufft.convolve, device, multiply, kept), a, b, out, writes=out)


def _into(a: Array, b: Array, kept: tuple[object, ...], epilogue: Epilogue, out: Array) -> None:
    """`out` has its groups and their channels as one axis."""
    is_direct = epilogue.is_plain and (a.dtype.kind != "c" or out.dtype.kind == "c")
    sums = out if is_direct else device_of(out).empty(out.shape, a.dtype)
    _convolve_circularly(a, b, kept, _grouped(sums, 1, len(b)))
    if not is_direct:
        finish(sums, epilogue, out)


def _filter(problem: Convolution, w: Array, dtype: DType) -> Array:
    dilations, is_transposed = tuple(a.dilation for a in problem.axes), problem.is_transposed
    w = _swapped(w, 1, 2) if is_transposed else w
    filter = _stuffed(problem, w, dilations, dtype, flip=not is_transposed)
    if problem.conjugates:
        conjugate(filter)
    return filter


def _whole_windows(problem: Convolution) -> tuple[object, ...]:
    triples = ((axis.span - 1, axis.outputs, axis.stride) for axis in problem.axes)
    return _spaced(*zip(*triples, strict=True))


def _block_outputs(axis: WindowAxis) -> int:
    length = max(ceil_power_of_two(MIN_BLOCK_SPANS * axis.span), MIN_BLOCK_LENGTH)
    return (length - axis.span) // axis.stride + 1


def _overlap_save(problem: Convolution, x: Array, w: Array, dtype: DType) -> Array:
    """The sums, from overlapping blocks of the last axis. Short transforms stay on chip."""
    device, (*others, axis) = device_of(x), problem.axes
    outputs = _block_outputs(axis)
    block = problem._replace(axes=(*others, axis._replace(outputs=outputs)))
    blocks, hop = ceil_div(axis.outputs, outputs), outputs * axis.stride
    *lengths, length = _lengths(block)
    padded = _padded(problem, x, dtype, (*lengths, (blocks - 1) * hop + length))
    shape, strides = (blocks, *padded.shape[:-1], length), (hop * dtype.itemsize, *padded.strides)
    overlapping = device.cupy.ndarray(shape, dtype, padded.data, strides)
    dense.copy(as_pairs(overlapping), as_pairs(signal := device.empty(shape, dtype)))

    other_outputs = tuple(a.outputs for a in others)
    sums = device.empty((len(x), *w.shape[:2], *other_outputs, blocks, outputs), dtype)
    recording.allow(scratch_bytes=padded.nbytes + sums.nbytes)
    by_block = sums.transpose(sums.ndim - 2, *range(sums.ndim - 2), sums.ndim - 1)
    images = signal.reshape(-1, *shape[2:])
    _convolve_circularly(images, _filter(block, w, dtype), _whole_windows(block), by_block)
    return sums.reshape(len(x), -1, *other_outputs, blocks * outputs)[..., : axis.outputs]


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    """A transposed problem's boundary must be zeros, and it must not crop."""
    dtype, groups, axes = value_dtype(source, target, w), problem.groups, problem.axes
    source, w = _grouped(source, 1, groups), _grouped(w, 0, groups)
    if problem.is_transposed:
        # The result may reach past the last window.
        outputs = (max(a.outputs, ceil_div(a.low + a.size - a.span, a.stride) + 1) for a in axes)
        longer = (axis._replace(outputs=n) for axis, n in zip(axes, outputs, strict=True))
        problem = problem._replace(axes=tuple(longer))
        signal = _stuffed(problem, source, tuple(a.stride for a in axes), dtype, flip=False)
        kept = _spaced(tuple(a.low for a in axes), target.shape[2:], (1,) * len(axes))
    elif axes[-1].outputs >= MIN_BLOCKS * _block_outputs(axes[-1]):
        finish(_overlap_save(problem, source, w, dtype), epilogue, target)
        return
    else:
        signal, kept = _padded(problem, source, dtype, _lengths(problem)), _whole_windows(problem)
    _into(signal, _filter(problem, w, dtype), kept, epilogue, target)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> None:
    dtype, groups, axes = value_dtype(x, dy, dw), problem.groups, problem.axes
    cells, outputs = (dy, x) if problem.is_transposed else (x, dy)
    # The sum runs over the images, and the input channels take their place.
    cells, outputs = (_swapped(_grouped(images, 1, groups), 0, 2) for images in (cells, outputs))
    strides, dilations = tuple(a.stride for a in axes), tuple(a.dilation for a in axes)
    signal = _padded(problem, cells, dtype, _lengths(problem))
    filter = _stuffed(problem, _swapped(outputs, 0, 1), strides, dtype, flip=True)
    conjugate(filter if problem.is_transposed else signal)
    kept = _spaced(tuple((a.outputs - 1) * a.stride for a in axes), dw.shape[2:], dilations)
    _into(signal, filter, kept, Epilogue(), _swapped(dw, 0, 1))
