"""The passes of a convolution as circular convolutions, through cuFFT."""

from functools import partial
from math import prod

from cupy_kernels._blocks.boundary import cuda as boundary
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._blocks.pairs import conjugate
from cupy_kernels._ops.conv.cuda.epilogue import finish
from cupy_kernels._ops.conv.problem import Convolution, Epilogue, value_dtype
from cupy_kernels._runtime import cufft, memory, recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType, Shape, compute_dtype

THREADS = 256


def _fast_length(least: int) -> int:
    """The next even product of 2, 3, 5 and 7, which cuFFT transforms without Bluestein's method."""
    odd = [1]
    for prime in 3, 5, 7:
        odd = [
            n * prime**k for n in odd for k in range(least.bit_length()) if n * prime**k <= least
        ]
    return min(n << max((ceil_div(least, n) - 1).bit_length(), 1) for n in odd)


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


def _padded(problem: Convolution, x: Array, dtype: DType) -> Array:
    empty, lengths = device_of(x).empty, _lengths(problem)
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
    size = prod(out.shape[:3]) * bins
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
    recording.perform(partial(cufft.convolve, device, multiply, kept), a, b, out, writes=out)


def _into(a: Array, b: Array, kept: tuple[object, ...], epilogue: Epilogue, out: Array) -> None:
    """`out` has its groups and their channels as one axis."""
    recording.allow(scratch_bytes=2 * (a.nbytes + b.nbytes))
    is_direct = epilogue.is_plain and (a.dtype.kind != "c" or out.dtype.kind == "c")
    sums = out if is_direct else device_of(out).empty(out.shape, a.dtype)
    _convolve_circularly(a, b, kept, _grouped(sums, 1, len(b)))
    if not is_direct:
        finish(sums, epilogue, out)


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    """A transposed problem's boundary must be zeros, and it must not crop."""
    dtype, groups, axes = value_dtype(source, target, w), problem.groups, problem.axes
    source, w = _grouped(source, 1, groups), _grouped(w, 0, groups)
    strides, dilations = tuple(a.stride for a in axes), tuple(a.dilation for a in axes)
    if problem.is_transposed:
        # The result may reach past the last window.
        outputs = (max(a.outputs, ceil_div(a.low + a.size - a.span, a.stride) + 1) for a in axes)
        longer = (axis._replace(outputs=n) for axis, n in zip(axes, outputs, strict=True))
        problem = problem._replace(axes=tuple(longer))
        signal = _stuffed(problem, source, strides, dtype, flip=False)
        filter = _stuffed(problem, _swapped(w, 1, 2), dilations, dtype, flip=False)
        kept = _spaced(tuple(a.low for a in axes), target.shape[2:], (1,) * len(axes))
    else:
        signal = _padded(problem, source, dtype)
        filter = _stuffed(problem, w, dilations, dtype, flip=True)
        kept = _spaced(tuple(a.span - 1 for a in axes), target.shape[2:], strides)
    if problem.conjugates:
        conjugate(filter)
    _into(signal, filter, kept, epilogue, target)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> None:
    dtype, groups, axes = value_dtype(x, dy, dw), problem.groups, problem.axes
    cells, outputs = (dy, x) if problem.is_transposed else (x, dy)
    # The sum runs over the images, and the input channels take their place.
    cells, outputs = (_swapped(_grouped(images, 1, groups), 0, 2) for images in (cells, outputs))
    strides, dilations = tuple(a.stride for a in axes), tuple(a.dilation for a in axes)
    signal = _padded(problem, cells, dtype)
    filter = _stuffed(problem, _swapped(outputs, 0, 1), strides, dtype, flip=True)
    conjugate(filter if problem.is_transposed else signal)
    kept = _spaced(tuple((a.outputs - 1) * a.stride for a in axes), dw.shape[2:], dilations)
    _into(signal, filter, kept, Epilogue(), _swapped(dw, 0, 1))
