"""Fourier transforms. The adjoint of each is its inverse, with the other direction's scale."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cupy_kernels._autodiff import compute
from cupy_kernels._autodiff.rules.shapes import along
from cupy_kernels._autodiff.tape import Pullback, primitive
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._core import checks
from cupy_kernels._core.options import plain
from cupy_kernels._core.traced import RULES, Traced
from cupy_kernels._ops.pad.api import pad
from cupy_kernels._runtime import cufft
from cupy_kernels._runtime.device import device_of, is_device_array
from cupy_kernels._types import Array, Shape

_ADJOINT_NORMS = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _transform(name: str, x: Array, lengths: Shape, axes: Shape, norm: str) -> Array:
    if not is_device_array(x):
        return getattr(np.fft, name)(x, lengths, axes, norm)
    return cufft.transform(device_of(x), name, compute.in_c_order(x), lengths, axes, norm)


@primitive
def _complex(z: Traced, axes: Shape, norm: str, is_inverse: bool) -> tuple[Array, Pullback]:
    name, adjoint = ("ifftn", "fftn") if is_inverse else ("fftn", "ifftn")
    lengths = tuple(z.shape[axis] for axis in axes)
    y = _transform(name, z.value, lengths, axes, norm)
    return y, lambda dy: (_transform(adjoint, dy, lengths, axes, _ADJOINT_NORMS[norm]),)


def _with_pairs_scaled(half: Array, axis: int, length: int, factor: float) -> Array:
    """Each bin of a half spectrum stands for a conjugate pair, but for the first and Nyquist's.

    Those two lose their imaginary parts, which NumPy ignores and cuFFT may not.
    """
    result = compute.evaluate("multiply", half.dtype, (half, factor))
    ends = along(axis, slice(0, None, length // 2) if length % 2 == 0 else slice(1))
    compute.assign(result[ends], as_pairs(half[ends])[..., 0])
    return result


@primitive
def _from_real(x: Traced, axis: int, norm: str) -> tuple[Array, Pullback]:
    length = x.shape[axis]

    def pullback(dy: Array) -> tuple[Array]:
        half = _with_pairs_scaled(dy, axis, length, 0.5)
        return (_transform("irfftn", half, (length,), (axis,), _ADJOINT_NORMS[norm]),)

    return _transform("rfftn", x.value, (length,), (axis,), norm), pullback


@primitive
def _to_real(z: Traced, axis: int, length: int, norm: str) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> tuple[Array]:
        half = _transform("rfftn", dy, (length,), (axis,), _ADJOINT_NORMS[norm])
        return (_with_pairs_scaled(half, axis, length, 2.0),)

    half = _with_pairs_scaled(z.value, axis, length, 1.0)
    return _transform("irfftn", half, (length,), (axis,), norm), pullback


def _lengths(name: str, shape: Shape, s: Any, axes: Any) -> dict[int, int]:
    """Of each transformed axis. For a real transform, they are those of the real signal."""
    axes = range(-len(shape if s is None else s), 0) if axes is None else axes
    axes = normalize_axis_tuple(axes, len(shape))
    s = [None] * len(axes) if s is None else list(s)
    checks.require(name, len(s) == len(axes) > 0, "s and axes must match", s, axes)
    if name == "irfft" and s[-1] is None:
        s[-1] = 2 * (shape[axes[-1]] - 1)
    lengths = [shape[axis] if n in (None, -1) else n for axis, n in zip(axes, s, strict=True)]
    checks.require(name, min(lengths) > 0, "each length must be positive", lengths)
    return dict(zip(axes, lengths, strict=True))


def _fftn(name: str, a: Any, s: Any = None, axes: Any = None, norm: str | None = None) -> Any:
    if name == "rfft" and a.dtype.kind == "c":
        raise TypeError(f"rfft: takes real data, not {a.dtype}")
    norm = checks.choice(name, "norm", norm or "backward", tuple(_ADJOINT_NORMS))
    sizes = _lengths(name, a.shape, plain(name, s), axes)
    *others, last = sizes
    length = sizes[last]
    if name == "irfft":
        sizes[last] = length // 2 + 1
    if any(a.shape[axis] != size for axis, size in sizes.items()):
        a = pad(a, [(0, sizes.get(axis, size) - size) for axis, size in enumerate(a.shape)])
    if name == "rfft":
        a = _from_real(a.astype(compute.widened(a.dtype)), last, norm)
        return _complex(a, tuple(others), norm, False) if others else a
    a = a.astype(np.result_type(compute.widened(a.dtype), 1j))
    if name == "irfft":
        return _to_real(_complex(a, tuple(others), norm, True) if others else a, last, length, norm)
    return _complex(a, tuple(sizes), norm, name == "ifft")


def _fft2(
    name: str, a: Traced, s: Any = None, axes: Any = (-2, -1), norm: str | None = None
) -> Any:
    return _fftn(name, a, s, axes, norm)


def _fft(
    name: str, a: Traced, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Any:
    checks.require(name, n is None or n > 0, "n must be positive", n)
    return _fftn(name, a, None if n is None else [n], [axis], norm)


for _name in "fft", "ifft", "rfft", "irfft":
    for _suffix, _rule in ("", _fft), ("2", _fft2), ("n", _fftn):
        RULES[getattr(np.fft, _name + _suffix)] = partial(_rule, _name)
