"""Traced arithmetic, the losses and the optimiser against a copy, and the cost of tracing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import cupy
import numpy as np
import torch

import cupy_kernels as ck
from benchmarks.case import Probe
from benchmarks.harness import TOLERANCES
from benchmarks.memory import copy_of
from benchmarks.timing import Work
from cupy_kernels._types import Array, Shape

Stages: TypeAlias = dict[str, tuple[Work, Work]]

IMAGES, TOKENS, CHANNELS = (128, 256, 64, 64), (131072, 1024), (256, 1, 1)
CHAIN = 100


class Traced(NamedTuple):
    """`passes` count the large arrays that the forward and the backward pass must move.

    A backward pass that only hands on its gradient is left out. Images are channels-last.
    """

    f: Callable[..., Any]
    shapes: tuple[Shape, ...]
    passes: tuple[float, ...]


def _three_uses(x: Array) -> tuple[Array, ...]:
    return x, x.reshape(x.shape), x.T.T


TRACED = {
    "x + y, channels-last": Traced(np.add, (IMAGES, IMAGES), (3,)),
    "x * y": Traced(np.multiply, (TOKENS, TOKENS), (3, 6)),
    "x * 0.5, channels-last": Traced(lambda x: x * 0.5, (IMAGES,), (2, 2)),
    "x * weight, channels-last": Traced(np.multiply, (IMAGES, CHANNELS), (2, 4)),
    "x - row": Traced(np.subtract, (TOKENS, TOKENS[1:]), (2,)),
    "x / y": Traced(np.divide, (TOKENS, TOKENS), (3, 7)),
    "x ** 3": Traced(lambda x: x**3, (TOKENS,), (2, 3)),
    "x ** 1.5": Traced(lambda x: x**1.5, (TOKENS,), (2, 3)),
    **{
        f"{f.__name__}(x)": Traced(f, (TOKENS,), (2, 3))
        for f in (np.exp, np.log, np.log1p, np.sqrt, np.sin, np.tanh)
    },
    "maximum(x, y)": Traced(np.maximum, (TOKENS, TOKENS), (3, 8)),
    "x.sum()": Traced(np.sum, (TOKENS,), (1, 1)),
    "x.sum(0)": Traced(partial(np.sum, axis=0), ((1048576, 96),), (1, 1)),
    "x.mean((2, 3)), channels-last": Traced(partial(np.mean, axis=(2, 3)), (IMAGES,), (1, 1)),
    "x.var(-1)": Traced(partial(np.var, axis=-1), (TOKENS,), (1, 2)),
    "x.max(-1)": Traced(partial(np.max, axis=-1), (TOKENS,), (1, 2)),
    "concatenate([x, y], 1)": Traced(lambda *xs: np.concatenate(xs, 1), (TOKENS, TOKENS), (4, 4)),
    "split(x, 4, 1), backward": Traced(lambda x: np.split(x, 4, 1), (TOKENS,), (0, 2)),
    "the sum of three gradients": Traced(_three_uses, (TOKENS,), (0, 4)),
    "logsumexp(x, -1)": Traced(partial(ck.logsumexp, axis=-1), (TOKENS,), (1, 2)),
}


def _uniform(shape: Shape, precision: str) -> Array:
    x = (torch.rand(shape, device="cuda") + 0.5).to(getattr(torch, precision))
    return cupy.from_dlpack(x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x)


def _as_list(y: Any) -> list[Array]:
    return list(y) if isinstance(y, list | tuple) else [y]


def _check(f: Callable[..., Any], arrays: list[Array], precision: str) -> None:
    """On the first rows, against the NumPy backend in double precision."""

    def results(given: list[Array]) -> list[Array]:
        y, pullback = ck.vjp(lambda *xs: f(*xs), *given)
        return [*_as_list(y), *pullback(y)]

    starts = [x[:4] if x.size > 2**20 else x for x in arrays]
    for got, exact in zip(
        results(starts), results([x.get().astype(float) for x in starts]), strict=True
    ):
        error = np.linalg.norm(got.get().astype(float) - exact) / np.linalg.norm(exact)
        if not error <= 2 * TOLERANCES[precision]:
            raise AssertionError(f"{f}: the error is {error:.2g}")


def _traced(case: Traced, precision: str) -> Stages:
    arrays = [_uniform(shape, precision) for shape in case.shapes]
    _check(case.f, arrays, precision)
    y, pullback = ck.vjp(lambda *xs: case.f(*xs), *arrays)
    # With no argument to differentiate, this runs the forward kernels and nothing else.
    forward = ck.grad(lambda: (0, case.f(*ck.stop_gradient(arrays))), (), has_aux=True)
    works: dict[str, Work] = {"forward": forward, "backward": partial(pullback, y)}
    return {
        stage: (work, copy_of(int(count * arrays[0].nbytes)))
        for (stage, work), count in zip(works.items(), case.passes, strict=False)
        if count
    }


def _cast(precision: str) -> Stages:
    other = "bfloat16" if precision == "float32" else "float32"
    passes = 1.5 if precision == "float32" else 3
    return _traced(Traced(lambda x: x.astype(other), (IMAGES,), (passes, passes)), precision)


def _loss(f: Callable[..., Array], has_targets: bool, precision: str, **options: Any) -> Stages:
    logits, shape = _uniform((4096, 32768), precision), (4096, 32768)
    labels = _uniform(shape, precision) if has_targets else cupy.arange(len(logits))
    _, pullback = ck.vjp(f, logits, labels, **options)
    read = logits.nbytes + labels.nbytes
    return {
        "forward": (partial(f, logits, labels, **options), copy_of(read)),
        "backward": (partial(pullback, 1.0), copy_of(read + logits.nbytes)),
    }


def _resnet50() -> Iterator[Shape]:
    """Its 161 parameters."""

    def layer(outputs: int, inputs: int, size: int) -> list[Shape]:
        return [(outputs, inputs, size, size), (outputs,), (outputs,)]

    yield from layer(inputs := 64, 3, 7)
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        yield from layer(4 * width, inputs, 1)
        for _ in range(blocks):
            yield from layer(width, inputs, 1) + layer(width, width, 3)
            yield from layer(inputs := 4 * width, width, 1)
    yield from [(1000, 2048), (1000,)]


def _adam(precision: str) -> Stages:
    """It reads each gradient twice, since all must be finite before anything changes."""
    params, grads = ([_uniform(shape, precision) for shape in _resnet50()] for _ in range(2))
    step = partial(ck.adam_step, params, grads, ck.adam_state(params), lr=1e-3, max_grad_norm=1)
    return {"forward": (step, copy_of(sum(4 * p.nbytes + 16 * p.size for p in params)))}


def _chain(f: Callable[[Array, Array], Array]) -> Stages:
    def repeated(y: Array) -> Array:
        constant = ck.stop_gradient(w)
        for _ in range(CHAIN):
            y = f(y, constant)
        return y

    x, w = _uniform((32, 32), "float32"), _uniform((32, 32), "float32") / 32
    forward = ck.grad(lambda x: (0, repeated(x)), has_aux=True)
    both = ck.grad(lambda x: repeated(x).sum())
    untraced = partial(repeated, x)
    return {"forward": (partial(forward, x), untraced), "both": (partial(both, x), untraced)}


def _chains() -> Iterator[Probe]:
    steps: dict[str, Callable[[Array, Array], Array]] = {
        "relu": lambda x, _: ck.relu(x),
        "layer_norm": lambda x, _: ck.layer_norm(x),
        "linear": ck.linear,
        "x + y": lambda x, y: x + y,
        "x * 0.5": lambda x, _: x * 0.5,
        "np.tanh": lambda x, _: np.tanh(x),
        "x.sum(0, keepdims=True)": lambda x, _: x.sum(0, keepdims=True),
        "x.reshape(32, -1)": lambda x, _: x.reshape(32, -1),
        "x.T": lambda x, _: x.T,
        "x[::-1]": lambda x, _: x[::-1],
    }
    for name, f in steps.items():
        yield Probe(f"{CHAIN} times {name}", "float32", "tracing", partial(_chain, f))


def cases() -> Iterator[Probe]:
    for precision in "float32", "bfloat16":
        builders: dict[str, Callable[[str], Stages]] = {
            **{name: partial(_traced, case) for name, case in TRACED.items()},
            "x.astype, to the other type": _cast,
            "cross_entropy, smoothed": partial(_loss, ck.cross_entropy, False, label_smoothing=0.1),
            "cross_entropy, probabilities": partial(_loss, ck.cross_entropy, True),
            "binary_cross_entropy_with_logits": partial(
                _loss, ck.binary_cross_entropy_with_logits, True
            ),
            "adam_step, ResNet-50": _adam,
        }
        for name, build in builders.items():
            yield Probe(name, precision, "copy", partial(build, precision))
    yield from _chains()
