"""Launching the kernels of kernels_cu/norm/. Their arrays are dense."""

from enum import IntEnum
from typing import Any, NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.kernel import functor, seed_arguments
from cupy_kernels._blocks.divisor import Divisor, round_up
from cupy_kernels._blocks.gemm import split_k
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.gemm.matrices import Matrices
from cupy_kernels._blocks.reduce import ReduceKernel, ReduceTraits
from cupy_kernels._blocks.reduce.problem import ReduceShape, count_unit
from cupy_kernels._ops.norm.problem import Affine, Norm
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch
from cupy_kernels._types import FLOAT32, Array, DType, compute_dtype

FORWARD = ReduceTraits(inputs=1, state_reals=3, coefficient_reals=2)
FORWARD_APPLY = ReduceTraits(inputs=1, state_reals=0, coefficient_reals=0)
BACKWARD = ReduceTraits(inputs=2, state_reals=2, coefficient_reals=2)
BACKWARD_SUMS = BACKWARD._replace(coefficient_reals=0, fragment_bytes=128)
BACKWARD_APPLY = BACKWARD_SUMS._replace(state_reals=0)


class AffineKind(IntEnum):
    PER_POSITION = 0
    PER_SLICE = 1
    PER_RUN = 2
    PER_PACK = 3


class ChannelShape(NamedTuple):
    channels: Divisor
    group_channels: Divisor
    pixels: Divisor


NO_CHANNELS = ChannelShape(*[Divisor.of(1)] * 3)


class SumsShape(NamedTuple):
    images: int
    pitch: int

    @classmethod
    def of(cls, sums: Array | None) -> "SumsShape":
        return cls(0, 0) if sums is None else cls(*sums.shape[1:])


def empty_sums(x: Array, images: int, channels: int) -> Array:
    """For the partial sums of dweight and of dbias."""
    real = compute_dtype(x.dtype)
    return device_of(x).empty((2, images, round_up(channels, PACK_BYTES // real.itemsize)), real)


def reductions(partials: Array, gradients: Affine) -> list[PendingLaunch]:
    """They add up the rows of each one's partial sums."""
    launches = []
    for index, gradient in enumerate(gradients):
        if gradient is not None:
            out = Matrices.of_rows(gradient, gradient.size)
            launches.append(split_k.reduction(out._replace(array=partials[index]), out, Epilogue()))
    return launches


def in_one_dtype(affine: Affine, order: list[int]) -> Affine:
    """Dense in `order`, and aligned."""
    if all(array is not None for array in affine) and affine.weight.dtype != affine.bias.dtype:
        affine = Affine._make(dense.converted(array, FLOAT32) for array in affine)
    return Affine._make(None if a is None else dense.read_aligned(a, order) for a in affine)


class NormKernels(NamedTuple):
    """`length` elements share their statistics."""

    problem: Norm
    affine: Affine
    kind: AffineKind
    length: int
    channels: ChannelShape = NO_CHANNELS

    def parameter_dtype(self, x: Array) -> DType:
        dtype: DType = next((array for array in self.affine if array is not None), x).dtype
        return dtype

    def _template(self, x: Array, **more: Any) -> tuple[tuple[str, Any], ...]:
        activation = self.problem.activation
        template: dict[str, Any] = {
            "Param": self.parameter_dtype(x),
            "kAffine": int(self.kind),
            "Function": functor(activation.formula),
            "kRandom": activation.seed is not None,
            "kCentered": self.problem.is_centered,
        }
        return tuple((template | more).items())

    def _arguments(self, statistics: Array | None) -> tuple[tuple[Array, ...], dict[str, Any]]:
        activation = self.problem.activation
        stream, seed_array = seed_arguments(activation.draws)
        values = {"first": activation.first, "second": activation.second, "stream": stream}
        values |= {"shape": self.channels, "count": self.length}
        return (*self.affine, statistics, seed_array), values

    def forward(
        self, traits: ReduceTraits, slices: ReduceShape, x: Array, y: Array, statistics: Array
    ) -> None:
        pointers, values = self._arguments(statistics)
        values |= {"eps": self.problem.eps, "root_of_unit": count_unit(self.length) ** 0.5}
        template = self._template(x, kGiven=traits == FORWARD_APPLY)
        kernel = ReduceKernel("norm/forward.cu", "norm", traits, template)
        kernel.run(slices, [x], [y], *pointers, **values)

    def backward(
        self,
        traits: ReduceTraits,
        slices: ReduceShape,
        arrays: tuple[Array, Array, Array | None],
        statistics: Array,
        sums: Array | None = None,
        means: Array | None = None,
    ) -> Array | None:
        """`arrays` are x, dy and dx. Returns the partial sums by position, if `traits` has any."""
        (pointers, values), (x, dy, dx) = self._arguments(statistics), arrays
        template = self._template(x, kAdds=(addend := self.problem.addend) is not None)
        kernel = ReduceKernel("norm/backward.cu", "norm_backward", traits, template)
        values["sums_shape"] = SumsShape.of(sums)
        return kernel.run(slices, [x, dy, addend], [dx], *pointers, sums, means, **values)
