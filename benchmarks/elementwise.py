"""Activations and complex functions: against PyTorch, against a copy, and on the host's clock."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle, repeat
from typing import Any, TypeAlias

import cupy
import numpy as np
import torch

import cupy_kernels as ck
from benchmarks.accuracy import DTYPES, VARIANTS, Variant
from benchmarks.case import Case, Probe
from benchmarks.harness import TOLERANCES
from benchmarks.memory import copy_of, same_size_floors
from benchmarks.timing import Work
from cupy_kernels._types import Array, DType, Shape

Stages: TypeAlias = dict[str, tuple[Work, Work]]

ELEMENTS = 2**27
IMAGES = 128, 256, 64, 64
COMPLEX64 = np.dtype(np.complex64)
POWER = 1.5 + 0.5j


def _normal(shape: Shape, dtype: DType) -> Array:
    return cupy.from_dlpack(torch.randn(shape, dtype=getattr(torch, dtype.name), device="cuda"))


def _check(function: Callable[..., Array], *arrays: Array) -> None:
    """Hold the start of the result against the NumPy backend in double precision."""

    def start(array: Array) -> Array:
        part = array[: max(1, 2**16 * len(array) // array.size)].get()
        return part.astype(complex if part.dtype.kind == "c" else float)

    exact = function(*map(start, arrays))
    error = np.linalg.norm(start(function(*arrays)) - exact) / np.linalg.norm(exact)
    if not error <= TOLERANCES[arrays[0].dtype.name]:
        raise AssertionError(f"{function}: the error is {error:.2g}")


def _passes(variant: Variant, make: Callable[[], Array], in_place: bool = False) -> Stages:
    dy, x = make(), make()
    _check(variant.value, x)
    _check(variant.gradient, dy, x)
    return {
        "forward": (partial(variant.value, x, out=x if in_place else None), copy_of(2 * x.nbytes)),
        "backward": (
            partial(variant.gradient, dy, x, out=dy if in_place else None),
            copy_of(3 * x.nbytes),
        ),
    }


def _channels_last(shape: Shape, dtype: DType) -> Array:
    return _normal((shape[0], *shape[2:], shape[1]), dtype).transpose(0, 3, 1, 2)


def _add_bias(make: Callable[[], Array]) -> Stages:
    dest = make()
    bias = _normal((1, dest.shape[1], 1, 1), dest.dtype)
    _check(ck.add_tensor, dest, bias)
    return {"forward": (partial(ck.add_tensor, dest, bias), copy_of(2 * dest.nbytes))}


def _copy_probes(dtype: DType) -> Iterator[Probe]:
    flat, gelu = partial(_normal, (ELEMENTS,), dtype), Variant("gelu", {})
    random = Variant("rrelu", {"training": True, "seed": 1})
    # Applied over and over, this leaves random data, where others would end in zeros.
    mirror = Variant("leaky_relu", {"negative_slope": -1})
    builders = {str(variant): partial(_passes, variant, flat) for variant in [*VARIANTS, random]}
    builders |= {
        "gelu, odd length": partial(_passes, gelu, partial(_normal, (ELEMENTS - 3,), dtype)),
        "leaky_relu, in place": partial(_passes, mirror, flat, in_place=True),
        "gelu, channels-last": partial(_passes, gelu, partial(_channels_last, IMAGES, dtype)),
        "gelu, x[1:]": partial(_passes, gelu, lambda: flat()[1:]),
        "rrelu in training, channels-last": partial(
            _passes, random, partial(_channels_last, IMAGES, dtype)
        ),
        "add_tensor, bias": partial(_add_bias, partial(_normal, IMAGES, dtype)),
        "add_tensor, bias, 7x7": partial(_add_bias, partial(_normal, (1024, 2048, 7, 7), dtype)),
        "add_tensor, bias, channels-last": partial(
            _add_bias, partial(_channels_last, IMAGES, dtype)
        ),
    }
    return (Probe(name, dtype.name, "copy", build) for name, build in builders.items())


def _complex_probes() -> Iterator[Probe]:
    def make() -> Array:
        # A wide spread, so that many imaginary parts need wrapping.
        return 4 * _normal((ELEMENTS // 2,), COMPLEX64)

    variants = [Variant("complex_exp", {}), Variant("complex_log", {})]
    variants += [Variant("exp_log_pow", {"p": p}) for p in (2, POWER)]
    return (Probe(str(v), "complex64", "copy", partial(_passes, v, make)) for v in variants)


def _host_probes() -> Iterator[Probe]:
    def build(call: Callable[[Array, Array], object]) -> Stages:
        x, other = (_normal((512, 2), DTYPES[0]) for _ in range(2))
        return {"forward": (partial(call, x, other), partial(cupy.exp, x))}

    calls: dict[str, Callable[[Array, Array], object]] = {
        "selu": lambda x, _: ck.selu(x),
        "selu, in place": lambda x, _: ck.selu(x, out=x),
        "selu_backward": ck.selu_backward,
        "add_tensor": ck.add_tensor,
        "exp_log_pow": lambda x, _: ck.exp_log_pow(x, POWER),
        "vjp of selu": lambda x, _: ck.vjp(ck.selu, x),
    }
    return (Probe(name, "float32", "host", partial(build, call)) for name, call in calls.items())


def _changing_probes() -> Iterator[Probe]:
    """Calls whose arguments change, each beside the same call with fixed ones."""

    def scalar() -> tuple[Work, Work]:
        dest, src = (_normal((512, 2), DTYPES[0]) for _ in range(2))
        alphas, fixed = count(0.5, 2**-20), repeat(0.5)
        return (
            lambda: ck.add_tensor(dest, src, alpha=next(alphas)),
            lambda: ck.add_tensor(dest, src, alpha=next(fixed)),
        )

    def option() -> tuple[Work, Work]:
        x, w = (_normal(shape, DTYPES[0]) for shape in [(1, 16, 8, 8), (16, 16, 3, 3)])
        return partial(ck.conv, x, w, padding=np.int64(1)), partial(ck.conv, x, w, padding=1)

    def shape(function: Callable[[Array], Array]) -> tuple[Work, Work]:
        # Far more shapes than any cache holds.
        x = _normal((4096, 64), DTYPES[0])
        views = cycle([x[:rows] for rows in range(len(x), 1, -1)])
        return lambda: function(next(views)), partial(function, x)

    pairs = {
        "add_tensor with a new alpha": scalar,
        "conv with padding=np.int64(1)": option,
        "relu with a new shape": partial(shape, ck.relu),
        "softmax with a new shape": partial(shape, ck.softmax),
    }
    for name, pair in pairs.items():
        yield Probe(name, "float32", "changing", partial(lambda make: {"forward": make()}, pair))


def _inputs(size: int, dtype: Any) -> list[Any]:
    return [torch.randn(size, dtype=dtype, device="cuda")]


def cases() -> Iterator[Case | Probe]:
    for precision in ("float32", "float16"):
        for name in ("selu", "gelu", "mish", "softplus"):
            inputs = partial(_inputs, ELEMENTS, torch.float32)
            function = getattr(torch.nn.functional, name)
            peer = partial(lambda f, x: f(x), function)
            yield Case(
                f"{name} 2^27", precision, getattr(ck, name), {}, inputs, peer, same_size_floors
            )
    # torch.compile generates no code for complex numbers.
    yield Case(
        "exp_log_pow 2^26",
        "complex64",
        ck.exp_log_pow,
        {"p": POWER},
        partial(_inputs, ELEMENTS // 2, torch.complex64),
        lambda z: z.exp().log() ** POWER,
        same_size_floors,
        compiles=False,
    )
    for dtype in DTYPES:
        yield from _copy_probes(dtype)
    yield from _complex_probes()
    yield from _host_probes()
    yield from _changing_probes()
