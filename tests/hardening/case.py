"""A call of any operator, described by shapes alone until its values are needed."""

from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import patch

import numpy as np

import cupy_kernels as ck
from cupy_kernels._core.arrays import placeholder
from cupy_kernels._core.functions import FUNCTIONS, describe
from cupy_kernels._runtime import replay
from cupy_kernels._runtime.extent import allocate_in_order
from tests.rank import tables
from tests.support.arrays import laid_out
from tests.support.calls import converted
from tests.support.compare import assert_accurate_overall, relative_error

INTEGERS = dict.fromkeys(["indices", "labels", "rank_offset", "page_view", "rank"], "i4") | {
    "seed": "u8",
    "mask": "?",
}


def results_of(function, arguments):
    """As a list of arrays."""
    results = function(**arguments)
    return [a for a in (results if isinstance(results, tuple) else [results]) if a is not None]


def through_vjp(function, dy, **arguments):
    y, pullback = ck.vjp(function, **arguments)
    return y, *results_of(pullback, {"dy": dy})


def placed(backend, arguments):
    """Unlike `converted`, this keeps the gaps and the misalignment of a view."""
    return {k: backend.put(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}


def run(backend, function, arguments):
    """From NumPy arguments to NumPy results."""
    return list(map(backend.get, results_of(function, placed(backend, arguments))))


def widened(array):
    kind = array.dtype.kind
    return array if kind in "biu" else array.astype(np.complex128 if kind == "c" else np.float64)


def _as_reals(array):
    return np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array


@dataclass(frozen=True)
class Case:
    """`layout` is that of every array with several axes, or else a dict by name.

    `limits` replace constants of the planners, so that small arrays get the plans of large ones.
    `float32` names the parameters that have that dtype beside half data. Labels of the logits'
    shape are probabilities.
    """

    function: Callable
    shapes: dict[str, tuple[int, ...]]
    options: dict[str, object] = field(default_factory=dict)
    dtype: object = "float32"
    layout: str | dict[str, str] = "contiguous"
    table: Callable = tables.pages
    limits: dict[str, object] = field(default_factory=dict)
    float32: tuple[str, ...] = ()

    def __str__(self):
        shape = "x".join(map(str, next(iter(self.shapes.values()))))
        layouts = [self.layout] if isinstance(self.layout, str) else self.layout.values()
        marks = ["tf32"] * bool(self.options.get("tf32")) + ["forced"] * bool(self.limits)
        return "-".join(
            [self.function.__name__, shape, np.dtype(self.dtype).name, *layouts, *marks]
        )

    @property
    def backward(self):
        gradient = getattr(FUNCTIONS.get(self.function), "gradient", None)
        return gradient and gradient.f

    def _is_integer(self, name):
        return name in INTEGERS and self.shapes[name] != self.shapes.get("logits")

    def dtype_of(self, name):
        own = INTEGERS[name] if self._is_integer(name) else self.dtype
        return np.dtype("f4" if name in self.float32 else own)

    def layout_of(self, name):
        return self.layout if isinstance(self.layout, str) else self.layout.get(name, "contiguous")

    def all_shapes(self):
        """With that of dy, if there is a gradient."""
        if self.backward is None:
            return self.shapes
        arrays = {n: placeholder(shape, self.dtype_of(n)) for n, shape in self.shapes.items()}
        function = FUNCTIONS[self.function]
        _, y = describe(function, function.bind((), arrays | self.options))
        return self.shapes | {"dy": y.shape}

    def blank(self, allocate, name, shape):
        """An argument without values. It must be in C order or channels-last."""
        order = list(range(len(shape)))
        if self.layout_of(name) == "channels_last" and len(shape) > 2:
            order.append(order.pop(1))
        return allocate_in_order(allocate, shape, self.dtype_of(name), order)

    def _values(self, random, name, shape):
        if name == "rank_offset":
            return self.table(random, shape[0], shape[1] // 2)
        if self._is_integer(name):
            return random.integers(self.shapes["logits"][1] if name == "labels" else 9, size=shape)
        if "logits" in self.shapes and name not in ("logits", "dy"):
            return random.uniform(0, 1, shape)
        if name == "running_var":
            return random.uniform(1, 2, shape)
        real, imaginary = random.normal(0.1, 0.5, (2, *shape))
        return real + 1j * imaginary if self.dtype_of(name).kind == "c" else real

    def arrays(self, seed=0):
        random, arrays = np.random.default_rng(seed), {}
        for name, shape in self.all_shapes().items():
            values = np.asarray(self._values(random, name, shape)).astype(self.dtype_of(name))
            arrays[name] = laid_out(values, self.layout_of(name)) if len(shape) > 1 else values
        return arrays

    def calls(self, seed=0):
        """The function, its `_backward` and `vjp`, each with its arguments."""
        options = self.options | ({"seed": seed} if "seed" in self.options else {})
        arguments = self.arrays(seed) | options
        if self.backward is None:
            return [(self.function, arguments)]
        forward = self.function, {name: a for name, a in arguments.items() if name != "dy"}
        both = partial(through_vjp, self.function)
        return [forward, (self.backward, arguments), (both, arguments)]

    @contextmanager
    def limited(self):
        with ExitStack() as stack:
            if self.limits:
                replay.forget()
                stack.callback(replay.forget)
            for name, value in self.limits.items():
                stack.enter_context(patch(f"cupy_kernels.{name}", value))
            yield

    def assert_accurate(self, got, exact):
        """By the bounds on a whole result in docs/accuracy.md."""
        assert got.shape == exact.shape
        if got.dtype.kind in "iu":
            assert (got == exact).all()
        elif self.options.get("tf32"):
            assert relative_error(got, exact) <= 1e-3
        else:
            assert_accurate_overall(_as_reals(got), _as_reals(exact))

    def check(self, backend):
        """Against the NumPy backend in double precision."""
        for function, arguments in self.calls():
            exact = results_of(function, converted(widened, arguments))
            with self.limited():
                results = run(backend, function, arguments)
            for got, expected in zip(results, exact, strict=True):
                self.assert_accurate(got, expected)
