"""The operators behind the convolution functions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cupy_kernels._core import activations as parameters
from cupy_kernels._core.activations import Fused
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator, Options
from cupy_kernels._core.window import Padding, Sizes, spatial_shape
from cupy_kernels._ops.conv import cuda, geometry, reference
from cupy_kernels._ops.conv.geometry import Geometry, Settings
from cupy_kernels._ops.conv.problem import IDENTITY, Epilogue
from cupy_kernels._types import FLOAT64, Array, compute_dtype


class ConvGradients(NamedTuple):
    """The gradients of `conv` or `conv_transpose`. None is an absent bias, or not in ``wrt=``."""

    dx: Array
    dw: Array
    dbias: Array


def _backend(call: Call) -> Any:
    return reference if call.device is None else cuda


class _Layer(Operator):
    """Its pullback keeps what the activation's slope depends on, which for relu is the result."""

    inputs = ("x", "w", "bias")
    gradients_type = ConvGradients
    takes_complex = True

    def __init__(self, call: Call, layer: Geometry, activation: Fused) -> None:
        self.call, self.layer, self.shape = call, layer, layer.result_shape
        self.activation = parameters.fused(call, activation)
        is_defined = call.dtype.kind != "c" or self.activation == IDENTITY
        call.require(is_defined, f"{call.dtype} takes no activation", activation)
        bias, channels = call.arrays.get("bias"), layer.y_shape[1]
        if bias is not None and bias.shape != (channels,):
            raise ValueError(
                f"{call.function}: bias has shape {bias.shape}, "
                f"but the {channels} output channels need {(channels,)}"
            )

    @classmethod
    def make_call(cls, function: str, values: Mapping[str, object]) -> Call:
        given = {name: v for name, v in values.items() if name != "bias" or v is not None}
        return super().make_call(function, given)

    @staticmethod
    def saves_only_an_array(options: Options) -> bool:
        *_, activation, _, _ = options
        return not parameters.may_draw_a_seed(activation)

    @staticmethod
    def keeps_result(arguments: Mapping[str, object]) -> bool:
        return arguments.get("activation") is not None

    def _convolve(self, call: Call, epilogue: Epilogue, target: Array) -> None:
        x, w = self.layer.batch.view(call.arrays["x"]), self.layer.oriented(call.arrays["w"])
        _backend(call).convolve(self.layer.problem, x, w, epilogue, self.layer.batch.view(target))

    def _before_slope(self, call: Call) -> Array:
        """An array at which the activation has the right slope."""
        x, bias = call.arrays["x"], call.arrays.get("bias")
        if self.activation.formula == "relu":
            self._convolve(call, Epilogue(bias, self.activation), y := call.empty(self.shape, x))
            return y
        # Rounding the sums would move some of them across a kink.
        unrounded = FLOAT64 if call.device is None else compute_dtype(call.dtype)
        self._convolve(call, Epilogue(bias), sums := call.empty(self.shape, x, unrounded))
        return sums

    def forward(self, y: Array) -> Array | None:
        call, activation = self.call, self.activation
        if y.size == 0:
            return None
        keeps_sums = self.is_for_pullback and activation.formula not in ("identity", "relu")
        if keeps_sums or activation.draws is not None:
            _backend(call).activate(activation, sums := self._before_slope(call), None, y)
            return sums
        self._convolve(call, Epilogue(call.arrays.get("bias"), activation), y)
        return None if activation == IDENTITY else y

    def backward(self, call: Call, saved: Array | None, gradients: list[Array | None]) -> None:
        backend, problem, dy = _backend(call), self.layer.problem, call.arrays["dy"]
        dx, dw, dbias = (None if a is None or a.size == 0 else a for a in gradients)
        if self.activation != IDENTITY and dy.size:
            sums = self._before_slope(call) if saved is None else saved
            upstream, dy = dy, call.empty(self.shape, sums)
            backend.activate(self.activation, sums, upstream, dy)
        x, dy = map(self.layer.batch.view, (call.arrays["x"], dy))
        if dx is not None:
            w = self.layer.oriented(call.arrays["w"])
            backend.convolve(problem.adjoint, dy, w, Epilogue(), self.layer.batch.view(dx))
        if dw is not None:
            backend.weight_gradient(problem, dy, x, self.layer.oriented(dw))
        if dbias is not None:
            backend.bias_gradient(dy, dbias)


class Conv(_Layer):
    def __init__(
        self,
        call: Call,
        stride: Sizes,
        padding: Padding,
        dilation: Sizes,
        groups: int,
        flip: bool,
        activation: Fused,
        algo: str,
        tf32: bool,
    ) -> None:
        x, w = call.arrays["x"].shape, call.arrays["w"].shape
        settings = Settings(stride, padding, dilation, groups, flip, algo, tf32)
        super().__init__(call, geometry.plain(call.function, x, w, settings), activation)


class ConvTranspose(_Layer):
    def __init__(
        self,
        call: Call,
        stride: Sizes,
        padding: Padding,
        output_padding: Sizes,
        dilation: Sizes,
        groups: int,
        flip: bool,
        activation: Fused,
        algo: str,
        tf32: bool,
    ) -> None:
        x, w = call.arrays["x"].shape, call.arrays["w"].shape
        settings = Settings(stride, padding, dilation, groups, flip, algo, tf32)
        layer = geometry.transposed(call.function, x, w, settings, output_padding)
        super().__init__(call, layer, activation)


def _check_dy(call: Call, layer: Geometry, name: str, shape: object) -> None:
    if (given := call.arrays["dy"].shape) != layer.result_shape:
        raise ValueError(
            f"{call.function}: dy has shape {given}, "
            f"but with {name} {shape} the result has shape {layer.result_shape}"
        )


class InputGradient(Operator):
    inputs = ("dy", "w")
    takes_complex = True

    def __init__(self, call: Call, x_shape: object, *settings: Any) -> None:
        self.call, self.shape = call, geometry.shape_argument(call.function, "x_shape", x_shape)
        w_shape = call.arrays["w"].shape
        self.layer = geometry.plain(call.function, self.shape, w_shape, Settings(*settings))
        _check_dy(call, self.layer, "x_shape", self.shape)

    def forward(self, dx: Array) -> None:
        dy, dx = map(self.layer.batch.view, (self.call.arrays["dy"], dx))
        w = self.layer.oriented(self.call.arrays["w"])
        if dx.size:
            _backend(self.call).convolve(self.layer.problem.adjoint, dy, w, Epilogue(), dx)


class WeightGradient(Operator):
    inputs = ("dy", "x")
    takes_complex = True
    keeps_layout = False

    def __init__(self, call: Call, w_shape: object, *settings: Any) -> None:
        self.call, self.shape = call, geometry.shape_argument(call.function, "w_shape", w_shape)
        x_shape = call.arrays["x"].shape
        self.layer = geometry.plain(call.function, x_shape, self.shape, Settings(*settings))
        _check_dy(call, self.layer, "w_shape", self.shape)

    def forward(self, dw: Array) -> None:
        dy, x = (self.layer.batch.view(self.call.arrays[name]) for name in self.inputs)
        if dw.size:
            _backend(self.call).weight_gradient(self.layer.problem, dy, x, self.layer.oriented(dw))


class BiasGradient(Operator):
    inputs = ("dy",)
    takes_complex = True
    keeps_layout = False

    def __init__(self, call: Call) -> None:
        spatial_shape(call.function, shape := call.arrays["dy"].shape, "dy")
        self.call, self.shape = call, shape[1:2]

    def forward(self, dbias: Array) -> None:
        if dbias.size:
            _backend(self.call).bias_gradient(self.call.arrays["dy"], dbias)
