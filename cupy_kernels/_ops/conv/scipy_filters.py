"""The operators behind `ck.ndimage`: SciPy's filters as a convolution of one channel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cupy_kernels._blocks import dense, pairs
from cupy_kernels._blocks.boundary.problem import Extension
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.window import UNIT_AXIS, WindowAxis
from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.operator import Operator, Result
from cupy_kernels._ops.conv import cuda, reference
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._types import COMPLEX_NAMES, FLOAT_NAMES, Array, DType, name_of

# NumPy's name for each of SciPy's.
MODES = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
    "grid-mirror": "symmetric",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}


class FilterGradients(NamedTuple):
    """The gradients of `correlate` or `convolve`. None is one that is not in ``wrt=``."""

    dinput: Array
    dweights: Array


def _origins(function: str, origin: object, count: int) -> list[int]:
    items = checks.as_items(origin, count)
    if not all(map(checks.is_int, items)):
        raise TypeError(f"{function}: origin must be an int or {count} ints, not {origin!r}")
    checks.require(function, len(items) == count, f"origin must have {count} ints", origin)
    return list(items)


def _result_dtype(call: Call, output: object, cval: complex) -> DType:
    """SciPy's: that of `output`, or else that of the input, made complex if the result is."""
    function, given = call.function, call["input"].dtype
    is_complex = "c" in (given.kind, call["weights"].dtype.kind)
    if isinstance(cval, complex) and given.kind != "c":
        raise ValueError(f"{function}: cval must be real for {given} input, but is {cval}")
    if output is None:
        widest = np.complex64 if given.itemsize < 4 else np.promote_types(given, np.complex64)
        return np.dtype(widest) if is_complex else given
    try:
        dtype = np.dtype(str(output))
    except TypeError:
        raise TypeError(f"{function}: output must be an array or a dtype, not {output!r}") from None
    if dtype.kind not in "biu" and name_of(dtype) not in FLOAT_NAMES + COMPLEX_NAMES:
        raise TypeError(
            f"{function}: output must be of a float, complex or integer type, not {dtype}"
        )
    if is_complex and dtype.kind != "c":
        raise TypeError(f"{function}: output is {dtype}, but the result is complex")
    return dtype


class _Filter(Operator):
    inputs = {"input": Input(has_own_dtype=True), "weights": Input(has_own_dtype=True)}
    results = {"y": Result(layout_of="input")}
    backends = reference, cuda
    gradients_type = FilterGradients
    takes_complex = True
    out_name = "output"
    out_sets_dtype = True
    flips: ClassVar[bool]

    def __init__(
        self, call: Call, output: object, mode: str, cval: Any, origin: Any, axes: Any, algo: str
    ) -> None:
        function, x, w = call.function, call["input"], call["weights"]
        self.call, self.shapes = call, {"y": x.shape}
        mode = MODES[checks.choice(function, "mode", mode, tuple(MODES))]
        if not isinstance(cval, complex | bool):
            cval = checks.number(function, "cval", cval)
        extension = Extension(mode, cval if mode == "constant" else 0)
        result = _result_dtype(call, output, extension.value)
        if call["dy"] is None:
            call.dtype = result
        algo = checks.choice(function, "algo", algo, ("auto", "direct", "fft"))
        if algo == "fft" and call.dtype.kind in "biu":
            raise ValueError(
                f"{function}: algo='fft' is not exact, so its result cannot be truncated to "
                f"{result}: pass a float type as output"
            )

        named = checks.axes(function, "axes", axes, x.ndim)
        if w.ndim != len(named) or 0 in w.shape:
            raise ValueError(
                f"{function}: weights must have {len(named)} axes, one for each filtered axis of "
                f"input, and none empty, but has shape {w.shape}"
            )
        # As in SciPy, the weights' axes go to the named ones in ascending order. The origins go in
        # the order given, unless all axes are named.
        given = named if len(named) == x.ndim else [a % x.ndim for a in checks.as_items(axes, 1)]
        origins = dict(zip(given, _origins(function, origin, len(named)), strict=True))
        windows = {
            a: self._window(a, x.shape[a], taps, origins[a])
            for a, taps in zip(named, w.shape, strict=True)
        }
        self.filtered = [a for a, window in windows.items() if window.window > 1]
        if len(self.filtered) > 3:
            raise ValueError(
                f"{function}: at most 3 axes of weights may be longer than 1, "
                f"but it has shape {w.shape}"
            )
        self._arrange(x)
        spatial = [windows[a] for a in self.filtered]
        if (inner := prod(x.shape[a] for a in self.inner)) != 1 or not spatial:
            spatial.append(UNIT_AXIS._replace(size=inner, outputs=inner))
        conjugates = not self.flips and w.dtype.kind == "c"
        self.problem = Convolution(
            tuple(spatial), 1, algo, conjugates=conjugates, extension=extension, has_footprint=True
        )

    def _window(self, axis: int, size: int, taps: int, origin: int) -> WindowAxis:
        if not -(taps // 2) <= origin <= (taps - 1) // 2:
            raise ValueError(
                f"{self.call.function}: origin must be from {-(taps // 2)} to {(taps - 1) // 2} "
                f"for the {taps} weights along axis {axis}, but is {origin}"
            )
        centre = taps // 2 + origin
        low = taps - 1 - centre if self.flips else centre
        return WindowAxis(size, taps, 1, 1, low, taps - 1 - low, size)

    def _arrange(self, x: Array) -> None:
        """Other axes become the batch, or one more spatial axis if they are the fastest."""
        order = dense.order_of(x)
        last = max(map(order.index, self.filtered), default=-1)
        self.inner = order[last + 1 :] if len(self.filtered) < 3 else []
        self.outer = [a for a in order if a not in self.filtered + self.inner]

    def _merges(self, array: Array) -> bool:
        runs = ([a for a in axes if array.shape[a] > 1] for axes in (self.outer, self.inner))
        neighbours = (pair for run in runs for pair in pairwise(run))
        return all(array.strides[a] == array.strides[b] * array.shape[b] for a, b in neighbours)

    def _images(self, array: Array) -> Array:
        """A view as (N, 1, spatial...), if the axes merge."""
        sizes = (axis.size for axis in self.problem.axes)
        return array.transpose(self.outer + self.filtered + self.inner).reshape(-1, 1, *sizes)

    def _stand_in(self, array: Array) -> Array:
        order = self.outer + self.filtered + self.inner
        merged = self.call.empty(tuple(array.shape[a] for a in order), None, array.dtype)
        return merged.transpose([order.index(a) for a in range(array.ndim)])

    def _read(self, array: Array) -> Array:
        if not self._merges(array):
            arrays.assign(copy := self._stand_in(array), array)
            array = copy
        return self._images(array)

    @contextmanager
    def _written(self, array: Array) -> Iterator[Array]:
        yield self._images(result := array if self._merges(array) else self._stand_in(array))
        if result is not array:
            arrays.assign(array, result)

    def _kernel(self, weights: Array) -> Array:
        weights = weights.reshape(1, 1, *(axis.window for axis in self.problem.axes))
        backwards = (slice(None, None, -1),) * len(self.problem.axes)
        return weights[(..., *backwards)] if self.flips else weights

    def forward(self, y: Array) -> None:
        if y.size:
            x, w = self._read(self.call["input"]), self._kernel(self.call["weights"])
            with self._written(y) as result:
                self.backend.convolve(self.problem, x, w, Epilogue(), result)

    def backward(self, dy: Array, dinput: Array, dweights: Array) -> None:
        if dy.size == 0:
            if dweights is not None:
                arrays.fill(dweights, 0)
            return
        dy, problem = self._read(dy), self.problem
        if dinput is not None:
            with self._written(dinput) as result:
                w = self._kernel(self.call["weights"])
                self.backend.convolve(problem.adjoint, dy, w, Epilogue(), result)
        if dweights is not None:
            x = self._read(self.call["input"])
            self.backend.weight_gradient(problem, dy, x, self._kernel(dweights))
            if problem.conjugates:
                pairs.conjugate(dweights)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["input", "y"], except_along(self.filtered, self.call["input"].ndim))


class Correlate(_Filter):
    flips = False


class Convolve(_Filter):
    flips = True
