"""From any convolution to one that an algorithm takes: boundaries, complex data and the FFT."""

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.boundary import cuda as boundary
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.conv.cuda import complex, fft, fir, passes
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime import recording
from cupy_kernels._types import Array, DType, compute_dtype

# Up to this many weights for each group and tap, the FIR kernel's complex FMAs beat the copies
# that a real convolution of the parts needs.
MAX_COMPLEX_FIR_WEIGHTS = 16


def _is_complex(*arrays: Array) -> bool:
    return any(array.dtype.kind == "c" for array in arrays)


def _empty_padded(problem: Convolution, x: Array, dtype: DType) -> Array:
    padded = dense.empty(x, problem.padded_shape(x.shape), dtype, dense.order_of(x))
    recording.allow(scratch_bytes=padded.nbytes)
    return padded


def _padded(problem: Convolution, x: Array) -> Array:
    if (padded := _empty_padded(problem, x, x.dtype)).size:
        boundary.pad(problem.extension, problem.widths, x, padded)
    return padded


def _takes_fir(problem: Convolution, a: Array, b: Array, w: Array) -> bool:
    """For what only the FIR kernel does without a copy. `a` and `b` are the two images."""
    if problem.has_footprint:
        return True
    weights, is_dense = w.shape[0] // problem.groups * w.shape[1], problem.phases == 1
    if problem.algo != "auto" or not is_dense or dense.image_order(a)[-1] == 1:
        return False
    if _is_complex(a, b, w):
        return bool(weights <= MAX_COMPLEX_FIR_WEIGHTS)
    return bool(weights == 1 and problem.needs_padded_copy)


def fuses_residual(problem: Convolution, source: Array, target: Array) -> bool:
    """Whether it is one plain implicit GEMM, whose epilogue adds a residual for only its read."""
    channels = min(source.shape[1], target.shape[1]) // problem.groups
    is_plain = problem.algo in ("auto", "implicit_gemm") and not problem.needs_padded_copy
    is_gemm = channels**2 > passes.MAX_DEPTHWISE_WEIGHTS and not _is_complex(source, target)
    return is_plain and is_gemm


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    if problem.is_transposed and problem.needs_padded_copy:
        # Only a gradient comes here, and that has no epilogue.
        unrounded = compute_dtype(target.dtype) if target.itemsize == 2 else target.dtype
        padded = _empty_padded(problem, target, unrounded)
        convolve(problem.on_padded, source, w, epilogue, padded)
        boundary.pad_adjoint(problem.extension, problem.widths, padded, target)
    elif source.size and problem.algo == "fft":
        w = w if problem.has_footprint else dense.rounded(w, source.dtype)
        fft.convolve(problem, source, w, epilogue, target)
    elif source.size and _takes_fir(problem, source, target, w):
        fir.convolve(problem, source, w, epilogue, target)
    elif problem.needs_padded_copy:
        convolve(problem.on_padded, _padded(problem, source), w, epilogue, target)
    elif _is_complex(source, w, target):
        complex.convolve(problem, source, w, epilogue, target)
    else:
        passes.convolve(problem, source, w, epilogue, target)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> None:
    if x.size and dy.size and problem.algo == "fft":
        fft.weight_gradient(problem, dy, x, dw)
    elif x.size and dy.size and _takes_fir(problem, x, dy, dw):
        fir.weight_gradient(problem, dy, x, dw)
    elif problem.needs_padded_copy:
        weight_gradient(problem.on_padded, dy, _padded(problem, x), dw)
    elif _is_complex(dy, x, dw):
        complex.weight_gradient(problem, dy, x, dw)
    else:
        passes.weight_gradient(problem, dy, x, dw)


def bias_gradient(dy: Array, dbias: Array) -> None:
    if _is_complex(dbias):
        complex.bias_gradient(dy, dbias)
    else:
        passes.bias_gradient(as_pairs(dy)[..., 0] if _is_complex(dy) else dy, dbias)
