"""The operators behind the convolution functions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._core import arrays
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, Chunks, along
from cupy_kernels._core.fused import FusedLayer
from cupy_kernels._core.operator import Operator, Result
from cupy_kernels._core.window import Sizes, spatial_shape
from cupy_kernels._ops.conv import cuda, geometry, reference
from cupy_kernels._ops.conv.geometry import Geometry, Settings
from cupy_kernels._types import Array, Shape

_OPERAND = Input(may_be_real=True)
_PARAMETER = _OPERAND._replace(may_be_float32=True)


class ConvGradients(NamedTuple):
    """The gradients of `conv` or `conv_transpose`. None is an absent bias, or not in ``wrt=``."""

    dx: Array
    dw: Array
    dbias: Array


class ConvResidualGradients(NamedTuple):
    """Those of `conv` with a residual."""

    dx: Array
    dw: Array
    dbias: Array
    dresidual: Array


class _Layer(FusedLayer):
    inputs = {"x": _OPERAND, "w": _PARAMETER, "bias": _PARAMETER._replace(is_optional=True)}
    backends = reference, cuda
    gradients_type = ConvGradients
    takes_complex = True

    def __init__(self, call: Call, layer: Geometry) -> None:
        super().__init__(call, layer.result_shape, layer.y_shape[1], "channels")
        self.layer = layer

    def product(self, epilogue: Epilogue, y: Array) -> None:
        call, layer, batched = self.call, self.layer, self.layer.batch.view
        if epilogue.residual is not None:
            epilogue = epilogue._replace(residual=batched(epilogue.residual))
        w = layer.oriented(call.matrix_operand("w"))
        self.backend.convolve(layer.problem, batched(call["x"]), w, epilogue, batched(y))

    def backward(
        self, dy: Array, dx: Array, dw: Array, dbias: Array, dresidual: Array = None
    ) -> None:
        backend, layer = self.backend, self.layer
        if not self.activation.is_identity and dy.size:
            dy = self.through_activation(dy, dresidual)
        elif dresidual is not None:
            source = dy if dresidual.dtype == dy.dtype else as_pairs(dy)[..., 0]
            arrays.assign(as_pairs(dresidual), as_pairs(source))
        x, dy = map(layer.batch.view, (self.call["x"], dy))
        if dx is not None and dx.size:
            w = layer.oriented(self.call.matrix_operand("w"))
            problem, dx = layer.problem.adjoint, layer.batch.view(dx)
            fuses = self.call.device and cuda.fuses_residual(problem, dy, dx)
            addend = self.call.take_addend() if fuses else None
            epilogue = Epilogue(residual=None if addend is None else layer.batch.view(addend))
            backend.convolve(problem, dy, w, epilogue, dx)
        if dw is not None and dw.size:
            backend.weight_gradient(layer.problem, dy, x, layer.oriented(dw))
        if dbias is not None and dbias.size:
            backend.bias_gradient(dy, dbias)

    def chunk_axes(self) -> Mapping[str, Axes]:
        axes = self.layer.batch.chunk_axes(self.call["x"].ndim, 0)
        return dict.fromkeys(["x", "y", "residual"], axes)


class Conv(_Layer):
    inputs = {**_Layer.inputs, "residual": _OPERAND._replace(is_optional=True)}
    residual_gradients_type = ConvResidualGradients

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
    inputs = {"dy": _OPERAND, "w": _PARAMETER}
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
        w = self.layer.oriented(self.call.matrix_operand("w"))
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
