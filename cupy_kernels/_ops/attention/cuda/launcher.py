"""What all the kernels of one call share."""

from collections.abc import Sequence
from math import e, log2, prod

from cupy_kernels._blocks.activations.kernel import seed_arguments
from cupy_kernels._blocks.divisor import Divisor, ceil_div, ceil_power_of_two, round_up
from cupy_kernels._blocks.gemm.math_mode import MathMode
from cupy_kernels._blocks.layout import LayoutShape, element_strides
from cupy_kernels._ops.attention.cuda import heads
from cupy_kernels._ops.attention.cuda.config import (
    TF32X3_TILE_SIZE,
    AttentionFeatures,
    AttentionPass,
)
from cupy_kernels._ops.attention.cuda.heuristics import Sizes
from cupy_kernels._ops.attention.cuda.params import (
    AttentionParams,
    AttentionScalars,
    AttentionShape,
    HeadStrides,
    LogitStrides,
    Schedule,
)
from cupy_kernels._ops.attention.cuda.plan import AttentionPlan, plan_of
from cupy_kernels._ops.attention.problem import Attention, Inputs
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType, compute_dtype

# Within this range, the scale is folded into scale_log2. Otherwise it needs a bias's FMA.
FOLDED_SCALES = 2.0**-100, 2.0**100
# A head's statistics are padded to whole streamed tiles, and to whole warps of attention_deltas.
WIDEST_TILE = 128
SM90_KERNELS = {
    MathMode.TENSOR_OP: ("sm90/attention", "attention_sm90"),
    MathMode.TF32X3: ("sm90/attention_3xtf32", "attention_3xtf32"),
}


def _load_width(array: Array | None, pass_: AttentionPass) -> int:
    """A thread has pairs of neighbouring keys, unless the pass is transposed."""
    if array is None:
        return 0
    *strides, key = element_strides(array)
    counts = array.data.ptr // array.itemsize, array.shape[-1], *strides
    return 2 if key == 1 and not pass_.is_transposed and all(n % 2 == 0 for n in counts) else 1


class Launcher:
    """`inputs` are as the kernels read them. Other arrays of query heads must be `arranged`."""

    def __init__(self, problem: Attention, inputs: Inputs) -> None:
        self.device, self.dtype = device_of(inputs.q), inputs.q.dtype
        self.real = compute_dtype(self.dtype)
        is_causal = problem.diagonal < inputs.keys - 1
        # In decoding, a group's heads become the queries of one, so that its keys are read once.
        self._packed_group = inputs.group if inputs.queries == 1 and not is_causal else 1
        q, mask, bias = map(self.arranged, (inputs.q, inputs.mask, inputs.bias))
        if bias is None and not FOLDED_SCALES[0] < problem.scale < FOLDED_SCALES[1]:
            memory.fill(bias := self.device.empty((1,) * q.ndim, self.dtype), 0)
        q, k, v = map(heads.readable, (q, inputs.k, inputs.v))
        self.problem, self.inputs = problem, (inputs := Inputs(q, k, v, mask, bias))

        lengths, dims = (inputs.queries, inputs.keys), (q.shape[-1], v.shape[-1])
        head_counts = prod(q.shape[:-2]), prod(k.shape[:-2])
        self.sizes = Sizes(self.dtype, *head_counts, *lengths, dims, is_causal, problem.tf32)
        self.batch = q.shape[:-3] or (1,)
        self.shape = AttentionShape(
            LayoutShape.of(self.batch),
            Divisor.of(q.shape[-3]),
            Divisor.of(inputs.group),
            *lengths,
            dims,
            problem.diagonal,
        )
        widest = min(max(ceil_power_of_two(inputs.queries), TF32X3_TILE_SIZE), WIDEST_TILE)
        self.padded_queries = round_up(inputs.queries, widest)
        scale_log2, dropout = log2(e) * (problem.scale if bias is None else 1), problem.dropout
        self.scalars = AttentionScalars(problem.scale, scale_log2, *(dropout or ())[:2])
        self._stream, self._seed_array = seed_arguments(dropout and dropout.draws)

    def arranged(self, array: Array | None) -> Array:
        group = self._packed_group
        return array if group == 1 else heads.with_group_as_queries(array, group)

    def features(self, pass_: AttentionPass) -> AttentionFeatures:
        mask, bias = (_load_width(array, pass_) for array in (self.inputs.mask, self.inputs.bias))
        return AttentionFeatures(mask, bias, self.problem.dropout is not None)

    def plan(self, pass_: AttentionPass) -> AttentionPlan:
        return plan_of(self.device, self.sizes, pass_, self.features(pass_))

    def params(
        self,
        plan: AttentionPlan,
        resident: Sequence[Array],
        streamed: Sequence[Array],
        results: Sequence[Array | None] = (None, None),
    ) -> AttentionParams:
        """Each is a pair, indexed by Operand. The results have a first axis for the splits."""
        *_, head_count, rows, _ = resident[0].shape
        modes = ceil_div(rows, plan.config.m), plan.splits, head_count
        row_tiles, splits, resident_heads = map(Divisor.of, modes)
        return AttentionParams(
            self.shape,
            Schedule(row_tiles, splits, resident_heads, prod((*modes, *self.batch)), plan.span),
            [HeadStrides.of(array) for array in resident],
            [HeadStrides.of(array) for array in streamed],
            [HeadStrides.of(None if array is None else array[0]) for array in results],
            [0 if array is None else element_strides(array)[0] for array in results],
            LogitStrides.of(self.inputs.mask, self.batch),
            LogitStrides.of(self.inputs.bias, self.batch),
            *self._stream,
            self.padded_queries,
        )

    def launch(
        self,
        file: str,
        name: str,
        plan: AttentionPlan,
        out: DType,
        arrays: Sequence[Array | None],
        **values: object,
    ) -> None:
        """`arrays` start with the four operands, after which go the mask, the bias and the seed."""
        _, _, _, mask, bias = self.inputs
        kernel = Kernel(
            f"attention/{file}.cu",
            name,
            plan.threads,
            T=self.dtype,
            Bias=self.dtype if bias is None else bias.dtype,
            Out=out,
            Config=plan.config,
            Features=plan.features,
        )
        values["scalars"] = self.scalars
        box_rows = [plan.config.m] * 2 + [plan.config.n] * 2
        for pointer, array, rows in zip(kernel.signature.pointers, arrays, box_rows, strict=False):
            if pointer.maps:
                values[pointer.name] = [heads.tensor_map(array, rows)]
        launch = kernel.bind(self.device, plan.blocks, plan.threads, plan.shared_bytes, **values)
        launch(*arrays[:4], mask, bias, self._seed_array, *arrays[4:])

    def run_pass(
        self,
        plan: AttentionPlan,
        resident: Sequence[Array],
        streamed: Sequence[Array],
        results: Sequence[Array | None],
        statistics: Array | None = None,
        states: Array | None = None,
    ) -> None:
        file, name = SM90_KERNELS[plan.config.math] if plan.is_sm90 else ("attention", "attention")
        out = self.dtype if plan.splits == 1 else self.real
        arrays = *resident, *streamed, statistics, states, *results
        params = self.params(plan, resident, streamed, results)
        self.launch(file, name, plan, out, arrays, params=params)
