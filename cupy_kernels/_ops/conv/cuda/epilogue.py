"""The epilogue as a pass of its own, for kernels that cannot do all of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.cuda import activate
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array, compute_dtype


def finish(sums: Array, epilogue: Epilogue, output: Array) -> None:
    """`sums` are of the compute type, and are overwritten. A real output takes their real part."""
    if (bias := epilogue.bias) is not None:
        memory.assign(addend := device_of(bias).empty(bias.shape, sums.dtype), bias)
        dense.add(as_pairs(addend.reshape(-1, *[1] * (sums.ndim - 2))), as_pairs(sums))
    residual = epilogue.residual
    if sums.dtype.kind == "c" and residual is not None:
        pairs = as_pairs(sums)
        dense.add(as_pairs(residual), pairs if residual.dtype.kind == "c" else pairs[..., 0])
        residual = None
    if sums.dtype.kind == "c" and output.dtype.kind != "c":
        sums = as_pairs(sums)[..., 0]
    if residual is not None or not epilogue.activation.is_identity:
        activate(epilogue.activation, sums, None, output, residual)
    elif sums.dtype == output.dtype:
        dense.copy(as_pairs(sums), as_pairs(output))
    else:
        memory.assign(output, sums)


def empty_sums(output: Array) -> Array:
    return dense.empty(output, output.shape, compute_dtype(output.dtype), dense.order_of(output))


@contextmanager
def without_residual(epilogue: Epilogue, output: Array) -> Iterator[tuple[Epilogue, Array]]:
    """The epilogue and the output for a kernel that adds only a bias. The rest follows on exit."""
    if epilogue.residual is None:
        yield epilogue, output
        return
    yield Epilogue(epilogue.bias), (sums := empty_sums(output))
    finish(sums, epilogue._replace(bias=None), output)
