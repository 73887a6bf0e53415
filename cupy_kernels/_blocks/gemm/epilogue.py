"""What follows a product's sums. The host's side of kernels_cu/common/gemm/epilogue_op.cuh."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._blocks.activations.problem import IDENTITY, Activation
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import Array, DType


@dataclass(frozen=True)
class Fusions(Instance):
    residual: bool
    slopes: bool
    bias_for_m: bool


class Epilogue(NamedTuple):
    """D = activation(sums + bias + residual), rounded once. The activation is not a random one.

    `residual` has D's shape and dtype. So has `slopes`, which receives the activation's.
    """

    bias: Array | None = None
    activation: Activation = IDENTITY
    residual: Array | None = None
    slopes: Array | None = None
    bias_for_m: bool = False

    @property
    def is_plain(self) -> bool:
        return self.bias is None and self.residual is None and self.activation.is_identity

    @property
    def transposed(self) -> "Epilogue":
        return self._replace(bias_for_m=self.bias is not None and not self.bias_for_m)

    @property
    def fusions(self) -> Fusions:
        return Fusions(self.residual is not None, self.slopes is not None, self.bias_for_m)

    def template(self, dtype: DType, out: DType) -> dict[str, Any]:
        """For a kernel whose operands are of `dtype`, and whose D is of `out`."""
        bias = dtype if self.bias is None else self.bias.dtype
        return {"T": dtype, "Out": out, "Bias": bias, "Function": functor(self.activation.formula)}

    @property
    def arrays(self) -> tuple[Array | None, ...]:
        return self.bias, self.residual, self.slopes

    @property
    def values(self) -> dict[str, Any]:
        return {"first": self.activation.first, "second": self.activation.second}

    @contextmanager
    def matched(self, d: Array, order: list[int]) -> Iterator[tuple["Epilogue", Array]]:
        """This and D as a GEMM needs them: with a residual or slopes, all are dense in `order`."""
        if self.residual is None and self.slopes is None:
            yield self, d
            return
        residual = None if self.residual is None else dense.read_aligned(self.residual, order)
        with dense.written(d, order) as result:
            yield self._replace(residual=residual), result
