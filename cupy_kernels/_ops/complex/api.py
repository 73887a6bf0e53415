"""Complex exp, log and powers, on principal branches.

`z` is complex64, complex128, or a real (..., 2) array of pairs, and each result has the same form.
Gradients are ``dy * conj(f'(z))``: PyTorch's convention, and the real gradient of the pair form.
"""

from typing import SupportsComplex, SupportsFloat, TypeAlias

from cupy_kernels._blocks import elementwise as cuda
from cupy_kernels._blocks.activations.problem import ComplexFunction
from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._ops.complex import reference
from cupy_kernels._types import Array

Exponent: TypeAlias = SupportsComplex | SupportsFloat

_FORMULAS = {
    "complex_exp": "exp",
    "complex_log": "log",
    "complex_pow": "power",
    "exp_log_pow": "power",
}


class _Complex(Operator):
    inputs = ("z",)
    works_in_place = True
    takes_complex = True

    def __init__(self, call: Call, p: object = 0) -> None:
        self.call, self.shape = call, call.arrays["z"].shape
        if call.dtype.kind != "c" and self.shape[-1:] != (2,):
            raise ValueError(
                f"{call.function}: a real z must hold pairs in a last axis of 2, "
                f"but has shape {self.shape}"
            )
        name = call.function.removesuffix("_backward")
        exponent = checks.complex_scalar(call.function, "p", p, call.dtype)
        self.problem = ComplexFunction(_FORMULAS[name], exponent, wraps=name == "exp_log_pow")

    def _run(self, call: Call, out: Array) -> None:
        backend = reference if call.device is None else cuda
        dy = call.as_pairs(call.arrays["dy"]) if "dy" in call.arrays else None
        backend.complex_function(
            self.problem, call.as_pairs(call.arrays["z"]), dy, call.as_pairs(out)
        )

    def forward(self, y: Array) -> None:
        self._run(self.call, y)

    def backward(self, call: Call, saved: None, gradients: list[Array | None]) -> None:
        self._run(call, *gradients)


@differentiable(_Complex, keeps_state=False)
def complex_exp(z: Array, *, out: Array | None = None) -> Array:
    """``exp(z)``, for a complex array or a real (..., 2) array of pairs.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.complex_exp([[0.0, np.pi / 2]]).round(6)
    array([[0., 1.]])
    """
    return _Complex.apply("complex_exp", (z,), (), out)


def complex_exp_backward(dy: Array, z: Array, *, out: Array | None = None) -> Array:
    """The gradient of `complex_exp`: ``dy * conj(exp(z))``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.complex_exp_backward([2 + 1j], [0j])
    array([2.+1.j])
    """
    return _Complex.apply_backward("complex_exp_backward", (z, dy), (), out)


@differentiable(_Complex, keeps_state=False)
def complex_log(z: Array, *, out: Array | None = None) -> Array:
    """The principal logarithm, for a complex array or a real (..., 2) array of pairs.

    On the negative real axis, the sign of the imaginary zero picks between +pi and -pi.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.complex_log(np.complex64([1e20 + 1e20j]))
    array([46.398277+0.7853982j], dtype=complex64)
    """
    return _Complex.apply("complex_log", (z,), (), out)


def complex_log_backward(dy: Array, z: Array, *, out: Array | None = None) -> Array:
    """The gradient of `complex_log`: ``dy / conj(z)``, which is NaN at 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.complex_log_backward([1 + 0j], [1 + 1j])
    array([0.5+0.5j])
    """
    return _Complex.apply_backward("complex_log_backward", (z, dy), (), out)


@differentiable(_Complex, keeps_state=False)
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
    return _Complex.apply("complex_pow", (z,), (p,), out)


def complex_pow_backward(dy: Array, z: Array, p: Exponent, *, out: Array | None = None) -> Array:
    """The gradient of `complex_pow`: ``dy * conj(p * z ** (p - 1))``, and 0 for p = 0.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.complex_pow_backward([1 + 0j], [1 + 1j], 2)
    array([2.-2.j])
    """
    return _Complex.apply_backward("complex_pow_backward", (z, dy), (p,), out)


@differentiable(_Complex, keeps_state=False)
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
    return _Complex.apply("exp_log_pow", (z,), (p,), out)


def exp_log_pow_backward(dy: Array, z: Array, p: Exponent, *, out: Array | None = None) -> Array:
    """The gradient of `exp_log_pow`: ``dy * conj(p * w ** (p - 1))``, with w as there.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.exp_log_pow_backward([1 + 0j], [1000 + 1j], 2)
    array([2000.-2.j])
    """
    return _Complex.apply_backward("exp_log_pow_backward", (z, dy), (p,), out)
