"""The complex functions in NumPy, on (..., 2) arrays of real and imaginary parts.

They are computed in a wider type, since a power loses as many bits as log |z| has. For float64
that is the platform's long double, which on Windows and Apple silicon is no wider.
"""

import numpy as np

from cupy_kernels._ops.complex.problem import ComplexFunction
from cupy_kernels._types import Array


def _complex(real: Array, imag: Array) -> Array:
    """`real + 1j * imag` would turn infinities into NaN, and lose the signs of zeros."""
    real, imag = np.broadcast_arrays(real, imag)
    z = np.empty(real.shape, np.result_type(real, imag, 1j))
    z.real, z.imag = real, imag
    return z


def _scaled(z: Array, size: Array) -> Array:
    """z * size, where a part that is exactly 0 stays so."""
    return _complex(*(np.where(part == 0, part, part * size) for part in (z.real, z.imag)))


def _direction(z: Array) -> Array:
    """The same z, unless it is infinite: then a finite number with its argument."""
    unit = _complex(*(np.copysign(np.isinf(part), part) for part in (z.real, z.imag)))
    return np.where(np.isinf(z), unit, z)


def _wrap(z: Array) -> Array:
    wrapped = np.arctan2(np.sin(z.imag), np.cos(z.imag))
    return _complex(z.real, np.where(abs(z.imag) <= np.pi, z.imag, wrapped))


def _exp(z: Array) -> Array:
    result = _scaled(_complex(np.cos(z.imag), np.sin(z.imag)), np.exp(z.real))
    return np.where(z.real == -np.inf, 0, result)


def _whole_power(z: Array, n: int) -> Array:
    if n in (0, 1):
        return z if n else np.ones_like(z)
    finite = _direction(z)
    _, exponent = np.frexp(np.maximum(abs(finite.real), abs(finite.imag)))
    unit = _complex(np.ldexp(finite.real, -exponent), np.ldexp(finite.imag, -exponent))
    if n < 0:
        unit = _scaled(unit.conj(), 1 / (unit.real**2 + unit.imag**2))
    product = unit
    for _ in range(abs(n) - 1):
        product = product * unit
    exponent = n * np.where(np.isinf(z), 2**20, exponent)
    result = _complex(np.ldexp(product.real, exponent), np.ldexp(product.imag, exponent))
    return np.where((z == 0) & (n < 0), complex(np.nan, np.nan), result)


def _turned(half_turns: Array) -> Array:
    """exp(i pi half_turns), exact on the axes."""
    pi = np.arccos(half_turns.dtype.type(-1))
    quarters = np.rint(2 * half_turns)
    rest = pi * (half_turns - quarters / 2)
    cos, sin = np.cos(rest), np.sin(rest)
    is_quadrant = [quarters % 4 == quadrant for quadrant in (1, 2, 3)]
    return _complex(
        np.select(is_quadrant, [-sin, -cos, sin], cos),
        np.select(is_quadrant, [cos, -sin, -cos], sin),
    )


def _any_power(z: Array, p: complex, *, slope: bool) -> Array:
    real = z.real.dtype.type
    power, pi = real(p.real) - slope, np.arccos(real(-1))
    log_size, angle = np.log(abs(z)), np.arctan2(z.imag, z.real)
    half_turns = power * (angle / pi) + (p.imag * log_size / pi if p.imag else 0)
    unit = _turned(half_turns) * p if slope else _turned(half_turns)
    result = _scaled(unit, np.exp(power * log_size - p.imag * angle))
    return np.where((z == 0) & (power > 0) | np.isinf(z) & (power < 0), 0, _nan_at(z == 0, result))


def _nan_at(condition: Array, z: Array) -> Array:
    return np.where(condition, complex(np.nan, np.nan), z)


def _times_conjugate(a: Array, b: Array) -> Array:
    """a * conj(b), where a part of `a` that is 0 beats an infinite b."""
    by_real, by_imag = _scaled(a, b.real), _scaled(a, b.imag)
    product = _complex(by_real.real + by_imag.imag, by_real.imag - by_imag.real)
    return _nan_at(np.isnan(b), product)


def _evaluate(problem: ComplexFunction, z: Array, *, slope: bool) -> Array:
    if problem.formula == "exp":
        return _exp(z)
    if problem.formula == "log":
        return _whole_power(z, -1) if slope else np.log(z)
    if problem.formula == "power":
        return _any_power(z, complex(problem.p_re, problem.p_im), slope=slope)
    n = int(problem.p_re)
    if not slope:
        return _whole_power(z, n)
    return _scaled(_whole_power(z, n - 1 if n else 0), n)


def complex_function(problem: ComplexFunction, x: Array, dy: Array | None, out: Array) -> None:
    def widened(pairs: Array) -> Array:
        pairs = pairs.astype(np.longdouble if pairs.itemsize == 8 else np.float64)
        return _complex(pairs[..., 0], pairs[..., 1])

    z = _wrap(widened(x)) if problem.wraps else widened(x)
    result = _nan_at(np.isnan(z), _evaluate(problem, z, slope=dy is not None))
    if dy is not None:
        result = _times_conjugate(widened(dy), result)
    out[..., 0], out[..., 1] = result.real, result.imag
