"""From any product to the GEMM that runs it."""

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.gemm import split_k
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.gemm.matrices import Matrices
from cupy_kernels._ops.linear.cuda import batches, complex, sm80, sm90
from cupy_kernels._ops.linear.cuda.gemm import Gemm
from cupy_kernels._ops.linear.problem import Product
from cupy_kernels._runtime import recording
from cupy_kernels._types import Array


def _write_epilogue_of_zeros(epilogue: Epilogue, out: Array) -> None:
    with dense.written(out) as result:
        split_k.reduce(None, Matrices.of_rows(result, result.shape[-1]), epilogue)


def _multiply_reals(tf32: bool, a: Array, b: Array, epilogue: Epilogue, out: Array) -> None:
    if a.size == 0:
        _write_epilogue_of_zeros(epilogue, out)
        return
    with batches.as_matrices(a, b, out) as matrices:
        gemm = Gemm(*matrices, epilogue, a.dtype, tf32)
        if gemm.d.transposed.is_row_major:
            gemm = gemm.transposed
        (sm90 if sm90.is_faster(gemm) else sm80).run(gemm)


def multiply(problem: Product, a: Array, b: Array, epilogue: Epilogue, out: Array) -> None:
    """`out` is not empty. Beside a half `a`, it and `b` may be float32."""
    recording.allow(scratch_bytes=2 * (a.nbytes + b.nbytes + out.nbytes))
    if out.dtype.kind == "c":
        with complex.as_reals(problem, a, b, out) as (a, b, out):
            _multiply_reals(problem.tf32, a, b, epilogue, out)
        return
    epilogue = epilogue._replace(bias=dense.read(epilogue.bias))
    with epilogue.matched(out, list(range(out.ndim))) as (epilogue, out):
        _multiply_reals(problem.tf32, a, b, epilogue, out)
