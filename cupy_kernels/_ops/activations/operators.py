"""The operators behind the activations."""

from collections.abc import Mapping
from typing import Any

from cupy_kernels._blocks.activations import cuda as cuda_activations
from cupy_kernels._blocks.activations import reference as reference_activations
from cupy_kernels._blocks.activations.problem import IDENTITY, NO_BLEND, Activation, Blend
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._core import activations, checks
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.operator import Arguments, Operator, Result
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._types import Array

_USUAL_BETAS: dict[float, int | None] = {0.0: None, 1.0: 1}


class _Activate(Operator):
    backends = reference_activations, cuda_activations
    works_in_place = True

    activation: Activation
    blend = NO_BLEND

    def __init__(self, call: Call) -> None:
        self.call, self.shapes = call, {"y": call["x"].shape}

    def forward(self, y: Array) -> None:
        self.backend.activation(self.activation, Pass.VALUE, self.blend, self.call["x"], None, y)

    def backward(self, dy: Array, dx: Array) -> None:
        stage = Pass.GRADIENT_AT_OUTPUT if self.call.is_at_output else Pass.GRADIENT
        self.backend.activation(self.activation, stage, self.blend, self.call["x"], dy, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], except_along((), len(self.shapes["y"])))


def named(name: str) -> type[Operator]:
    """The operator of the function that has this mode's parameters as its own."""
    mode = activations.MODES[name]

    class Named(_Activate):
        scalars = tuple(mode.defaults)

        def __init__(self, call: Call) -> None:
            super().__init__(call)
            self.activation = Activation(*call.scalars) if call.scalars else mode.check(None)

        @classmethod
        def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> Activation:
            return mode.check(check, *map(arguments.get, cls.scalars))

    return Named


def _check_blend(check: ScalarChecks, arguments: Arguments) -> tuple[Any, Any]:
    alpha = check.real_or_array("alpha", arguments["alpha"])
    beta = check.real_or_array("beta", arguments["beta"])
    # None and ints belong to the plan, so a plain sum is replayed with no scalar to pack.
    return (
        None if type(alpha) is float and alpha == 1 else alpha,
        _USUAL_BETAS.get(beta, beta) if type(beta) is float else beta,
    )


class Blended(_Activate):
    """out = alpha * f(x) + beta * out, for the activation that `mode` names."""

    scalars = "mode", "alpha", "beta"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        alpha, beta, *activation = call.scalars
        # What `out` held in the forward pass has no part in the gradient of x.
        beta = None if call.is_pullback and call["dy"] is not None else beta
        self.activation, self.blend = Activation(*activation), Blend(alpha, beta)
        self.reads_out = beta is not None

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> tuple[Any, ...]:
        return _check_blend(check, arguments) + activations.from_mode(check, arguments["mode"])


class AddTensor(Operator):
    inputs = {"src": Input(), "dest": Input(may_be_float32=True)}
    results = {"y": Result(layout_of="dest")}
    scalars = "alpha", "beta"
    backends = reference_activations, cuda_activations
    works_in_place = True
    out_name = "dest"

    def __init__(self, call: Call) -> None:
        shape = call["dest"].shape
        checks.broadcasts(call.function, "src", call["src"].shape, "dest's", shape)
        call.dtype = call.dtype_of("dest")
        self.call, self.shapes, self.blend = call, {"y": shape}, Blend(*call.scalars)
        self.reads_out = self.blend.beta is not None

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> tuple[Any, ...]:
        return _check_blend(check, arguments)

    def forward(self, y: Array) -> None:
        self.backend.activation(IDENTITY, Pass.VALUE, self.blend, self.call["src"], None, y)
