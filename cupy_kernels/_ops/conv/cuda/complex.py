"""A complex convolution as a real one with twice the channels, and 2 x 2 blocks for weights.

A real operand is made complex first, and a real result takes the real part.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._ops.conv.cuda import passes
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime import memory, recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array, compute_dtype


def _empty_complex(like: Array) -> Array:
    return dense.empty(like, like.shape, np.result_type(like.dtype, 1j), dense.order_of(like))


def _allow_copies(*images: Array) -> None:
    """Planning takes a millisecond, so the call is recorded although that holds them all."""
    recording.allow(scratch_bytes=4 * sum(array.nbytes for array in images))


def _promoted(array: Array) -> Array:
    if array.dtype.kind == "c":
        return array
    memory.assign(result := _empty_complex(array), array)
    return result


def _parts(array: Array, axis: int) -> Array:
    """Real and imaginary parts, along a new axis after `axis`."""
    order = [*range(axis + 1), array.ndim, *range(axis + 1, array.ndim)]
    return memory.split_elements(array, compute_dtype(array.dtype)).transpose(order)


def _order(images: Array) -> list[int]:
    """For `_parts(images, 1)`. Channels-last needs no copy."""
    is_last = dense.image_order(images)[-1] == 1 or images.size == len(images) * images.shape[1]
    return [0, *range(3, images.ndim + 1), 1, 2] if is_last else list(range(images.ndim + 1))


def _merged(parts: Array, axis: int) -> Array:
    """`axis` and the parts after it as one, where they are dense in that order."""
    shape = *parts.shape[:axis], 2 * parts.shape[axis], *parts.shape[axis + 2 :]
    strides = parts.strides[:axis] + parts.strides[axis + 1 :]
    return device_of(parts).cupy.ndarray(shape, parts.dtype, parts.data, strides)


def _read(images: Array) -> Array:
    return _merged(dense.read(_parts(images, 1), _order(images)), 1)


@contextmanager
def _written(images: Array) -> Iterator[Array]:
    with dense.written(_parts(images, 1), _order(images)) as parts:
        yield _merged(parts, 1)


def _blocks(w: Array) -> tuple[Array, list[list[Array]]]:
    """New real weights, channels-last, and the view of each corner of their blocks."""
    shape = 2 * w.shape[0], 2 * w.shape[1], *w.shape[2:]
    blocks = dense.empty(w, shape, compute_dtype(w.dtype), dense.channels_last(w))
    return blocks, [[blocks[row::2, col::2] for col in (0, 1)] for row in (0, 1)]


def _re_and_im(array: Array) -> tuple[Array, Array]:
    parts = memory.split_elements(array, compute_dtype(array.dtype))
    return parts[..., 0], parts[..., 1]


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    if target.dtype.kind != "c":
        convolve(problem, source, w, epilogue, whole := _empty_complex(target))
        dense.copy(_re_and_im(whole)[0], target)
        return
    _allow_copies(source, target)
    source, w = _promoted(source), _promoted(w)
    blocks, corners = _blocks(w)
    re, im = _re_and_im(w)
    # Transposing a block conjugates it.
    sign = 1 if problem.is_transposed == problem.conjugates else -1
    dense.copy(re, corners[0][0])
    dense.copy(im, corners[0][1], -sign)
    dense.copy(im, corners[1][0], sign)
    dense.copy(re, corners[1][1])
    if (bias := epilogue.bias) is not None:
        bias = _merged(dense.read(_parts(_promoted(bias), 0)), 0)
    if (residual := epilogue.residual) is not None:
        residual = _read(_promoted(residual))
    with _written(target) as result:
        passes.convolve(problem, _read(source), blocks, Epilogue(bias, residual=residual), result)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> None:
    _allow_copies(dy, x)
    blocks, corners = _blocks(dw)
    passes.weight_gradient(problem, _read(_promoted(dy)), _read(_promoted(x)), blocks)
    re, im = _re_and_im(dw) if dw.dtype.kind == "c" else (dw, None)
    dense.copy(corners[0][0], re)
    dense.add(corners[1][1], re)
    if im is not None:
        sign = -1 if problem.is_transposed else 1
        dense.copy(corners[1][0], im, sign)
        dense.add(corners[0][1], im, -sign)


def bias_gradient(dy: Array, dbias: Array) -> None:
    with dense.written(_parts(dbias, 0)) as parts:
        passes.bias_gradient(_read(dy), _merged(parts, 0))
