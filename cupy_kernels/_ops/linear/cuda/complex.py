"""A complex product as a real one with twice the K and N. See linear/expand_complex.cu."""

from collections.abc import Iterator
from contextlib import contextmanager

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.elementwise import ElementwiseKernel
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.linear.problem import Product
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array, compute_dtype


def _has_dense_rows(matrices: Array) -> bool:
    return bool(matrices.shape[-1] == 1 or matrices.strides[-1] == matrices.itemsize)


def _interleaved(matrices: Array) -> Array:
    """Dense rows as real ones of twice the length."""
    real = compute_dtype(matrices.dtype)
    shape = *matrices.shape[:-1], 2 * matrices.shape[-1]
    strides = *matrices.strides[:-1], real.itemsize
    return device_of(matrices).cupy.ndarray(shape, real, matrices.data, strides)


def _expanded(problem: Product, b: Array) -> Array:
    *batch, rows, cols = b.shape
    both = device_of(b).empty((*batch, rows, 2, cols), b.dtype)
    template = (("T", compute_dtype(b.dtype)),)
    ElementwiseKernel("linear/expand_complex.cu", "expand_complex", template, 2, parts=2).run(
        tuple(map(as_pairs, (both[..., 0, :], both[..., 1, :], b))),
        a_sign=-1 if problem.conjugates_a else 1,
        b_sign=-1 if problem.conjugates_b else 1,
    )
    return _interleaved(both.reshape(*batch, 2 * rows, cols))


@contextmanager
def as_reals(problem: Product, a: Array, b: Array, out: Array) -> Iterator[tuple[Array, ...]]:
    """Expanding doubles an operand, so the smaller one should be B."""
    if b.size > a.size + out.size:
        problem = Product(problem.tf32, problem.conjugates_b, problem.conjugates_a)
        a, b, out = (array.swapaxes(-1, -2) for array in (b, a, out))
    operands = _interleaved(a if _has_dense_rows(a) else dense.read(a)), _expanded(problem, b)
    with dense.written(out, dense.order_of(out) if _has_dense_rows(out) else None) as result:
        yield *operands, _interleaved(result)
