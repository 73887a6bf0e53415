"""`ck.ndimage.correlate` against CuPy's own, and `algo="fft"` against its `fftconvolve`."""

from collections.abc import Iterator
from functools import partial

import cupy
import cupyx.scipy.ndimage
import cupyx.scipy.signal

import cupy_kernels as ck
from benchmarks.case import Probe
from benchmarks.harness import TOLERANCES
from benchmarks.memory import title
from benchmarks.timing import Work
from cupy_kernels._types import Array, Shape

# 2^22 samples, by rank.
SHAPES = {1: (2**22,), 2: (2048, 2048), 3: (64, 256, 256)}
TAPS = [
    *((n,) for n in (3, 9, 33, 65, 257, 1025)),
    *((n, n) for n in (3, 7, 15, 31, 45)),
    *((n, n, n) for n in (3, 7, 15, 31)),
]
FILTERS = [*(("float32", taps) for taps in TAPS), ("complex64", (129,))]
FFT_FILTERS = [("float32", (1025,)), ("float32", (45, 45)), ("float32", (31,) * 3), FILTERS[-1]]


def _arrays(precision: str, taps: Shape) -> list[Array]:
    normal = partial(cupy.random.default_rng(0).standard_normal, dtype="float32")
    shapes = SHAPES[len(taps)], taps
    return [normal(s) + 1j * normal(s) if precision == "complex64" else normal(s) for s in shapes]


def _check(y: Array, exact: Array) -> None:
    error = float(cupy.linalg.norm((y - exact).ravel()) / cupy.linalg.norm(exact.ravel()))
    if not error <= TOLERANCES[y.dtype.name]:
        raise AssertionError(f"the error is {error:.2g}")


def _widened(array: Array) -> Array:
    return array.astype(cupy.promote_types(array.dtype, "float64"))


def _direct(precision: str, taps: Shape) -> dict[str, tuple[Work, Work]]:
    x, w = _arrays(precision, taps)
    ours, theirs = ck.ndimage.correlate, cupyx.scipy.ndimage.correlate
    _check(ours(x, w), theirs(_widened(x), _widened(w)))
    return {"forward": (partial(ours, x, w), partial(theirs, x, w))}


def _fft(precision: str, taps: Shape) -> dict[str, tuple[Work, Work]]:
    x, w = _arrays(precision, taps)
    ours = partial(ck.ndimage.convolve, mode="constant", algo="fft")
    theirs = partial(cupyx.scipy.signal.fftconvolve, mode="same")
    _check(ours(x, w), theirs(_widened(x), _widened(w)))
    return {"forward": (partial(ours, x, w), partial(theirs, x, w))}


def cases() -> Iterator[Probe]:
    for clock, build, filters in ("direct", _direct, FILTERS), ("fft", _fft, FFT_FILTERS):
        for precision, taps in filters:
            yield Probe(title(taps), precision, clock, partial(build, precision, taps))
