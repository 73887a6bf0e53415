"""Complex exp, log and powers, on principal branches.

`z` is complex64, complex128, or a real (..., 2) array of pairs, and each result has the same form.
Gradients are ``dy * conj(f'(z))``: PyTorch's convention, and the real gradient of the pair form.
"""

from collections.abc import Mapping
from typing import (
    ClassVar,
    SupportsComplex,
    SupportsFloat,
    TypeAlias,
)

from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Arguments, Operator, Result
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._ops.complex import cuda, reference
from cupy_kernels._ops.complex.problem import MOST_WHOLE_POWER, ComplexFunction
from cupy_kernels._types import Array

Exponent: TypeAlias = SupportsComplex | SupportsFloat


class _Complex(Operator):
    inputs = {"z": Input()}
    results = {"y": Result(layout_of="z")}
    backends = reference, cuda
    works_in_place = True
    takes_complex = True

    problem: ComplexFunction

    def __init__(self, call: Call) -> None:
        self.call, self.shapes = call, {"y": (shape := call["z"].shape)}
        if call.dtype.kind != "c" and shape[-1:] != (2,):
            raise ValueError(
                f"{call.function}: a real z must hold pairs in a last axis of 2, "
                f"but has shape {shape}"
            )

    def forward(self, y: Array) -> None:
        z, y = map(as_pairs, (self.call["z"], y))
        self.backend.complex_function(self.problem, z, None, y)

    def backward(self, dy: Array, dz: Array) -> None:
        self.backend.complex_function(self.problem, *map(as_pairs, (self.call["z"], dy, dz)))

    def chunk_axes(self) -> Mapping[str, Axes]:
        rank = len(self.shapes["y"])
        pairs = [] if self.call.dtype.kind == "c" else [rank - 1]
        return dict.fromkeys(["z", "y"], except_along(pairs, rank))


class Exp(_Complex):
    problem = ComplexFunction("exp")


class Log(_Complex):
    problem = ComplexFunction("log")


class Power(_Complex):
    scalars = ("p",)
    wraps: ClassVar[bool] = False

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.problem = ComplexFunction(*call.scalars)

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> ComplexFunction:
        p = check.complex_number("p", arguments["p"])
        is_whole = p.imag == 0 and p.real.is_integer() and abs(p) <= MOST_WHOLE_POWER
        return ComplexFunction("whole_power" if is_whole else "power", cls.wraps, p.real, p.imag)


class ExpLogPower(Power):
    wraps = True


@runs(Exp)
def complex_exp(z: Array, *, out: Array | None = None) -> Array:
    """``exp(z)``, for a complex array or a real (..., 2) array of pairs.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.complex_exp([[0.0, np.pi / 2]]).round(6)
    array([[0., 1.]])
    """
    return run(complex_exp, locals())


@gradient_of(complex_exp)
def complex_exp_backward(dy: Array, z: Array, *, out: Array | None = None) -> Array:
    """The gradient of `complex_exp`: ``dy * conj(exp(z))``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.complex_exp_backward([2 + 1j], [0j])
    array([2.+1.j])
    """
    return run(complex_exp_backward, locals())


@runs(Log)
def complex_log(z: Array, *, out: Array | None = None) -> Array:
    """The principal logarithm, for a complex array or a real (..., 2) array of pairs.

    On the negative real axis, the sign of the imaginary zero picks between +pi and -pi.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.complex_log(np.complex64([1e20 + 1e20j]))
    array([46.398277+0.7853982j], dtype=complex64)
    """
    return run(complex_log, locals())


@gradient_of(complex_log)
def complex_log_backward(dy: Array, z: Array, *, out: Array | None = None) -> Array:
    """The gradient of `complex_log`: ``dy / conj(z)``, which is NaN at 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.complex_log_backward([1 + 0j], [1 + 1j])
    array([0.5+0.5j])
    """
    return run(complex_log_backward, locals())


@runs(Power)
def complex_pow(z: Array, p: Exponent, *, out: Array | None = None) -> Array:
    """``z ** p`` on the principal branch.

    Parameters
    ----------
    z : array
        Complex, or real pairs of shape (..., 2). The result has the same form.
    p : complex
        A finite scalar. Whole numbers from -32 to 32 are multiplied out. ``0 ** p`` is 1 for
        p = 0, 0 where p has a positive real part, and otherwise NaN.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.complex_pow([1 + 2j, 3 + 1j], 2)
    array([-3.+4.j,  8.+6.j])
    """
    return run(complex_pow, locals())


@gradient_of(complex_pow)
def complex_pow_backward(dy: Array, z: Array, p: Exponent, *, out: Array | None = None) -> Array:
    """The gradient of `complex_pow`: ``dy * conj(p * z ** (p - 1))``, and 0 for p = 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.complex_pow_backward([1 + 0j], [1 + 1j], 2)
    array([2.-2.j])
    """
    return run(complex_pow_backward, locals())


@runs(ExpLogPower)
def exp_log_pow(z: Array, p: Exponent, *, out: Array | None = None) -> Array:
    """``Log(exp(z)) ** p`` on principal branches, in one pass.

    It is computed as ``w ** p``, where w is z with its imaginary part wrapped into (-pi, pi].
    That stays finite where ``exp(z)`` would overflow. The arguments are those of `complex_pow`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.exp_log_pow([1000 + 1j], 2)
    array([999999.+2000.j])
    """
    return run(exp_log_pow, locals())


@gradient_of(exp_log_pow)
def exp_log_pow_backward(dy: Array, z: Array, p: Exponent, *, out: Array | None = None) -> Array:
    """The gradient of `exp_log_pow`: ``dy * conj(p * w ** (p - 1))``, with w as there.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.exp_log_pow_backward([1 + 0j], [1000 + 1j], 2)
    array([2000.-2.j])
    """
    return run(exp_log_pow_backward, locals())
