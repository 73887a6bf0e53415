"""What convolutions and dense layers share: activation(a product + bias + residual)."""

from abc import abstractmethod
from typing import Any, ClassVar

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations import cuda as cuda_activations
from cupy_kernels._blocks.activations import reference as reference_activations
from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._core import activations
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Arguments, Autocast, Operator, Saved
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._types import FLOAT64, Array, DType, Shape, compute_dtype


def check_residual(call: Call, shape: Shape) -> None:
    if (residual := call["residual"]) is not None and residual.shape != shape:
        raise ValueError(
            f"{call.function}: residual has shape {residual.shape}, "
            f"but the result has shape {shape}"
        )


class FusedLayer(Operator):
    """Its pullback keeps what the activation's slope depends on. For relu that is a bit mask."""

    scalars = ("activation",)
    saves: ClassVar[tuple[str, ...]] = "accumulators", "mask", "channels_last_mask"
    autocast = Autocast.LOW_PRECISION
    takes_addend = True

    def __init__(self, call: Call, shape: Shape, outputs: int, unit: str) -> None:
        """The bias is for that many `outputs`, which errors call by `unit`."""
        self.call, self.shapes, self.activation = call, {"y": shape}, Activation(*call.scalars)
        self.activations: Any = reference_activations if call.device is None else cuda_activations
        if call.dtype.kind == "c" and not self.activation.is_identity:
            call.require(False, f"{call.dtype} takes no activation", self.activation.formula)
        if (bias := call["bias"]) is not None and bias.shape != (outputs,):
            raise ValueError(
                f"{call.function}: bias has shape {bias.shape}, "
                f"but the {outputs} output {unit} need {(outputs,)}"
            )
        check_residual(call, shape)

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> Activation:
        return activations.fused(check, arguments["activation"])

    @staticmethod
    def passes_on(scalars: tuple[Any, ...]) -> tuple[str, ...]:
        return ("residual",) * Activation(*scalars).is_identity

    @abstractmethod
    def product(self, epilogue: Epilogue, y: Array) -> None: ...

    @property
    def epilogue(self) -> Epilogue:
        return Epilogue(self.call["bias"], self.activation, self.call["residual"])

    @property
    def is_identity_or_relu(self) -> bool:
        """Their slopes follow from the result."""
        return self.activation.formula in ("identity", "relu")

    def empty_result(self, dtype: DType | None = None) -> Array:
        like = self.results["y"].layout_of
        return self.call.empty(self.shapes["y"], like and self.call[like], dtype)

    def _accumulators(self) -> Array:
        """The product and the bias. Rounding would move some of them across a kink."""
        unrounded = FLOAT64 if self.call.device is None else compute_dtype(self.call.dtype)
        self.product(Epilogue(self.call["bias"]), accumulators := self.empty_result(unrounded))
        return accumulators

    def forward(self, y: Array) -> Saved | None:
        activation, is_saving = self.activation, self.call.is_pullback
        if y.size == 0:
            return None
        if activation.seed is not None or (is_saving and not self.is_identity_or_relu):
            accumulators = self._accumulators()
            self.activations.activate(activation, accumulators, None, y, self.call["residual"])
            return {"accumulators": accumulators}
        self.product(self.epilogue, y)
        if activation.is_identity or not is_saving:
            return None
        is_last = self.results["y"].layout_of is not None and dense.image_order(y)[-1] == 1
        return {"channels_last_mask" if is_last else "mask": self.activations.relu_mask(y, is_last)}

    def empty_dz(self, dresidual: Array | None) -> Array:
        """For the gradient of the activation's argument, which is also the residual's."""
        return self.empty_result() if dresidual is None else dresidual

    def through_activation(self, dy: Array, dresidual: Array | None) -> Array:
        """Returns dz."""
        saved, activation, dz = self.call.saved, self.activation, self.empty_dz(dresidual)
        mask, last_mask = saved["mask"], saved["channels_last_mask"]
        if mask is not None or last_mask is not None:
            is_last = mask is None
            self.activations.relu_gradient(last_mask if is_last else mask, is_last, dy, dz)
        elif activation.formula == "relu":
            self.product(self.epilogue, y := self.empty_result())
            self.activations.activate(activation, y, dy, dz)
        else:
            sums = self._accumulators() if saved["accumulators"] is None else saved["accumulators"]
            self.activations.activate(activation, sums, dy, dz, self.call["residual"])
        return dz
