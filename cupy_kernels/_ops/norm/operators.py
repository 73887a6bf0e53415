"""The operators behind the norms."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._core import activations, arrays, checks
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, along, except_along
from cupy_kernels._core.operator import Arguments, Autocast, Operator, Saved
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._ops.norm import cuda, reference
from cupy_kernels._ops.norm.problem import Affine, Norm
from cupy_kernels._types import Array

_PARAMETER = Input(is_optional=True, may_be_float32=True)


class NormGradients(NamedTuple):
    """The gradients of a norm. None stands for an absent argument, or one not in ``wrt=``."""

    dx: Array
    dweight: Array
    dbias: Array


class RmsNormGradients(NamedTuple):
    """Those of `rms_norm`, which has no bias."""

    dx: Array
    dweight: Array


class _Norm(Operator):
    inputs = {"x": Input(), "weight": _PARAMETER, "bias": _PARAMETER}
    scalars: ClassVar[tuple[str, ...]] = ("eps",)
    saves = ("statistics",)
    backends = reference, cuda
    gradients_type: ClassVar[Any] = NormGradients
    autocast = Autocast.FLOAT32
    works_in_place = True

    def __init__(self, call: Call, problem: Norm, about_axes: str) -> None:
        shape = call["x"].shape
        self.call, self.problem, self.shapes = call, problem, {"y": shape}
        needed = tuple(shape[axis] for axis in problem.axes)
        for name, array in zip(Affine._fields, self.affine, strict=True):
            if array is not None and array.shape != needed:
                raise ValueError(
                    f"{call.function}: {name} has shape {array.shape}, "
                    f"but x of shape {shape} needs {needed} {about_axes}"
                )

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> tuple[Any, ...]:
        eps = check.real("eps", arguments["eps"])
        check.require(eps >= 0, "eps must not be negative", arguments["eps"])
        return eps, *activations.fused(check, arguments.get("activation"))

    @property
    def affine(self) -> Affine:
        return Affine(self.call["weight"], self.call["bias"])

    def forward(self, y: Array) -> Saved | None:
        if y.size == 0:
            return None
        arguments = self.problem, self.call["x"], self.affine, y
        return {"statistics": self.backend.normalize(*arguments, saves=self.call.is_pullback)}

    def backward(self, dy: Array, dx: Array, dweight: Array, dbias: Array = None) -> None:
        x, saved, sums = self.call["x"], self.call.saved["statistics"], Affine(dweight, dbias)
        if x.size:
            addend = self.call.take_addend() if self.call.device else None
            self.backend.backward(
                self.problem._replace(addend=addend), dy, x, self.affine, saved, dx, sums
            )
            return
        for gradient in sums:
            if gradient is not None:
                arrays.fill(gradient, 0)


class LayerNorm(_Norm):
    takes_addend = True
    is_centered = True

    def __init__(self, call: Call, axis: object) -> None:
        axes = checks.axes(call.function, "axis", axis, call["x"].ndim)
        problem = Norm(axes, call.scalars[0], is_centered=self.is_centered)
        super().__init__(call, problem, f"along axis {axis}")

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], except_along(self.problem.axes, self.call["x"].ndim))


class RmsNorm(LayerNorm):
    inputs = {"x": Input(), "weight": _PARAMETER}
    gradients_type = RmsNormGradients
    is_centered = False


def _channels(call: Call, least_rank: int) -> int:
    if len(shape := call["x"].shape) < least_rank:
        raise ValueError(
            f"{call.function}: x must have {least_rank} or more axes (N, C, ...), "
            f"but has shape {shape}"
        )
    return int(shape[1])


class GroupNorm(_Norm):
    scalars = "eps", "activation"

    def __init__(self, call: Call, groups: Any) -> None:
        channels, (eps, *activation) = _channels(call, 2), call.scalars
        if not checks.is_int(groups):
            raise TypeError(f"{call.function}: groups must be an int, not {groups!r}")
        divides = groups > 0 and channels % groups == 0
        call.require(divides, f"groups must divide the {channels} channels of x", groups)
        problem = Norm((1,), eps, groups, activation=Activation(*activation))
        super().__init__(call, problem, "for its channels")

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], along([0], self.call["x"].ndim))


class InstanceNorm(GroupNorm):
    autocast = Autocast.KEEP

    def __init__(self, call: Call) -> None:
        super().__init__(call, max(_channels(call, 3), 1))

    def chunk_axes(self) -> Mapping[str, Axes]:
        images = dict.fromkeys(["x", "y"], along([0, 1], self.call["x"].ndim))
        return images | dict.fromkeys(Affine._fields, (1,))
