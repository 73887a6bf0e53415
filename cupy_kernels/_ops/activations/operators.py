"""The operators behind the activations."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from cupy_kernels._blocks.activations import cuda, reference
from cupy_kernels._blocks.activations.problem import Activation, Blend, Pass
from cupy_kernels._core import activations as parameters
from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator, Options
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._types import Array

_Function = TypeVar("_Function", bound=Callable[..., Array])


class Named(Operator):
    """The activation that has the called function's name."""

    inputs: ClassVar[tuple[str, ...]] = ("x",)
    works_in_place = True
    gradient_pass = Pass.SLOPE
    blend = Blend()

    def __init__(self, call: Call, *values: object) -> None:
        self.call, self.shape = call, call.arrays[self.inputs[0]].shape
        self.problem = self.resolve(*values)

    def resolve(self, *values: Any) -> Activation:
        name = self.call.function.removesuffix("_backward")
        return parameters.MODES[name].resolve(self.call, *values)

    def _run(self, call: Call, stage: Pass, out: Array) -> None:
        backend = reference if call.device is None else cuda
        x, dy = call.arrays[self.inputs[0]], call.arrays.get("dy")
        backend.activation(self.problem, stage, self.blend, x, dy, out)

    def forward(self, y: Array) -> None:
        self._run(self.call, Pass.VALUE, y)

    def backward(self, call: Call, saved: None, gradients: list[Array | None]) -> None:
        self._run(call, self.gradient_pass, *gradients)


class _FromOutput(Named):
    inputs = ("y",)
    gradient_pass = Pass.SLOPE_AT_OUTPUT


class Blended(Named):
    """out = alpha * f(x) + beta * out, for the activation that `mode` names."""

    def resolve(self, *values: Any) -> Activation:
        mode, alpha, beta = values
        call = self.call
        self.blend = Blend(
            parameters.real(call, "alpha", alpha), parameters.real(call, "beta", beta)
        )
        self.reads_out = self.blend.beta != 0
        return parameters.from_mode(call, mode)

    def prepare_pullback(self) -> None:
        # The old contents of `out` have no part in the gradient of x.
        self.blend, self.reads_out = Blend(self.blend.alpha), False


class AddTensor(Blended):
    inputs = ("src", "dest")
    out_name = "dest"

    def __init__(self, call: Call, alpha: object, beta: object) -> None:
        super().__init__(call, "identity", alpha, beta)
        source, self.shape = self.shape, call.arrays["dest"].shape
        pairs = zip(source[::-1], self.shape[::-1], strict=False)
        if len(source) > len(self.shape) or any(size not in (1, full) for size, full in pairs):
            raise ValueError(
                f"add_tensor: src has shape {source}, "
                f"which does not broadcast to dest's shape {self.shape}"
            )


def activation_function(
    resolve: parameters.Resolver | None = None, *aliases: str
) -> Callable[[_Function], _Function]:
    """Make a public function known to `vjp`, and as a mode."""

    def register(function: _Function) -> _Function:
        for name in (function.__name__, *aliases):
            parameters.add_mode(name, function, resolve)
        return differentiable(Named, keeps_state=False)(function)

    return register


def gradient_from_either(
    function: str, dy: Array, x: Array | None, y: Array | None, options: Options, out: Array | None
) -> Array:
    checks.one_of_x_and_y(function, x, y)
    if y is None:
        return Named.apply_backward(function, (x, dy), options, out)
    return _FromOutput.apply_backward(function, (y, dy), options, out)
