"""The operators behind the convolution functions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations import cuda as cuda_activations
from cupy_kernels._blocks.activations import reference as reference_activations
from cupy_kernels._blocks.activations.problem import IDENTITY, Activation
from cupy_kernels._core import activations
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, Chunks, along
from cupy_kernels._core.operator import Arguments, Autocast, Operator, Result, Saved
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._core.window import Sizes, spatial_shape
from cupy_kernels._ops.conv import cuda, geometry, reference
from cupy_kernels._ops.conv.geometry import Geometry, Settings
from cupy_kernels._ops.conv.problem import Epilogue
from cupy_kernels._types import FLOAT64, Array, Shape, compute_dtype

_OPERAND = Input(may_be_real=True)


class ConvGradients(NamedTuple):
    """The gradients of `conv` or `conv_transpose`. None is an absent bias, or not in ``wrt=``."""

    dx: Array
    dw: Array
    dbias: Array


class _Layer(Operator):
    """Its pullback keeps what the activation's slope depends on. For relu that is a bit mask."""

    inputs = {"x": _OPERAND, "w": _OPERAND, "bias": _OPERAND._replace(is_optional=True)}
    scalars = ("activation",)
    saves = "accumulators", "mask", "channels_last_mask"
    backends = reference, cuda
    gradients_type = ConvGradients
    autocast = Autocast.LOW_PRECISION
    takes_complex = True

    def __init__(self, call: Call, layer: Geometry) -> None:
        self.call, self.layer, self.shapes = call, layer, {"y": layer.result_shape}
        self.activation = Activation(*call.scalars)
        self.activations: Any = reference_activations if call.device is None else cuda_activations
        if call.dtype.kind == "c" and not self.activation.is_identity:
            call.require(False, f"{call.dtype} takes no activation", self.activation.formula)
        if (bias := call["bias"]) is not None and bias.shape != (needed := layer.y_shape[1:2]):
            raise ValueError(
                f"{call.function}: bias has shape {bias.shape}, "
                f"but the {needed[0]} output channels need {needed}"
            )

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> Activation:
        return activations.fused(check, arguments["activation"])

    def _convolve(self, activation: Activation, y: Array) -> None:
        call, layer = self.call, self.layer
        x, w, y = layer.batch.view(call["x"]), layer.oriented(call["w"]), layer.batch.view(y)
        self.backend.convolve(layer.problem, x, w, Epilogue(call["bias"], activation), y)

    def _accumulators(self) -> Array:
        """An array at which the activation has the right slope."""
        call, shape = self.call, self.shapes["y"]
        if self.activation.formula == "relu":
            self._convolve(self.activation, y := call.empty(shape, call["x"]))
            return y
        # Rounding would move some of them across a kink.
        unrounded = FLOAT64 if call.device is None else compute_dtype(call.dtype)
        self._convolve(IDENTITY, accumulators := call.empty(shape, call["x"], unrounded))
        return accumulators

    def forward(self, y: Array) -> Saved | None:
        activation, is_saving = self.activation, self.call.is_pullback
        if y.size == 0:
            return None
        is_simple = activation.formula in ("identity", "relu")
        if activation.seed is not None or (is_saving and not is_simple):
            self.activations.activate(activation, accumulators := self._accumulators(), None, y)
            return {"accumulators": accumulators}
        self._convolve(activation, y)
        if activation.is_identity or not is_saving:
            return None
        is_last = dense.image_order(y)[-1] == 1
        return {"channels_last_mask" if is_last else "mask": self.activations.relu_mask(y, is_last)}

    def _through_activation(self, dy: Array) -> Array:
        accumulators, mask, last_mask = self.call.saved.values()
        result = self.call.empty(dy.shape, self.call["x"])
        if mask is not None or last_mask is not None:
            is_last = mask is None
            self.activations.relu_gradient(last_mask if is_last else mask, is_last, dy, result)
        else:
            accumulators = self._accumulators() if accumulators is None else accumulators
            self.activations.activate(self.activation, accumulators, dy, result)
        return result

    def backward(self, dy: Array, dx: Array, dw: Array, dbias: Array) -> None:
        backend, layer = self.backend, self.layer
        if not self.activation.is_identity and dy.size:
            dy = self._through_activation(dy)
        x, dy = map(layer.batch.view, (self.call["x"], dy))
        if dx is not None and dx.size:
            w = layer.oriented(self.call["w"])
            backend.convolve(layer.problem.adjoint, dy, w, Epilogue(), layer.batch.view(dx))
        if dw is not None and dw.size:
            backend.weight_gradient(layer.problem, dy, x, layer.oriented(dw))
        if dbias is not None and dbias.size:
            backend.bias_gradient(dy, dbias)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], self.layer.batch.chunk_axes(self.call["x"].ndim, 0))


class Conv(_Layer):
    def __init__(self, call: Call, **settings: Any) -> None:
        x, w = call["x"].shape, call["w"].shape
        super().__init__(call, geometry.plain(call.function, x, w, Settings(**settings)))


class ConvTranspose(_Layer):
    def __init__(self, call: Call, output_padding: Sizes, **settings: Any) -> None:
        x, w = call["x"].shape, call["w"].shape
        layer = geometry.transposed(call.function, x, w, Settings(**settings), output_padding)
        super().__init__(call, layer)


def _check_dy(call: Call, layer: Geometry, name: str, shape: object) -> None:
    if (given := call["dy"].shape) != layer.result_shape:
        raise ValueError(
            f"{call.function}: dy has shape {given}, "
            f"but with {name} {shape} the result has shape {layer.result_shape}"
        )


def _of_chunk(f: Callable[..., Array], x_shape: Shape, dy: Array, **arguments: Any) -> Array:
    return f(dy, x_shape=(len(dy), *x_shape[1:]), **arguments)


class InputGradient(Operator):
    inputs = {"dy": _OPERAND, "w": _OPERAND}
    results = {"dx": Result(layout_of="dy")}
    backends = reference, cuda
    takes_complex = True

    def __init__(self, call: Call, x_shape: object, **settings: Any) -> None:
        shape = geometry.shape_argument(call.function, "x_shape", x_shape)
        self.layer = geometry.plain(call.function, shape, call["w"].shape, Settings(**settings))
        self.call, self.shapes = call, {"dx": shape}
        _check_dy(call, self.layer, "x_shape", shape)

    def forward(self, dx: Array) -> None:
        dy, dx = map(self.layer.batch.view, (self.call["dy"], dx))
        w = self.layer.oriented(self.call["w"])
        if dx.size:
            self.backend.convolve(self.layer.problem.adjoint, dy, w, Epilogue(), dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["dy", "dx"], self.layer.batch.chunk_axes(self.call["dy"].ndim, 0))

    def across_chunks(self, chunks: Chunks) -> Any:
        if self.layer.batch.is_missing:
            return chunks.one_by_one()
        task = chunks.task(partial(_of_chunk, chunks.function, **chunks.options))
        return chunks.join({index: task(**chunk) for index, chunk in chunks.inputs.items()})


class WeightGradient(Operator):
    inputs = {"x": _OPERAND, "dy": _OPERAND}
    results = {"dw": Result()}
    backends = reference, cuda
    takes_complex = True

    def __init__(self, call: Call, w_shape: object, **settings: Any) -> None:
        shape = geometry.shape_argument(call.function, "w_shape", w_shape)
        self.layer = geometry.plain(call.function, call["x"].shape, shape, Settings(**settings))
        self.call, self.shapes = call, {"dw": shape}
        _check_dy(call, self.layer, "w_shape", shape)

    def forward(self, dw: Array) -> None:
        dy, x = map(self.layer.batch.view, (self.call["dy"], self.call["x"]))
        if dw.size:
            self.backend.weight_gradient(self.layer.problem, dy, x, self.layer.oriented(dw))

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "dy"], self.layer.batch.chunk_axes(self.call["x"].ndim, 0))


class BiasGradient(Operator):
    inputs = {"dy": Input()}
    results = {"dbias": Result()}
    backends = reference, cuda
    takes_complex = True

    def __init__(self, call: Call) -> None:
        spatial_shape(call.function, shape := call["dy"].shape, "dy")
        self.call, self.shapes = call, {"dbias": shape[1:2]}

    def forward(self, dbias: Array) -> None:
        if dbias.size:
            self.backend.bias_gradient(self.call["dy"], dbias)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return {"dy": along([0], self.call["dy"].ndim)}
